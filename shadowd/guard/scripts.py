"""Finds the commands that run inside another one: in a script, a task, inline code or `ssh`."""

import json
import os
import re
import shlex
from dataclasses import replace

from shadowd.domain.text import compiled
from shadowd.guard.calls import absolute, commands_in, text_of
from shadowd.guard.survey import Survey
from shadowd.guard.targets import Arguments
from shadowd.shell.programs import SHELLS, program
from shadowd.shell.words import ShellCommand, ShellWord

_SOUNDS_DESTRUCTIVE = r"(?i)clean|reset|fresh|nuke|purge|wipe|drop|destroy|teardown"
_RUNS_SHELL = (
    r"""(?:os\.system|subprocess\.\w++|execSync)\(\s*+(?:"([^"\n]*+)"|'([^'\n]*+)'|\[([^\]]*+))"""
)


def shell_file(survey: Survey, command: ShellCommand) -> list[ShellCommand]:
    """Returns a script's commands if it is new, has uncommitted changes or has a name like
    `clean.sh`. Other scripts are assumed to be safe."""
    is_argument = program(command.words[0]) in (*SHELLS, "source", ".")
    words = Arguments(command.words[1:]).operands if is_argument else command.words
    path = absolute(command.folder, words[0] if words else "")
    if not (text := survey.written.get(path) or text_of(path)):
        return []
    real = os.path.realpath(path)
    checkout = survey.checkout(os.path.dirname(real))
    is_new = path in survey.written or survey.is_scratch(real) or survey.own.owns(real)
    is_suspect = compiled(_SOUNDS_DESTRUCTIVE).search(os.path.basename(path))
    is_read = is_new or is_suspect or (checkout and real in checkout.changed)
    return commands_in(text, command.folder) if is_read else []


def task(survey: Survey, command: ShellCommand) -> list[ShellCommand]:
    """Reads the tasks of `make` or `package.json` whose names sound destructive."""
    names = list(filter(compiled(_SOUNDS_DESTRUCTIVE).search, command.words[1:10]))
    if program(command.words[0]) == "make":
        rules = text_of(absolute(command.folder, "Makefile"))
        found = (
            re.search(rf"(?m)^{re.escape(name)} *:.*\n((?:\t.*\n?)+)", rules) for name in names
        )
        lines = [line.lstrip("\t@-") for it in found if it for line in it[1].splitlines()]
    else:
        try:
            tasks = json.loads(text_of(absolute(command.folder, "package.json")))["scripts"]
            lines = [str(tasks[name]) for name in names if name in tasks]
        except (ValueError, LookupError, TypeError):
            return []
    return [each for line in lines for each in commands_in(line, command.folder)]


def code(survey: Survey, command: ShellCommand) -> list[ShellCommand]:
    """Reads a `trap`, or the commands that inline Python or JavaScript spells out."""
    if command.words[0] == "trap":
        return commands_in("".join(command.words[1:2]), command.folder)
    found = compiled(_RUNS_SHELL).findall(f"{command.words[-1]}\n{command.stdin or ''}")
    lines = (double or single or listed.replace(",", " ") for double, single, listed in found)
    return commands_in("\n".join(lines), command.folder)


def remote(survey: Survey, command: ShellCommand) -> list[ShellCommand]:
    """Reads what `ssh` or `kubectl exec` runs."""
    name, words = program(command.words[0]), command.words[1:]
    if name == "ssh":
        at = 0
        while at < len(words) and words[at].startswith("-"):
            at += 2 if compiled("-[bcDEeFIiJLlmOopRSWw]").fullmatch(words[at]) else 1
        script = " ".join(words[at + 1 :])
    else:
        script = shlex.join(words[words.index(ShellWord("--")) + 1 :])
    if script in ("", "bash", "sh", "bash -s"):
        script = command.stdin or ""
    return [
        replace(each, inside=(name, *each.inside), stdin=each.stdin or command.stdin)
        for each in commands_in(script, "/")
    ]
