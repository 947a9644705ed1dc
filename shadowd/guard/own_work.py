"""Remembers what the agent has made in this session, since the agent may freely destroy that.

Snapshots already show which uncommitted files are the agent's. This module covers the rest: ignored
files, other folders, commits and databases. They count as the agent's if they appeared while one of
its calls ran.
"""

import hashlib
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from shadowd.definitions.repository import top_of
from shadowd.guard.calls import Call, Publishing, absolute, is_within
from shadowd.shell.programs import operands, program

_MOST_NAMES = 40
_MOST_CALLS = 2000
_MOST_REFLOG_BYTES = 100_000
# File times come from a coarser clock than `time.time`, and may lag behind it.
_CLOCK_LAG = 0.01


@dataclass(slots=True)
class _Span:
    """The time during which one writing call ran."""

    start: float
    new_paths: list[str]
    """The paths that the call names, if they were absent or the agent's own when it started."""
    seen_paths: list[str]
    """The files that the call writes and the agent had already read. They still count as read
    afterwards."""
    end: float = float("inf")
    reflogs: dict[Path, int] = field(default_factory=dict)
    """For each work tree that the call commits in, the reflog's size when the call started."""


class OwnWork:
    def __init__(self, agents_files: Callable[[], Mapping[str, str]]) -> None:
        """`agents_files` gives the path and blob id of each file that is wholly the agent's."""
        self._agents_files = agents_files
        self.versions: set[str] = set()
        """Every blob id that the agent's own files have had."""
        self.commits: set[str] = set()
        self._seen: dict[str, tuple[int, ...]] = {}
        self.resources: set[str] = set()
        """The names of the databases, volumes and the like that the agent has created."""
        self._running: dict[str, _Span] = {}
        self._ended: deque[_Span] = deque(maxlen=_MOST_CALLS)
        self._files: dict[str, tuple[int, ...]] = {}
        self._folders: set[str] = set()
        self._found_in_place: set[str] = set()

    def note_reads(self, names: Sequence[str], folder: str) -> None:
        for name in names[:_MOST_NAMES]:
            path = os.path.realpath(absolute(folder, name))
            self._seen[path] = _stamp(path)

    def start(self, call: Call) -> None:
        # The target of a move may hold someone else's content, so it does not count as created by
        # the agent.
        commands = [it for it in call.commands if it.words and "mv" not in it.words[:2]]
        named = (absolute(it.folder, word) for it in commands for word in operands(it.words))
        has_move = any("mv" in it.words[:2] for it in call.commands) or any(
            edit.old_path for edit in call.effects.edits
        )
        span = _Span(
            time.time(),
            [],
            list(filter(self.has_seen, map(os.path.realpath, call.writes[:_MOST_NAMES]))),
        )
        for path in (*(() if has_move else call.writes[:_MOST_NAMES]), *islice(named, _MOST_NAMES)):
            if not (stamp := _stamp(path)) or stamp == self._files.get(os.path.realpath(path)):
                span.new_paths.append(path)
            else:
                self._found_in_place.add(os.path.realpath(path))
        for command in commands:
            if program(command.words[0]) == "createdb" or "create" in command.words[1:4]:
                self.resources.update(operands(command.words)[-1:])
        for each in call.publications[:_MOST_NAMES]:
            if each.action is Publishing.COMMIT and (top := top_of(each.folder)):
                from shadowd.project.git import git_dir_of

                reflog = git_dir_of(Path(top)) / "logs/HEAD"
                span.reflogs[reflog] = (*_stamp(str(reflog)), 0, 0)[1]
        self.versions.update(self._agents_files().values())
        self.end(call.id)
        self._running[call.id] = span

    def end(self, call_id: str) -> None:
        if (span := self._running.pop(call_id, None)) is None:
            return
        span.end = time.time()
        self._ended.append(span)
        for reflog, start in span.reflogs.items():
            self._note_commits(reflog, start)
        for path in span.seen_paths:
            self._seen[path] = _stamp(path)
        for path in span.new_paths:
            if os.path.isdir(path):
                self._folders.add(os.path.realpath(path))
            elif stamp := _stamp(path):
                self._files[os.path.realpath(path)] = stamp

    def end_all(self) -> None:
        for call_id in list(self._running):
            self.end(call_id)

    def has_seen(self, path: str) -> bool:
        """Whether the agent has read the file since anybody else changed it."""
        return path in self._seen and self._seen[path] == _stamp(path)

    def owns(self, path: str) -> bool:
        version = self._agents_files().get(path)
        return version == version_on_disk(path, len(version)) if version else self.has_made(path)

    def has_made(self, path: str) -> bool:
        """Whether a call created this file or a folder above it, and nobody else has changed it."""
        if path in self._files and self._files[path] == _stamp(path):
            return True
        running = [os.path.realpath(it) for span in self._spans_running() for it in span.new_paths]
        is_new = any(is_within(path, folder) for folder in (*self._folders, *running))
        return is_new and path not in self._files and self.wrote_last(path, lag=_CLOCK_LAG)

    def has_generated(self, path: str) -> bool:
        """Whether a file that no call named seems to have been created while one ran."""
        # Not every system records when a file was created. Creating a file updates its folder's
        # mtime, so that is checked instead.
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

    def _note_commits(self, reflog: Path, start: int) -> None:
        with suppress(OSError), reflog.open("rb") as stream:
            stream.seek(start)
            for line in stream.read(_MOST_REFLOG_BYTES).decode(errors="replace").splitlines():
                old, new, *_ = *line.split(" ", 2), ""
                action = line.partition("\t")[2].partition(":")[0]
                is_amended = action == "commit (amend)" and old in self.commits
                if is_amended or action in ("commit", "commit (initial)"):
                    self.commits.add(new)

    def _spans_running(self) -> list[_Span]:
        # The list is a copy, because this method may be called from another thread.
        return list(self._running.values())


def version_on_disk(path: str, length: int) -> str:
    """Returns a file's git blob id, or "" if there is no file. A `length` of 40 selects SHA-1, and
    any other selects SHA-256."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        header = b"blob %d\0" % os.path.getsize(path)
        digest = hashlib.new("sha1" if length == 40 else "sha256", header)
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, stat.S_IFMT(status.st_mode)
