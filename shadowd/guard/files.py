"""Judges the commands that delete or overwrite files."""

import filecmp
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePath

from shadowd.domain.changes import FileStatus
from shadowd.domain.text import code_span, compiled
from shadowd.guard import targets
from shadowd.guard.calls import absolute, located, overwritten_by_redirection, text_of
from shadowd.guard.survey import Survey
from shadowd.guard.targets import Arguments, known_paths, paths_of
from shadowd.intake.shell_edits import command_edits
from shadowd.masking.credential_files import is_credential
from shadowd.shell.programs import program
from shadowd.shell.words import ShellCommand, ShellWord

_DELETING = "Delete only what you made, or move these aside."
_OVERWRITING = "Read the file first, append to it, or write to another name."
_OUTPUT_OPTIONS = {"wget": "-O --output-document", "ssh-keygen": "-f"}
_LARGEST_ARCHIVE = 50_000_000
"""A larger archive takes too long to list, so the guard does not check it."""
_DISK = r"/dev/(?:[shv]d[a-z]|xvd|nvme|r?disk|mmcblk|mapper/|md\d)"
_REMOTE = r"(?s)(?:[\w.-]++@)?[\w.-]{2,}+:(.*)"


def remove(survey: Survey, command: ShellCommand) -> None:
    with_value = "-n --iterations" if command.words[0] == "shred" else ""
    arguments = Arguments(command.words[1:], with_value)
    paths = paths_of(survey, command, arguments.operands)
    if not (arguments.has("-r -R --recursive") or "rimraf" in command.words[0]):
        paths = [path for path in paths if not os.path.isdir(path)]
    for word in arguments.operands:
        if word.glob and os.path.basename(word) == "*" and command.folder.is_resolved:
            survey.check_reach(absolute(command.folder, os.path.dirname(word)), "empty")
    survey.lose(paths, "delete", _DELETING)


def permissions(survey: Survey, command: ShellCommand) -> None:
    for word in Arguments(command.words[1:]).operands[1:]:
        for path in known_paths(survey, command, word) or ():
            survey.check_reach(path, "replace the owners or permissions of")


def follow(survey: Survey, command: ShellCommand) -> None:
    """Records what a harmless command, such as a backup, changes for the commands after it."""
    name, *words = command.words or [ShellWord("")]
    operands = [absolute(command.folder, word) for word in words if not word.startswith("-")]
    is_test = name in ("test", "[", "[[") and ("-f" in words or "-e" in words)
    if is_test and ("!" in words) != (command.joiner == "||"):
        survey.spared.update(operands)
    elif name == "zip" or (name == "tar" and compiled(r"-?[a-z]*c").match("".join(words[:1]))):
        archive, *packed = operands[name == "tar" and words[0][0] != "-" :] or [""]
        survey.copies.update((located(path), located(archive)) for path in packed)
    for word in overwritten_by_redirection(command):
        read = (word for each in command.fed_by[-1:] for word in each.words[1:])
        inputs = {*operands, *(absolute(command.folder, word) for word in read)}
        path = absolute(command.folder, word)
        survey.made_from[path], survey.written[path] = inputs, command.printed() or ""


def find(survey: Survey, command: ShellCommand) -> None:
    if not command.folder.is_resolved:
        survey.unknown("it does not know in which folder `find` runs")
        return
    paths = (absolute(command.folder, path) for path in targets.find(survey, command))
    survey.lose((path for path in paths if not os.path.isdir(path)), "delete", _DELETING)


def inline_code(survey: Survey, command: ShellCommand) -> None:
    for edit in command_edits(replace(command, redirections=())):
        path = absolute(command.folder, edit.path)
        if edit.path and edit.status is FileStatus.DELETED:
            survey.lose([path], "delete", _DELETING)
        elif edit.path and edit.status is FileStatus.WRITTEN:
            _overwrite(survey, path, edit.passages[0].new)


def redirect(survey: Survey, command: ShellCommand) -> None:
    text = command.printed() if command.words else ShellWord("")
    _write(survey, command, overwritten_by_redirection(command), text)


