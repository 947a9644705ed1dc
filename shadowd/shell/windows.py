"""Rewrites PowerShell's and cmd's file commands as the POSIX ones that do the same."""

import posixpath
from itertools import pairwise

from shadowd.domain.text import compiled
from shadowd.shell.syntax import Command

_LIKE = {
    "rm": "remove-item rm ri del erase rd rmdir",
    "mv": "move-item mv mi move rename-item rni ren",
    "cp": "copy-item cp copy",
    "cat": "get-content gc type",
    "cd": "set-location cd sl push-location pushd chdir",
    "echo": "write-output write-host echo",
    "ls": "get-childitem gci dir get-item test-path get-location select-string findstr"
    " select-object where-object sort-object measure-object out-string out-null format-table",
    "sleep": "start-sleep",
    "tee": "set-content add-content ac out-file tee-object new-item ni",
    "truncate": "clear-content",
}
_POSIX = {name: posix for posix, names in _LIKE.items() for name in names.split()}
_PATHS = ("-path", "-literalpath", "-filepath")
_TARGETS = ("-destination", "-newname")
_SETTINGS = ("-encoding", "-erroraction", "-ea", "-itemtype", "-tail", "-totalcount", "-exclude")
_NAMED = (*_PATHS, *_TARGETS, *_SETTINGS, "-name", "-value")
_COMPUTED = r"@|\$[\w.:]*+"
_DEEPEST = 10
_SIGNS = r"(?:^|[;|(\n] ?)(?:[A-Z][a-z]++-[A-Z][a-z]|(?:& )?[\"']?(?:\.|[A-Za-z]:)\\\w)"


def looks_like_windows(script: str) -> bool:
    """For a host whose shell tool has one name everywhere. Only the first line is asked."""
    return bool(compiled(_SIGNS).search(script[:300].partition("\n")[0].partition("'")[0]))


def as_posix(commands: list[Command]) -> list[Command]:
    texts: dict[str, str] = {}
    pushed: list[int] = []
    for at, (before, command) in enumerate(pairwise([Command(), *commands])):
        typed = _assignment_apart(command.words)
        words = [texts.get(word, word) for word in typed]
        name = words[0].lower() if words else ""
        if words[1:2] == ["="]:
            texts.pop(typed[0], None)
            is_text = len(words) == 3 and not compiled(_COMPUTED).fullmatch(words[2])
            texts |= {typed[0]: words[2]} if is_text else {}
            command.words = words[2:] if len(words) > 3 else [":"]
        elif name in ("pop-location", "popd"):
            pushed, command.words = pushed[:-1], [":"]
        elif name in _POSIX:
            # Like a subshell, it keeps a change of folder to itself.
            pushed += [at] if name.startswith("push") and len(pushed) < _DEEPEST else []
            _rewrite(command, name, words[1:], before.words if before.joiner == "|" else [])
        command.scope += tuple(pushed)
    return commands


def _assignment_apart(words: list[str]) -> list[str]:
    found = compiled(r"(?s)(\$[\w:]++)=(.+)").fullmatch(words[0]) if words else None
    return [found[1], "=", found[2], *words[1:]] if found else words


def _parameters(words: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The values of the named parameters, and the other operands."""
    named: dict[str, list[str]] = {}
    rest: list[str] = []
    taker = rest
    for word in words:
        flag, colon, value = word.partition(":")
        if flag.lower() in _NAMED:
            taker = named[flag.lower()] = []
            if not (colon and value):
                continue
            word = value
        elif compiled(r"-\w++$|/\w$").match(flag) and word.lower() != "-replace":
            continue
        taker.append(word)
        taker = taker if taker is named.get("-value") else rest
    return named, rest


def _rewrite(command: Command, name: str, words: list[str], source: list[str]) -> None:
    posix, switches = _POSIX[name], set(map(str.lower, words))
    if posix == "echo":
        text = " ".join(words)  # A POSIX `echo` would read escapes in it.
        command.words, command.stdin = (["cat"], text) if "\\" in text else (["echo", *words], "")
        return
    named, rest = _parameters(words)
    first, last = ([w for key in keys for w in named.get(key, ())] for keys in (_PATHS, _TARGETS))
    rest = [*first, *rest, *last]
    files = [word.replace("\\", "/") for word in rest]
    if "-whatif" in switches:
        posix = ":"
    elif name.startswith(("ren", "rni")) and len(files) == 2:
        files[1] = posixpath.join(posixpath.dirname(files[0]), posixpath.basename(files[1]))
    elif posix == "tee":
        lines = named.get("-value", rest[1:])
        command.stdin = "" if any(map(compiled(_COMPUTED).fullmatch, lines)) else "\n".join(lines)
        files = ["/".join([*files[:1], *named.get("-name", ())])]
        files += ["-a"] if name in ("add-content", "ac") or "-append" in switches else []
        if name in ("new-item", "ni") and not lines:
            posix = "touch"
        elif "-replace" in source[:-2]:
            old, new = source[source.index("-replace") + 1 :][:2]
            posix, files = "sed", ["-i", f"s\1{old}\1{new}\1", *files]
    command.words = [posix, *files]
