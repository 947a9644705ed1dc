"""Classifies a tool call. This starts no process, so it is quick enough for the event loop."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto

from shadowd.definitions.repository import branch_of, top_of
from shadowd.domain.calls import ToolKind, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.paths import is_absolute, normal
from shadowd.domain.text import compiled
from shadowd.domain.types import JsonObject, frozen
from shadowd.guard.table import rows_for, unwrapped
from shadowd.intake.edits import CallEffects, FileEdit
from shadowd.intake.host_tools import read_call
from shadowd.intake.shell_edits import command_edits
from shadowd.shell.programs import WINDOWS_SHELLS, program
from shadowd.shell.reader import read_script
from shadowd.shell.words import ShellCommand, ShellWord

_FOLDER_KEYS = ("workdir", "cwd", "working_directory", "directory", "dir_path")
# The other surrogates stand for the bytes of a name that is not UTF-8.
_NO_BYTE = r"[\ud800-\udc7f\udd00-\udfff]"
_LONGEST_FILE = 1_000_000
_SQL_KEYS = ("sql", "query", "statement")


class Publishing(StrEnum):
    COMMIT = auto()
    PUSH = auto()
    PULL_REQUEST = auto()


@frozen
class Publication:
    """A command that commits, pushes or opens a pull request."""

    action: Publishing
    folder: str


@frozen(kw_only=True)
class Call:
    """A tool call that has not run yet. Nothing in it is masked."""

    id: str
    name: str
    arguments: object
    folder: str
    kind: ToolKind
    effects: CallEffects
    commands: Sequence[ShellCommand] = ()
    """The commands that the call would run. Other tools are translated to equivalent commands."""
    edits: Sequence[FileEdit] = ()
    only_reads: bool = False
    looks_destructive: bool = False
    publications: Sequence[Publication] = ()

    @property
    def writes(self) -> list[str]:
        """The absolute paths that the call would change, as far as its arguments name them."""
        return [absolute(self.folder, edit.path) for edit in self.edits if edit.path]

    @property
    def identity(self) -> str:
        """A hash that is equal for a repeated call, whatever its description or time limit."""
        text = self.effects.command.strip() or json.dumps(self.arguments, sort_keys=True)
        return hashlib.sha256(json.dumps([self.folder, self.kind, text]).encode()).hexdigest()


def look_at(call_id: str, name: str, arguments: object, cwd: str) -> Call:
    kind, effects = read_call(name, arguments)
    fields = arguments if isinstance(arguments, dict) else {}
    folder = cwd
    if kind is ToolKind.SHELL:
        given = (fields[key] for key in _FOLDER_KEYS if isinstance(fields.get(key), str))
        folder = absolute(cwd, next(given, "."))
    commands = list(_tool_commands(name, fields, folder)) if kind is ToolKind.OTHER else []
    only_reads = Trait.INERT in effects.traits and not commands
    if kind is ToolKind.SHELL:
        commands = commands_in(effects.command, folder, windows=name.lower() in WINDOWS_SHELLS)
    edits = [edit for command in commands for edit in command_edits(command)]
    if kind is ToolKind.EDIT or (effects.edits and not edits):
        edits = effects.edits
        commands += _edit_commands(edits, folder)
    return Call(
        id=call_id,
        name=name,
        arguments=arguments,
        folder=folder,
        kind=kind,
        effects=effects,
        commands=commands,
        edits=edits,
        only_reads=only_reads,
        looks_destructive=not only_reads and any(map(_looks_destructive, commands)),
        publications=[found for command in commands for found in _publications(command, folder)],
    )


def commands_in(script: str, folder: str, *, windows: bool = False) -> list[ShellCommand]:
    """Reads a script. The agent's shell is assumed to have the same folder variables as ours."""
    home = os.path.expanduser("~")
    environment = {"HOME": home, "env:USERPROFILE": home} if "$" in script or "~" in script else {}
    for name in compiled(r"\$\{?((?:env:)?\w++)").findall(script)[:100]:
        # Only values that are absolute paths are used, since other values may be secrets.
        if os.path.isabs(value := os.environ.get(name.removeprefix("env:"), "")):
            environment[name] = value
    environment.setdefault("TMPDIR", "/tmp")
    return read_script(
        script, windows=windows, folder=folder, environment=environment, output_of=_known_output
    ).commands


