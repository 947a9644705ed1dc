"""Lists the project files that a preparation may read, and tracks those the agent has read."""

import json
import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from shadowd.domain.calls import ToolCall, ToolKind, ToolResult
from shadowd.domain.errors import ToolError
from shadowd.domain.types import frozen
from shadowd.project.access import Node, Project, Walk
from shadowd.project.files import read_text
from shadowd.project.threads import Deadline

MAX_DEPTH = 3
MAX_PATHS = 200
MAX_CHARS = 6000
MAX_VISITS = 2000
MAX_FILE_BYTES = 50_000
_SECONDS = 0.1
# These limits keep one huge folder from crowding out the others.
_MAX_FOLDER_VISITS = 500
_MAX_FOLDER_PATHS = 60
_GENERATED = frozenset(
    ("node_modules", "vendor", "venv", "site-packages", "__pycache__", "build", "dist", "target")
)


def project_index(project: Project) -> list[str]:
    """List small project files, breadth first, or none if that fails. Call it in a thread."""
    try:
        return _paths(project)
    except (OSError, ToolError):
        return []


def _paths(project: Project) -> list[str]:
    root = project.root()
    walk = Walk(
        project,
        root,
        Deadline(_SECONDS),
        enter=_is_worth_entering,
        max_visits=MAX_VISITS,
        max_folder_entries=_MAX_FOLDER_VISITS,
    )
    paths: list[str] = []
    room = MAX_CHARS
    in_folder = Counter[Path]()
    for node in walk:
        if in_folder[node.path.parent] == _MAX_FOLDER_PATHS or not _is_candidate(node, project):
            continue
        room -= len(node.name) + 1
        if room < 0 or len(paths) == MAX_PATHS:
            break
        paths.append(node.name)
        in_folder[node.path.parent] += 1
    return paths


def _is_worth_entering(node: Node) -> bool:
    name = node.path.name
    return node.depth < MAX_DEPTH and not name.startswith(".") and name not in _GENERATED


def _is_candidate(node: Node, project: Project) -> bool:
    if not node.is_file or not node.name.isprintable() or project.is_secret(node.path):
        return False
    try:
        return 0 < os.path.getsize(node.path) <= MAX_FILE_BYTES
    except OSError:
        return False


_MAX_FILES = 500
# Hosts truncate longer files, so the agent has not seen all of one.
_MAX_WHOLE_LINES = 2000
# File timestamps are coarser than our clock, so comparisons allow this much error.
_CLOCK_SLACK_SECONDS = 0.02


@frozen
class SeenVersion:
    """The version of a file that the agent saw: its hash if we read it, or else the read time."""

    text_hash: int | None = None
    read_at: float = 0

    def is_current(self, file: Path) -> bool:
        try:
            status, text = file.stat(), read_text(file, MAX_FILE_BYTES).text
        except (OSError, ToolError):
            return False
        if self.text_hash is not None:
            return self.text_hash == hash(text)
        changed_at = max(status.st_mtime, status.st_ctime) + _CLOCK_SLACK_SECONDS
        return changed_at < self.read_at and text.count("\n") <= _MAX_WHOLE_LINES


class SeenFiles:
    """The files in the agent's context, by absolute path. It sees every call, so it does no I/O."""

    def __init__(self) -> None:
        self.files: dict[str, SeenVersion] = {}
        self._reading: dict[str, tuple[str, SeenVersion]] = {}

    def record_calls(self, calls: tuple[ToolCall, ...], cwd: str) -> None:
        for call in calls:
            if _reads_whole_file(call):
                self._reading[call.id] = (
                    absolute(cwd, call.reads[0]),
                    SeenVersion(read_at=time.time()),
                )
            # A host can report a write late, so the file's timestamps alone may not reveal it.
            for written in (absolute(cwd, path) for path in call.writes):
                self.files.pop(written, None)
                self._reading = {k: v for k, v in self._reading.items() if v[0] != written}

    def record_result(self, result: ToolResult) -> None:
        reading = self._reading.pop(result.call_id, None)
        if reading and not result.failed:
            self.add(*reading)

    def end_turn(self) -> None:
        self._reading.clear()

    def add(self, path: str, version: SeenVersion) -> None:
        self.files.pop(path, None)
        self.files[path] = version
        if len(self.files) > _MAX_FILES:
            del self.files[next(iter(self.files))]


def absolute(cwd: str, path: str) -> str:
    return os.path.normpath(os.path.join(cwd, path))


def _reads_whole_file(call: ToolCall) -> bool:
    """Whether a call reads a whole file. Any argument besides the path might limit the range."""
    if call.kind is ToolKind.READ and len(call.reads) == 1:
        with suppress(ValueError):
            arguments = json.loads(call.arguments)
            return isinstance(arguments, dict) and len(arguments) == 1
    return False
