"""The files that one simple command changes."""

from collections.abc import Callable, Iterator

from shadowd.domain.changes import FileStatus
from shadowd.domain.paths import base_name, suffix
from shadowd.domain.text import compiled
from shadowd.intake.edits import FileEdit, Passage, patch_edits
from shadowd.shell.programs import is_formatter, names, operands, program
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


def command_edits(command: Command, words: list[str]) -> Iterator[FileEdit]:
    """`words` are the command's own, unwrapped."""
    name = program(words[0]) if words else ""
    outputs = command.outputs
    if name == "tee":
        files = (file for file in operands(words) if not file.startswith("/dev/"))
        outputs = [*outputs, *((file, "-a" in words) for file in files)]
    for path, appends in outputs[:_MOST_FILES]:
        text = printed(words, command.stdin)
        if appends:
            yield FileEdit.of_part(path, "", text or "")
        else:
            yield (
                FileEdit(path, FileStatus.WRITTEN)
                if text is None
                else FileEdit.of_whole(path, text)
            )
    if name in _EDITORS:
        yield from _EDITORS[name](words, command.stdin)
    elif words and is_formatter(words):
        yield FileEdit("", is_cosmetic=True)


def _remove(words: list[str], stdin: str) -> Iterator[FileEdit]:
    return (FileEdit(path, FileStatus.DELETED) for path in operands(words)[:_MOST_FILES] or [""])


def _find(words: list[str], stdin: str) -> Iterator[FileEdit]:
    if "-delete" in words or "rm" in words:
        yield FileEdit(
            words[words.index("-name") + 1] if "-name" in words[:-1] else "", FileStatus.DELETED
        )
    elif "sed" in words:
        yield from _sed(words[words.index("sed") :], stdin)


def _copy(words: list[str], stdin: str) -> Iterator[FileEdit]:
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


def _touch(words: list[str], stdin: str) -> Iterator[FileEdit]:
    return (FileEdit(path, is_cosmetic=True) for path in operands(words)[:_MOST_FILES])


def _truncate(words: list[str], stdin: str) -> Iterator[FileEdit]:
    return (FileEdit.of_whole(path, "") for path in operands(words, names("-s"))[:_MOST_FILES])


def _sed(words: list[str], stdin: str) -> Iterator[FileEdit]:
    if not any(compiled(r"-[Eprnl0]*+i|--in-place").match(word) for word in words):
        return
    rest = [word for word in operands(words) if word]
    scripts = [words[i + 1] for i, word in enumerate(words[:-1]) if word == "-e"] or rest[:1]
    files = [word for word in rest if word not in scripts[:_MOST_FILES] and word != ";"]
    # A script that ends in a backslash goes on in the next one.
    scripts = "\0".join(scripts[:10]).replace("\\\0", "\\\n").split("\0")
    passages = tuple(part for part in map(sed_passage, scripts) if part.old or part.new)
    for path in files[:_MOST_FILES] or [""]:
        yield FileEdit("" if path[:1] in "{$" else path, passages=passages)


def _patch(words: list[str], stdin: str) -> Iterator[FileEdit]:
    if {"--check", "--dry-run", "--stat"}.isdisjoint(words):
        yield from list(patch_edits(stdin or words[-1])) or [FileEdit("")]


def _inline(words: list[str], stdin: str) -> Iterator[FileEdit]:
    flag = next((flag for flag in ("-c", "-e") if flag in words[1:-1]), None)
    return code_edits(words[words.index(flag) + 1] if flag else stdin)


def _git(words: list[str], stdin: str) -> Iterator[FileEdit]:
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
            yield from (FileEdit(path, FileStatus.RESTORED) for path in files[:_MOST_FILES] or [""])
    elif verb == "reset" and "--hard" in words:
        yield FileEdit(".", FileStatus.RESTORED)
    elif (
        verb in _GIT_MOVES
        or verb == "clean"
        or (verb == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]))
    ):
        yield FileEdit("", FileStatus.RESTORED)


_EDITORS: dict[str, Callable[[list[str], str], Iterator[FileEdit]]] = {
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


def sed_passage(script: str) -> Passage:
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


def code_edits(code: str) -> Iterator[FileEdit]:
    """The files that inline Python or JavaScript writes or deletes."""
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
        for target in compiled(pattern).findall(code)[:_MOST_STEPS]:
            yield FileEdit(value(target), FileStatus.DELETED)


def _as_text(pattern: str) -> str:
    wildcards = r"(?:\\[sSwd]|\[\[:\w++:\]\]|(?<!\\)\[[^\[\]]{0,20}+\]|(?<!\\)\.(?=[*+]))[*+?]*+"
    text = compiled(wildcards + r"|\\b|\^|\$$|\\[()]| \*").sub("", unescape(pattern))
    return text.replace("\\", "").removeprefix("()").removeprefix("(" * text.endswith(")"))


def _as_replacement(replacement: str, pattern: str) -> str:
    groups = compiled(r"\\?\(([^()]{0,200}?)\\?\)").findall(pattern[:1000])
    for number, group in enumerate(groups[:3], 1):
        for reference in (f"\\{number}", f"${number}"):
            replacement = replacement.replace(reference, _as_text(group), 2)
    return unescape(replacement.replace("&", _as_text(pattern), 1)).replace("\\", "")
