"""Loads `commands.toml`, the table of commands that the guard knows, and looks commands up."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from shadowd.domain.text import compiled
from shadowd.domain.types import frozen
from shadowd.shell.programs import program
from shadowd.shell.words import ShellCommand, ShellWord

_LONGEST_ARGUMENTS = 1000
_ONLY_SHOWS = r" (?:--help|--dry-?run(?:=(?!false|none)\S++)?|--what-?if|-WhatIf|--pretend) "
_GIT_VALUE_OPTIONS = ("-c", "--git-dir", "--work-tree", "--namespace")


@frozen(kw_only=True)
class KnownCommand:
    """One row of the table. The top of `commands.toml` explains the fields."""

    programs: str
    when: str = ""
    unless: str = ""
    mentions: str = ""
    judge: str = "services.destroy"
    destroys: str = ""
    only_informs: bool = False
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


def without_runner(words: list[ShellWord]) -> list[ShellWord]:
    """Drops the `yarn` of `yarn prisma`, and the options that git takes before its verb."""
    name = program(words[0]) if len(words) > 1 else ""
    if name in ("yarn", "pnpm", "bun") and words[1] in _by_program():
        return words[1:]
    at = 1
    while name == "git" and at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _GIT_VALUE_OPTIONS else 1
    return words if at == 1 else [words[0], *words[at:]]


def rows_for(command: ShellCommand) -> list[KnownCommand]:
    if not (words := without_runner(command.words)):
        return []
    name = program(words[0]).lower()
    if not (rows := _by_program().get("*.sh" if name.endswith(".sh") else name)):
        return []
    # An argument with a space in it is text, such as a message, and never a verb or an option.
    arguments = " ".join("TEXT" if " " in word else word for word in words[1:])
    arguments = f" {arguments[:_LONGEST_ARGUMENTS]} "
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
