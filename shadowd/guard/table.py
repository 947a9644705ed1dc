"""Loads `commands.toml`, the table of commands that the guard knows, and looks commands up."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from shadowd.domain.text import compiled
from shadowd.domain.types import frozen
from shadowd.shell.programs import program
from shadowd.shell.words import ShellCommand, ShellWord, path_in

_ENDS = 500
"""In a long argument list, only this many characters at each end are matched against the table."""
_ONLY_SHOWS = r" (?:--help|--dry-?run(?:=(?!false|none)\S++)?|--what-?if|-WhatIf|--pretend) "
_GIT_VALUE_OPTIONS = ("-c", "-C", "--git-dir", "--work-tree", "--namespace")


@frozen(kw_only=True)
class KnownCommand:
    """One row of the table. The top of `commands.toml` explains the fields."""

    programs: str
    when: str = ""
    unless: str = ""
    mentions: str = ""
    judge: str = ""
    reads: str = ""
    destroys: str = ""
    advice: str = ""
    is_oversight: bool = False
    stops: str
    passes: str


@cache
def known_commands() -> list[KnownCommand]:
    import tomllib

    table = tomllib.loads(Path(__file__).with_name("commands.toml").read_text("utf-8"))
    return [KnownCommand(**row) for row in table["command"]]


@cache
def _by_program() -> dict[str, list[KnownCommand]]:
    rows = defaultdict(list)
    for row in known_commands():
        for name in row.programs.split():
            rows[name].append(row)
    return dict(rows)


def unwrapped(command: ShellCommand) -> ShellCommand:
    """Drops the `yarn` of `yarn prisma`, and the options that git takes before its verb."""
    words, folder = command.words, command.folder
    name = program(words[0]) if len(words) > 1 else ""
    if name in ("yarn", "pnpm", "bun") and words[1] in _by_program():
        return replace(command, words=words[1:])
    if name != "git":
        return command
    at = 1
    while at < len(words) - 1 and words[at].startswith("-"):
        option, is_joined, value = words[at].partition("=")
        if option in ("-C", "--work-tree"):
            given = ShellWord.made_from(value, [words[at]]) if is_joined else words[at + 1]
            folder = ShellWord.made_from(path_in(folder, given), [folder, given])
        at += 2 if words[at] in _GIT_VALUE_OPTIONS else 1
    return replace(command, words=[ShellWord("git"), *words[at:]], folder=folder)


def rows_for(command: ShellCommand) -> list[KnownCommand]:
    if not (words := unwrapped(command).words):
        return []
    name = program(words[0]).lower()
    name = "*.sh" if name.endswith(".sh") else "mkfs" if name.startswith("mkfs.") else name
    if not (rows := _by_program().get(name)):
        return []
    # An argument with a space in it is text, such as a message, and never a verb or an option.
    arguments = " ".join("TEXT" if " " in word else word for word in words[1:])
    if len(arguments) > 2 * _ENDS:
        arguments = f"{arguments[:_ENDS]} {arguments[-_ENDS:]}"
    arguments = f" {arguments} "
    if compiled(_ONLY_SHOWS).search(arguments):
        return []
    return [
        row
        for row in rows
        if compiled(row.when).search(arguments)
        and not (row.unless and compiled(row.unless).search(arguments))
        and (not row.mentions or any(map(compiled(row.mentions).search, _texts(command))))
    ]


def _texts(command: ShellCommand) -> list[str]:
    return [*command.words[1:], command.stdin or ""]