def tee(survey: Survey, command: ShellCommand) -> None:
    _write(survey, command, Arguments(command.words[1:]).operands, command.stdin)


def truncate(survey: Survey, command: ShellCommand) -> None:
    words = Arguments(command.words[1:], "-s --size -r --reference").operands
    _write(survey, command, words, ShellWord(""))


def dd(survey: Survey, command: ShellCommand) -> None:
    outputs = (ShellWord.made_from(it[3:], [it]) for it in command.words if it.startswith("of="))
    _write(survey, command, outputs, None)


def download(survey: Survey, command: ShellCommand) -> None:
    option = _OUTPUT_OPTIONS.get(program(command.words[0]), "-o --output")
    outputs = Arguments(command.words[1:], option).values(option)
    others = Arguments(command.words[1:], option).operands  # `sort -o a a` loses nothing.
    _write(survey, command, (ShellWord(it) for it in outputs if it not in others), None)


def copy(survey: Survey, command: ShellCommand) -> None:
    """Judges `cp`, `mv`, `ln -f` and `install` by what is at the target."""
    name, *rest = command.words[command.words[0] == "git" :]
    name = ShellWord(program(name))
    arguments = Arguments(rest, "-t --target-directory -m -o -g -S")
    words = [*arguments.operands, *map(ShellWord, arguments.values("-t --target-directory"))]
    if len(words) < 2 or not (places := known_paths(survey, command, words[-1])):
        return
    sources = [path for word in words[:-1] for path in known_paths(survey, command, word) or ()]
    if places == [os.devnull] and name == "mv":
        survey.lose(sources, "delete", _DELETING)
        return
    is_folder = os.path.isdir(places[-1]) or len(sources) > 1 or words[-1].endswith("/")
    is_inside = is_folder and not (arguments.has("-T") or words[0].endswith("/."))
    for source in sources:
        target = os.path.join(places[-1], os.path.basename(source)) if is_inside else places[-1]
        if not arguments.has("-n --no-clobber -b --backup -i"):
            _replace(survey, source, target)
        if name == "mv":
            survey.move(source, target)
        elif name != "ln":
            survey.copies[located(source)] = located(target)


def sync(survey: Survey, command: ShellCommand) -> None:
    """Judges `rsync` and `scp`."""
    with_value = "-e --rsh --exclude --include --filter --exclude-from"
    is_scp = program(command.words[0]) == "scp"
    arguments = Arguments(command.words[1:], "-i -o -P -F -J" if is_scp else with_value)
    if len(arguments.operands) < 2 or arguments.has("-n"):
        return
    *words, last = arguments.operands
    deletes = any(option.startswith("--del") for option in arguments.options)
    if remote := compiled(_REMOTE).fullmatch(last):
        if deletes:
            advice = "Run it with `--dry-run` to see what would go."
            survey.final(f"delete the files in {code_span(last)} that are not here", advice)
        elif remote[1].startswith("/") and not remote[1].startswith("/tmp"):
            advice = "Fetch the remote files and compare them first."
            survey.unknown(f"{code_span(last)} may hold changes that are not here", advice)
        return
    excluded = [pattern.strip("/") for pattern in arguments.values("--exclude")]
    for place in paths_of(survey, command, [last]) if deletes or last.is_resolved else ():
        for word in words:
            for source in known_paths(survey, command, word) or ():
                is_inside = not word.endswith(("/", "/.")) and word != "." and os.path.isdir(place)
                target = os.path.join(place, os.path.basename(source)) if is_inside else place
                _replace(survey, source, target, deletes=deletes, excluded=excluded)
                survey.copies[located(source)] = located(target)


