"""Remembers what the agent itself has made in this session, which it is free to destroy.

Snapshots say which uncommitted files are the agent's. They do not cover ignored files, other
folders, commits or databases, so those are recognised here, by when they appeared.
"""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

from shadowd.guard.calls import Call, absolute, is_within
from shadowd.shell.programs import operands, program

_MOST_NAMES = 40
_MOST_CALLS = 2000
# File times come from a coarser clock than `time.time`, and may lag behind it.
_CLOCK_LAG = 0.01


@dataclass(slots=True)
class _Span:
    """The time during which one writing call ran."""

    start: float
    new_paths: list[str]
    """The paths that it names, and that were absent or the agent's own when it started."""
    end: float = float("inf")


class OwnWork:
    def __init__(self, agents_files: Callable[[], Mapping[str, str]]) -> None:
        self.agents_files = agents_files
        """Gives the path and blob id of each file that the snapshots say is the agent's."""
        self.resources: set[str] = set()
        """The names of the databases, volumes and the like that the agent has created."""
        self._running: dict[str, _Span] = {}
        self._ended: deque[_Span] = deque(maxlen=_MOST_CALLS)
        self._files: dict[str, tuple[int, ...]] = {}
        self._folders: set[str] = set()
        self._found_in_place: set[str] = set()

    def start(self, call: Call) -> None:
        # What a move leaves at its target is not new.
        commands = [it for it in call.commands if it.words and "mv" not in it.words[:2]]
        named = (absolute(it.folder, word) for it in commands for word in operands(it.words))
        has_move = any("mv" in it.words[:2] for it in call.commands) or any(
            edit.old_path for edit in call.effects.edits
        )
        span = _Span(time.time(), [])
        for path in (*(() if has_move else call.writes[:_MOST_NAMES]), *islice(named, _MOST_NAMES)):
            if not (stamp := _stamp(path)) or stamp == self._files.get(os.path.realpath(path)):
                span.new_paths.append(path)
            else:
                self._found_in_place.add(os.path.realpath(path))
        for command in commands:
            if program(command.words[0]) == "createdb" or "create" in command.words[1:4]:
                self.resources.update(operands(command.words)[-1:])
        self.end(call.id)
        self._running[call.id] = span

    def end(self, call_id: str) -> None:
        if (span := self._running.pop(call_id, None)) is None:
            return
        span.end = time.time()
        self._ended.append(span)
        for path in span.new_paths:
            if os.path.isdir(path):
                self._folders.add(os.path.realpath(path))
            elif stamp := _stamp(path):
                self._files[os.path.realpath(path)] = stamp

    def end_all(self) -> None:
        for call_id in list(self._running):
            self.end(call_id)

    def has_made(self, path: str) -> bool:
        """Whether a call created this file or a folder above it, and nobody else has changed it."""
        if path in self._files and self._files[path] == _stamp(path):
            return True
        running = [os.path.realpath(it) for span in self._spans_running() for it in span.new_paths]
        is_new = any(is_within(path, folder) for folder in (*self._folders, *running))
        return is_new and path not in self._files and self.wrote_last(path, lag=_CLOCK_LAG)

    def has_generated(self, path: str) -> bool:
        """Whether a file that no call named seems to have been created while one ran."""
        # Not every system records when a file was created, but that also changes its folder.
        is_named = path in self._found_in_place or path in self._files
        return not is_named and self.wrote_last(path) and self.wrote_last(os.path.dirname(path))

    def wrote_last(self, path: str, *, lag: float = 0) -> bool:
        try:
            return self.was_running(os.lstat(path).st_mtime, lag=lag)
        except OSError:
            return False

    def was_running(self, moment: float, *, lag: float = 0) -> bool:
        spans = (*self._ended, *self._spans_running())
        return any(span.start - lag <= moment <= span.end for span in spans)

    def _spans_running(self) -> list[_Span]:
        return list(self._running.values())  # A copy, since a survey's thread may be the caller.


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, stat.S_IFMT(status.st_mode)
