"""What a `sed` or `perl` script, or inline code, takes out of files and puts in.

The files are not at hand, so a regular expression stands in for the text that it matches.
"""

from collections.abc import Iterator

from shadowd.domain.changes import FileStatus
from shadowd.domain.text import compiled
from shadowd.shell.edits import Edit, Passage
from shadowd.shell.syntax import unescape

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


def code_edits(code: str) -> Iterator[Edit]:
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
            yield Edit.of_whole(target, after) if is_whole else Edit.of_part(target, before, after)
    for pattern in _DELETES:
        for target in compiled(pattern).findall(code)[:_MOST_STEPS]:
            yield Edit(value(target), FileStatus.DELETED)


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