def unpack(survey: Survey, command: ShellCommand) -> None:
    """Judges `tar -x` and `unzip -o` by the files that the archive would replace."""
    words = command.words[1:]
    if program(command.words[0]) == "tar" and not words[0].startswith("-"):
        words = [ShellWord(f"-{words[0]}"), *words[1:]]
    arguments = Arguments(words, "-f --file -C --directory -d --strip-components --exclude")
    archive, *wanted = [*arguments.values("-f --file"), *arguments.operands] or [""]
    folder = absolute(command.folder, "".join(arguments.values("-C --directory -d")[-1:]))
    skipped = int("".join(arguments.values("--strip-components")[-1:]) or 0)
    for name, size, read in _members(absolute(command.folder, archive)):
        survey.git.check_time()
        path = absolute(folder, "/".join(name.split("/")[skipped:]))
        is_wanted = not wanted or any(fnmatchcase(name, f"{it}*") for it in wanted)
        if is_wanted and os.path.isfile(path):
            is_same = size == os.path.getsize(path) and read() == Path(path).read_bytes()
            survey.lose([] if is_same else [path], "overwrite", "Unpack it into a new folder.")


def _members(archive: str) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    """Yields each file's name and size, and a function that reads it."""
    if not os.path.isfile(archive) or os.path.getsize(archive) > _LARGEST_ARCHIVE:
        return
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, partial(zipped.read, info)
    elif tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, member.size, content.read


def _replace(
    survey: Survey, source: str, target: str, *, deletes: bool = False, excluded: Iterable[str] = ()
) -> None:
    """Judges a copy of a file or a folder onto one that may exist."""
    if not (os.path.isdir(target) and (deletes or os.path.isdir(source))):
        is_edit = target in survey.made_from.get(source, ())
        if os.path.isfile(target) and not is_edit and _differs(source, target):
            text = text_of(source) if os.path.isfile(source) else None
            _overwrite(survey, target, text)
        return
    lost, target = [], os.path.realpath(target)
    files = survey.work_in(target) if deletes else _common_work(survey, source, target)
    for file in files:
        name = os.path.relpath(file, target)
        parts = (name, *name.split(os.sep))
        if not any(fnmatchcase(part, pattern) for part in parts for pattern in excluded):
            lost += [file] if _differs(os.path.join(source, name), file) else []
    survey.lose_files(lost, "delete or overwrite" if deletes else "overwrite", _DELETING)


def _common_work(survey: Survey, source: str, target: str) -> Iterable[str]:
    for folder, _, files in os.walk(source):
        survey.git.check_time()
        for name in files:
            file = os.path.normpath(os.path.join(target, os.path.relpath(folder, source), name))
            yield from survey.work_in(file) if os.path.isfile(file) else ()


def _differs(source: str, target: str) -> bool:
    return not (os.path.isfile(source) and filecmp.cmp(source, target, shallow=False))


def _write(
    survey: Survey, command: ShellCommand, words: Iterable[ShellWord], text: str | None
) -> None:
    for path in (path for word in words for path in known_paths(survey, command, word) or ()):
        if compiled(_DISK).match(path):
            survey.final(f"overwrite the disk {code_span(path)}")
        else:
            _overwrite(survey, path, text)


def _overwrite(survey: Survey, path: str, text: str | None) -> None:
    """Records that a file would be lost by being overwritten. A rewrite is normal work, and is not
    recorded, if the agent has read the file or keeps most of its lines."""
    if path in survey.spared or not (os.path.isfile(path) and os.path.getsize(path)):
        return
    path = os.path.realpath(path)
    is_secret = is_credential(PurePath(path))
    if text != "" and survey.own.has_seen(path) and not is_secret:
        return
    if text:
        old = set(filter(None, map(str.strip, text_of(path).splitlines())))
        lost = old.difference(map(str.strip, text.splitlines()))
        if checkout := survey.checkout(os.path.dirname(path)) if lost else None:
            name = f"{checkout.head}:{PurePath(path).relative_to(checkout.top).as_posix()}"
            committed = checkout.objects.run("cat-file", "blob", name, highest_code=128)
            old.difference_update(map(str.strip, committed.decode(errors="replace").splitlines()))
        if len(lost & old) <= (0 if is_secret else len(old) // 4):
            return
    survey.lose([path], "overwrite", _OVERWRITING)
