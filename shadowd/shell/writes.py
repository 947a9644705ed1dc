"""The files that one simple command changes."""

from collections.abc import Callable, Iterator

from shadowd.domain.changes import FileStatus
from shadowd.domain.paths import base_name, suffix
from shadowd.domain.text import compiled
from shadowd.shell.edits import Edit, patch_edits
from shadowd.shell.programs import is_formatter, names, operands, program
from shadowd.shell.substitutions import code_edits, sed_passage
from shadowd.shell.syntax import Command, unescape

_MOST_FILES = 50
_GIT_VALUES = names("-C -c -m -b -B --source")
_GIT_MOVES = names("merge rebase pull cherry-pick revert am")


def printed(words: list[str], stdin: str) -> str | None:
    """What the command writes to its output, where that is plain from its text."""
    name = program(words[0]) if words else ":"
    if name in ("echo", "printf"):
        text = [word for word in words[1:] if word not in ("-e", "-n")]
        if name == "printf" and text and "%s" in text[0] and len(text) < _MOST_FILES:
            return unescape("".join(text[0][:200].replace("%s", word, 1) for word in text[1:]))
        return unescape(" ".join(text))
    if name in (":", "true") or words == ["cat", "/dev/null"]:
        return ""
    return stdin if stdin and (name == "tee" or words in (["cat"], ["cat", "-"])) else None


def command_edits(command: Command, words: list[str]) -> Iterator[Edit]:
    """`words` are the command's own, unwrapped."""
    name = program(words[0]) if words else ""
    outputs = command.outputs
    if name == "tee":
        files = (file for file in operands(words) if not file.startswith("/dev/"))
        outputs = [*outputs, *((file, "-a" in words) for file in files)]
    for path, appends in outputs[:_MOST_FILES]:
        text = printed(words, command.stdin)
        if appends:
            yield Edit.of_part(path, "", text or "")
        else:
            yield Edit(path, FileStatus.WRITTEN) if text is None else Edit.of_whole(path, text)
    if name in _EDITORS:
        yield from _EDITORS[name](words, command.stdin)
    elif words and is_formatter(words):
        yield Edit("", is_cosmetic=True)


def _remove(words: list[str], stdin: str) -> Iterator[Edit]:
    return (Edit(path, FileStatus.DELETED) for path in operands(words)[:_MOST_FILES] or [""])


def _find(words: list[str], stdin: str) -> Iterator[Edit]:
    if "-delete" in words or "rm" in words:
        yield Edit(
            words[words.index("-name") + 1] if "-name" in words[:-1] else "", FileStatus.DELETED
        )
    elif "sed" in words:
        yield from _sed(words[words.index("sed") :], stdin)


def _copy(words: list[str], stdin: str) -> Iterator[Edit]:
    *sources, target = operands(words)[-_MOST_FILES:] or [""]
    for source in sources:
        into_folder = target.endswith("/") or (suffix(source) and not suffix(target))
        path = f"{target.rstrip('/')}/{base_name(source)}" if into_folder else target
        if source == "/dev/null":
            yield Edit.of_whole(path, "")
        elif suffix(source) in ("bak", "backup", "orig"):
            yield Edit(path, FileStatus.RESTORED)
        elif program(words[0]) == "mv":
            yield from Edit.of_move(source, path)
        else:
            yield Edit(path, FileStatus.WRITTEN)


def _touch(words: list[str], stdin: str) -> Iterator[Edit]:
    return (Edit(path, is_cosmetic=True) for path in operands(words)[:_MOST_FILES])


def _truncate(words: list[str], stdin: str) -> Iterator[Edit]:
    return (Edit.of_whole(path, "") for path in operands(words, names("-s"))[:_MOST_FILES])


def _sed(words: list[str], stdin: str) -> Iterator[Edit]:
    if not any(compiled(r"-[Eprnl0]*+i|--in-place").match(word) for word in words):
        return
    rest = [word for word in operands(words) if word]
    scripts = [words[i + 1] for i, word in enumerate(words[:-1]) if word == "-e"] or rest[:1]
    files = [word for word in rest if word not in scripts[:_MOST_FILES] and word != ";"]
    # A script that ends in a backslash goes on in the next one.
    scripts = "\0".join(scripts[:10]).replace("\\\0", "\\\n").split("\0")
    passages = tuple(part for part in map(sed_passage, scripts) if part.old or part.new)
    for path in files[:_MOST_FILES] or [""]:
        yield Edit("" if path[:1] in "{$" else path, passages=passages)


def _patch(words: list[str], stdin: str) -> Iterator[Edit]:
    if {"--check", "--dry-run", "--stat"}.isdisjoint(words):
        yield from list(patch_edits(stdin or words[-1])) or [Edit("")]


def _inline(words: list[str], stdin: str) -> Iterator[Edit]:
    flag = next((flag for flag in ("-c", "-e") if flag in words[1:-1]), None)
    return code_edits(words[words.index(flag) + 1] if flag else stdin)


def _git(words: list[str], stdin: str) -> Iterator[Edit]:
    verb, *rest = operands(words, _GIT_VALUES) or [""]
    if verb == "apply":
        yield from _patch(words, stdin)
    elif verb in ("rm", "mv") and "--cached" not in words:
        yield from _EDITORS[verb]([verb, *rest], stdin)
    elif verb in ("checkout", "restore", "switch") and "--staged" not in words:
        files = [
            path for path in rest if verb == "restore" or suffix(path).isalpha() or path == "."
        ]
        files = words[words.index("--") + 1 :] if "--" in words else files
        if files or {"-b", "-B", "-c"}.isdisjoint(words):
            yield from (Edit(path, FileStatus.RESTORED) for path in files[:_MOST_FILES] or [""])
    elif verb == "reset" and "--hard" in words:
        yield Edit(".", FileStatus.RESTORED)
    elif (
        verb in _GIT_MOVES
        or verb == "clean"
        or (verb == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]))
    ):
        yield Edit("", FileStatus.RESTORED)


_EDITORS: dict[str, Callable[[list[str], str], Iterator[Edit]]] = {
    **dict.fromkeys(("rm", "unlink", "trash", "rimraf"), _remove),
    **dict.fromkeys(("cp", "mv"), _copy),
    **dict.fromkeys(("sed", "gsed", "perl"), _sed),
    **dict.fromkeys(("patch", "apply_patch", "applypatch"), _patch),
    **dict.fromkeys(("python", "node"), _inline),
    "find": _find,
    "git": _git,
    "touch": _touch,
    "truncate": _truncate,
}
