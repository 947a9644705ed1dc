"""Rewrites PowerShell's and cmd's file commands as the POSIX ones that do the same."""

from itertools import pairwise

from shadowd.domain.patterns import compiled
from shadowd.intake.shell.syntax import Command

_LIKE = {
    "rm": "remove-item ri del erase rd rmdir",
    "mv": "move-item mi move rename-item ren",
    "cp": "copy-item copy",
    "cat": "get-content gc type",
    "cd": "set-location sl push-location chdir",
    "echo": "write-output write-host",
    "ls": "get-childitem gci dir get-item test-path get-location select-string findstr"
    " select-object where-object sort-object measure-object out-string out-null format-table",
    "sleep": "start-sleep",
    "tee": "set-content add-content out-file tee-object new-item",
    "truncate": "clear-content",
}
_POSIX = {name: posix for posix, names in _LIKE.items() for name in names.split()}
_PATHS = ("-path", "-literalpath", "-filepath")
_SETTINGS = ("-encoding", "-erroraction", "-itemtype", "-tail", "-totalcount", "-exclude")
_SIGNS = r"(?:^|[;|(\n] ?)(?:[A-Z][a-z]++-[A-Z][a-z]|(?:& )?[\"']?(?:\.|[A-Za-z]:)\\\w)"


def looks_like_windows(script: str) -> bool:
    """For a host whose shell tool has one name everywhere. Only the first line is asked."""
    return bool(compiled(_SIGNS).search(script[:300].partition("\n")[0].partition("'")[0]))


def as_posix(commands: list[Command]) -> list[Command]:
    texts: dict[str, str] = {}
    for before, command in pairwise([Command(), *commands]):
        words = [texts.get(word, word) for word in command.words]
        if words[1:2] == ["="]:
            texts |= {command.words[0]: words[2]} if len(words) == 3 else {}
            command.words = words[2:] if len(words) > 3 else [":"]
        elif words and (name := words[0].lower()) in _POSIX:
            _rewrite(command, name, words[1:], before.words if before.joiner == "|" else [])
    return commands


def _rewrite(command: Command, name: str, words: list[str], source: list[str]) -> None:
    posix, named, rest = _POSIX[name], {}, []
    for before, word in pairwise(["", *words]):
        if before.lower() in (*_PATHS, *_SETTINGS, "-value"):
            named[before.lower()] = word
        elif word.lower() == "-replace" or not compiled(r"-\w++$|/\w$").match(word):
            rest.append(word)
    rest = [*(named[key] for key in _PATHS if key in named), *rest]
    if posix == "tee":
        command.stdin = named.get("-value", "\n".join(rest[1:]))
        appends = name == "add-content" or "-append" in map(str.lower, words)
        rest = [*rest[:1], "-a"] if appends else rest[:1]
        if name == "new-item" and not command.stdin:
            posix = "touch"
        elif "-replace" in source[:-2]:
            old, new = source[source.index("-replace") + 1 :][:2]
            posix, rest = "sed", ["-i", f"s\1{old}\1{new}\1", *rest]
    command.words = [posix, *rest]
