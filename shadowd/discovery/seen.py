"""The files that the main agent has in its context, so that none is put there twice."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from shadowd.discovery.project_index import MAX_FILE_BYTES
from shadowd.domain.calls import ToolCall, ToolKind, ToolResult
from shadowd.domain.errors import ToolError
from shadowd.domain.types import frozen
from shadowd.project.files import read_text

_MAX_FILES = 500
# Hosts cut a longer file short, so the agent has not seen all of it.
_MAX_WHOLE_LINES = 2000
# A file's timestamps come from a coarser clock than ours.
_CLOCK_SLACK_SECONDS = 0.02


@frozen
class Sighting:
    """Of a file that a preparation read, we know the text. Of the agent's own read, the time."""

    text_hash: int | None = None
    read_at: float = 0

    def still_holds(self, file: Path) -> bool:
        try:
            status, text = file.stat(), read_text(file, MAX_FILE_BYTES).text
        except (OSError, ToolError):
            return False
        if self.text_hash is not None:
            return self.text_hash == hash(text)
        changed_at = max(status.st_mtime, status.st_ctime) + _CLOCK_SLACK_SECONDS
        return changed_at < self.read_at and text.count("\n") <= _MAX_WHOLE_LINES


class Seen:
    """Keyed by absolute path. It does no I/O, since it hears every call that the agent makes."""

    def __init__(self) -> None:
        self.files: dict[str, Sighting] = {}
        self._reading: dict[str, tuple[str, Sighting]] = {}

    def hear_calls(self, calls: tuple[ToolCall, ...], cwd: str) -> None:
        for call in calls:
            if _reads_whole_file(call):
                self._reading[call.id] = absolute(cwd, call.reads[0]), Sighting(read_at=time.time())
            # A host may tell of a call late, when the file's timestamps already look old.
            for written in (absolute(cwd, path) for path in call.writes):
                self.files.pop(written, None)
                self._reading = {k: v for k, v in self._reading.items() if v[0] != written}

    def hear_result(self, result: ToolResult) -> None:
        reading = self._reading.pop(result.call_id, None)
        if reading and not result.failed:
            self.add(*reading)

    def end_turn(self) -> None:
        self._reading.clear()

    def add(self, path: str, sighting: Sighting) -> None:
        self.files.pop(path, None)
        self.files[path] = sighting
        if len(self.files) > _MAX_FILES:
            del self.files[next(iter(self.files))]


def absolute(cwd: str, path: str) -> str:
    return os.path.normpath(os.path.join(cwd, path))


def _reads_whole_file(call: ToolCall) -> bool:
    """Any argument beside the path may be a range."""
    if call.kind is ToolKind.READ and len(call.reads) == 1:
        with suppress(ValueError):
            arguments = json.loads(call.arguments)
            return isinstance(arguments, dict) and len(arguments) == 1
    return False