def _known_output(command: ShellCommand) -> str | None:
    """Says what a common substitution would print. A new temporary name is made up."""
    name, *rest = command.words or [ShellWord("")]
    folder = absolute(command.folder, ".")
    if name == "mktemp":
        return "/tmp/shadowd-not-yet-made"
    if not command.folder.is_resolved:
        return None
    if name == "pwd":
        return folder
    if name == "git" and rest == ["rev-parse", "--show-toplevel"]:
        return top_of(folder)
    names_branch = (["branch", "--show-current"], ["rev-parse", "--abbrev-ref", "HEAD"])
    return branch_of(folder) or None if name == "git" and rest in names_branch else None


def absolute(folder: str, path: str) -> str:
    if path == "~" or path.startswith(("~/", "~\\")):
        path = os.path.expanduser(path)
    joined = os.path.join(folder, path).replace("\0", "")
    return os.path.normpath(compiled(_NO_BYTE).sub("?", joined))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def located(path: str) -> str:
    """Resolves links in a path's parent folders, but does not follow the path itself."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def text_of(path: str) -> str:
    """The start of a regular file, or "" for anything else."""
    if not os.path.isfile(path):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(_LONGEST_FILE)


def overwritten_by_redirection(command: ShellCommand) -> list[ShellWord]:
    return [
        each.target
        for each in command.redirections
        if each.writes_file and not each.operator.endswith((">>", "<>"))
    ]


def command_of(folder: str, *words: str, stdin: str | None = None) -> ShellCommand:
    text = None if stdin is None else ShellWord(stdin)
    return ShellCommand(list(map(ShellWord, words)), ShellWord(folder), stdin=text)


def _edit_commands(edits: Sequence[FileEdit], folder: str) -> Iterator[ShellCommand]:
    moved = {edit.old_path for edit in edits}
    for edit in edits:
        path = absolute(folder, edit.path)
        if not (edit.path and os.path.lexists(path)):
            continue
        if edit.old_path:
            yield command_of(folder, "mv", absolute(folder, edit.old_path), path)
        elif edit.status is FileStatus.DELETED and edit.path not in moved:
            yield command_of(folder, "rm", "-r", path)
        elif edit.status in (FileStatus.WRITTEN, FileStatus.ADDED):
            yield command_of(folder, "tee", path, stdin="".join(it.new for it in edit.passages))


def _tool_commands(name: str, fields: JsonObject, folder: str) -> Iterator[ShellCommand]:
    """Describes a call of an MCP server that runs SQL or deletes something."""
    values = [value for value in fields.values() if isinstance(value, str)]
    statements = (fields[key] for key in _SQL_KEYS if isinstance(fields.get(key), str))
    if compiled(r"(?i)sql|query|migration|execute").search(name) and (sql := next(statements, "")):
        yield command_of(folder, "psql", *(it for it in values if it is not sql), stdin=sql)
    elif rows_for(command := command_of(folder, "(tool)", name, *values)):
        yield command


def _looks_destructive(command: ShellCommand) -> bool:
    return bool(rows_for(command)) or any(
        target.sources or target.glob or os.path.exists(absolute(command.folder, target))
        for target in overwritten_by_redirection(command)
    )


def _publications(command: ShellCommand, folder: str) -> Iterator[Publication]:
    command = unwrapped(command)
    if command.folder.is_resolved and is_absolute(normal(command.folder)):
        folder = absolute(folder, command.folder)
    if action := publishing(command):
        yield Publication(action, folder)


def publishing(command: ShellCommand) -> Publishing | None:
    """What an unwrapped command publishes, if anything."""
    name, rest = program(command.words[0]) if command.words else "", command.words[1:]
    if not {"--dry-run", "--help", "-h"}.isdisjoint(rest):
        return None
    if name == "git" and (rest[:1] == ["commit"] or (rest[:1] == ["push"] and "-n" not in rest)):
        return Publishing(rest[0])
    if (name, *rest[:2]) in (("gh", "pr", "create"), ("glab", "mr", "create")):
        return Publishing.PULL_REQUEST
    return None
