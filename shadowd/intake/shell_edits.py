"""Infers the edits that one shell command makes, including those of `sed` and inline code.

No file is read. For a substitution, the old text is approximated from the regular expression.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from shadowd.domain.changes import FileStatus
from shadowd.domain.paths import base_name, suffix
from shadowd.domain.text import compiled
from shadowd.intake.edits import FileEdit, Passage, patch_edits
from shadowd.intake.quality import is_formatter
from shadowd.shell.programs import FOUND_PATH, names, operands, program
from shadowd.shell.syntax import unescape
from shadowd.shell.words import ShellCommand, path_in

_MOST_FILES = 50
_GIT_VALUES = names("-C -c -m -b -B --source")
_GIT_MOVES = names("merge rebase pull cherry-pick revert am")


def command_edits(command: ShellCommand) -> Iterator[FileEdit]:
    """Yields the command's edits. An empty path means that the file is unknown."""
    for edit in _edits_in_folder(command):
        path = edit.path
        if FOUND_PATH in path:
            finds = (
                it.words for word in command.words for it in word.sources if "find" in it.words
            )
            path = _name_searched(next(finds, ())) if edit.status is FileStatus.DELETED else ""
        old_path = edit.old_path and path_in(command.folder, edit.old_path)
        yield replace(edit, path=path_in(command.folder, path), old_path=old_path)


def _edits_in_folder(command: ShellCommand) -> Iterator[FileEdit]:
    words = command.words
    name = program(words[0]) if words else ""
    outputs: list[tuple[str, bool]] = [
        (each.target, each.operator.endswith(">>"))
        for each in command.redirections
        if each.writes_file
    ]
    if name == "tee":
        files = (file for file in operands(words) if not file.startswith("/dev/"))
        outputs += ((file, "-a" in words) for file in files)
    text = command.printed() if outputs else None
    for path, appends in outputs[:_MOST_FILES]:
        if appends:
            yield FileEdit.of_part(path, "", str(text or ""))
        elif text is None:
            yield FileEdit(path, FileStatus.WRITTEN)
        else:
            yield FileEdit.of_whole(path, str(text))
    if name in _EDITORS:
        yield from _EDITORS[name](words, command.stdin or "")
    elif words and is_formatter(words):
        yield FileEdit("", is_cosmetic=True)


def _remove(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    return (FileEdit(path, FileStatus.DELETED) for path in operands(words)[:_MOST_FILES] or [""])


def _find(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    if "-delete" in words:
        yield FileEdit(_name_searched(words), FileStatus.DELETED)


def _name_searched(find: Sequence[str]) -> str:
    return find[find.index("-name") + 1] if "-name" in find[:-1] else ""


def _copy(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    *sources, target = operands(words)[-_MOST_FILES:] or [""]
    for source in sources:
        into_folder = target.endswith("/") or (suffix(source) and not suffix(target))
        path = f"{target.rstrip('/')}/{base_name(source)}" if into_folder else target
        if source == "/dev/null":
            yield FileEdit.of_whole(path, "")
        elif suffix(source) in ("bak", "backup", "orig"):
            yield FileEdit(path, FileStatus.RESTORED)
        elif program(words[0]) == "mv":
            yield from FileEdit.of_move(source, path)
        else:
            yield FileEdit(path, FileStatus.WRITTEN)


def _touch(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    return (FileEdit(path, is_cosmetic=True) for path in operands(words)[:_MOST_FILES])


def _truncate(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    return (FileEdit.of_whole(path, "") for path in operands(words, names("-s"))[:_MOST_FILES])


def _sed(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    if not any(compiled(r"-[Eprnl0]*+i|--in-place").match(word) for word in words):
        return
    rest = [word for word in operands(words) if word]
    scripts = [words[i + 1] for i, word in enumerate(words[:-1]) if word == "-e"] or rest[:1]
    files = [word for word in rest if word not in scripts[:_MOST_FILES]]
    # A `-e` script that ends in a backslash continues in the next `-e` script.
    scripts = "\0".join(scripts[:10]).replace("\\\0", "\\\n").split("\0")
    passages = tuple(part for part in map(_sed_passage, scripts) if part.old or part.new)
    for path in files[:_MOST_FILES] or [""]:
        yield FileEdit("" if path[:1] in "$" else path, passages=passages)


def _patch(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    if {"--check", "--dry-run", "--stat"}.isdisjoint(words):
        yield from list(patch_edits(stdin or words[-1])) or [FileEdit("")]


def _inline(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    flag = next((flag for flag in ("-c", "-e") if flag in words[1:-1]), None)
    return _code_edits(words[words.index(flag) + 1] if flag else stdin)


def _git(words: Sequence[str], stdin: str) -> Iterator[FileEdit]:
    verb, *rest = operands(words, _GIT_VALUES) or [""]
    if verb == "apply":
        yield from _patch(words, stdin)
    elif verb in ("rm", "mv") and "--cached" not in words:
        yield from _EDITORS[verb]([verb, *rest], stdin)
    elif verb in ("checkout", "restore", "switch") and "--staged" not in words:
        files = [
            path for path in rest if verb == "restore" or suffix(path).isalpha() or path == "."
        ]
        files = list(words[words.index("--") + 1 :]) if "--" in words else files
        if files or {"-b", "-B", "-c"}.isdisjoint(words):
            yield from (FileEdit(path, FileStatus.RESTORED) for path in files[:_MOST_FILES] or [""])
    elif verb == "reset" and "--hard" in words:
        yield FileEdit(".", FileStatus.RESTORED)
    elif (
        verb in _GIT_MOVES
        or verb == "clean"
        or (verb == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]))
    ):
        yield FileEdit("", FileStatus.RESTORED)


_EDITORS: dict[str, Callable[[Sequence[str], str], Iterator[FileEdit]]] = {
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


_ADDRESS = r"(?:/((?:[^/\\\n]|\\.)*+)/|[+\d$]++)"
_SED = (
    rf"(?s)[\s;{{}}]*+{_ADDRESS}?(?P<range>,{_ADDRESS})?[\s{{]*+(?:"
    r"s(?P<mark>[^\w\s\\])(?P<old>(?:\\.|(?!(?P=mark)).)*+)(?P=mark)"
    r"(?P<new>(?:\\.|(?!(?P=mark)).)*+)(?P=mark)\w*+"
    r"|(?P<verb>[aic])\\?\n?(?P<text>.*+)|(?P<delete>d)|[nNp])"
)
_STRING = (
    r'''[rbf]?(?:"""(?:[^"]|"(?!""))*+"""|\'\'\'(?:[^']|'(?!''))*+\'\'\''''
    r"""|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
)
_VALUE = rf"({_STRING}|\w++)"
_BINDING = rf"\b(\w++) ?= ?(?:(?:pathlib\.)?Path\()?({_STRING})"
_WRITES = (
    rf"""open\({_VALUE}, ?(?:mode=)?["'](?:[wax]|r\+)""",
    rf"(?:Path\(|\b){_VALUE}\)?\.write_(?:text|bytes)\(",
    rf"(?:write|append)File(?:Sync)?\({_VALUE}",
)
_DELETES = (
    rf"(?:os\.remove|\.unlink|unlinkSync|rmSync|rmtree)\({_VALUE}",
    rf"(?:Path\(|\b){_VALUE}\)?\.unlink\(\)",
)
_REPLACE = rf"(\.replace(?:All)?|re\.subn?)\(\s*+(/[^/\n]++/\w*+|{_VALUE[1:]},\s*+{_VALUE}"
_CONTENT = rf"(?:\.write(?:_text)?\(|File(?:Sync)?\({_VALUE},)\s*+{_VALUE}"
_LONGEST_CODE = 20_000
_MOST_STEPS = 20


def _sed_passage(script: str) -> Passage:
    old, new, position = [], [], 0
    for _ in range(_MOST_STEPS):
        step = compiled(_SED).match(script, position, _LONGEST_CODE)
        if step is None:
            break
        position, line = step.end(), _as_text(step[1] or "")
        if step["mark"]:
            old.append(_as_text(step["old"]) or line)
            new.append(_as_replacement(step["new"], step["old"]))
        elif step["verb"]:
            text = unescape(step["text"].replace("\\\n", "\n")).replace("\\", "")
            old.append(line)
            new.append({"a": f"{line}\n{text}", "i": f"{text}\n{line}", "c": text}[step["verb"]])
        elif step["delete"]:
            old.append(line)
    return Passage("\n".join(old), "\n".join(new))


def _code_edits(code: str) -> Iterator[FileEdit]:
    """Yields the files that inline Python or JavaScript writes or deletes."""
    if not any(hint in code for hint in ("write", "File", "dump", "remove", "unlink", "rm")):
        return
    code = code[:_LONGEST_CODE]
    bound: dict[str, str] = {}
    for name, literal in compiled(_BINDING).findall(code):
        bound.setdefault(name, literal)

    def value(token: str) -> str:
        token = bound.get(token, token)
        return unescape(token.lstrip("rbf")[1:-1].strip("'\"")) if token[-1] in "'\"" else ""

    old, new = [], []
    for method, before, after in compiled(_REPLACE).findall(code)[:_MOST_STEPS]:
        pattern = before[1:].rpartition("/")[0] if before[0] == "/" else value(before)
        is_regex = method.startswith("re") or before[0] == "/"
        old.append(_as_text(pattern) if is_regex else pattern)
        new.append(_as_replacement(value(after), pattern) if is_regex else value(after))
    new += (value(content) for _, content in compiled(_CONTENT).findall(code)[:_MOST_STEPS])
    before, after = "\n".join(old), "\n".join(new)
    is_whole = any(new) and not old and "read" not in code and "'a'" not in code
    for pattern in _WRITES:
        for target in map(value, compiled(pattern).findall(code)[:_MOST_STEPS]):
            yield (
                FileEdit.of_whole(target, after)
                if is_whole
                else FileEdit.of_part(target, before, after)
            )
    for pattern in _DELETES:
        # String literals are matched too, so that a delete call inside a string is skipped.
        found = compiled(rf"{pattern}|(?<!\\){_STRING}").findall(code)
        for target in list(filter(None, found))[:_MOST_STEPS]:
            yield FileEdit(value(target), FileStatus.DELETED)


def _as_text(pattern: str) -> str:
    """Approximates the text that a regular expression matches, by dropping its wildcards."""
    wildcards = r"(?:\\[sSwd]|\[\[:\w++:\]\]|(?<!\\)\[[^\[\]]{0,20}+\]|(?<!\\)\.(?=[*+]))[*+?]*+"
    text = compiled(wildcards + r"|\\b|\^|\$$|\\[()]| \*").sub("", unescape(pattern))
    text = text.replace("\\", "").removeprefix("()")
    return text.removeprefix("(") if text.endswith(")") else text


def _as_replacement(replacement: str, pattern: str) -> str:
    groups = compiled(r"\\?\(([^()]{0,200}?)\\?\)").findall(pattern[:1000])
    for number, group in enumerate(groups[:3], 1):
        for reference in (f"\\{number}", f"${number}"):
            replacement = replacement.replace(reference, _as_text(group), 2)
    return unescape(replacement.replace("&", _as_text(pattern), 1)).replace("\\", "")
