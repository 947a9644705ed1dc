"""The log of the agent's changes, and the snapshots that fill it.

An edit call says what the agent meant to change, and a snapshot shows what really changed. So edit
calls wait for the next snapshot, and enter the log only for files that it could not see.
"""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from shadowd.core.effects import Effect, TakeSnapshot
from shadowd.domain import paths
from shadowd.domain.change_log import Change
from shadowd.domain.changes import FileDiff
from shadowd.domain.entries import Entry
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.snapshots import Author, FileStep, Loss, Observation, SnapshotRequest

# The log's size limit. An edit call counts its lines, and a change from a snapshot counts as one.
MAX_LOG_SIZE = 150_000
_EDIT_CALL_SIZE = 150
_MAX_WAITING = 3


@dataclass(slots=True)
class _Interval:
    """What happened between two requests for a snapshot."""

    edits: list[tuple[int, FileDiff]] = field(default_factory=list)
    last_call: int = 0
    """The entry number of the newest call that may have changed a file."""


@dataclass(slots=True)
class _PendingSnapshot:
    number: int
    request: SnapshotRequest
    interval: _Interval
    seq: int
    at: float

    def merge_earlier(self, earlier: "_PendingSnapshot") -> None:
        """Merge an earlier request into this one, when snapshots fall behind.

        If their authors differ, only the agent's edit calls are counted as the agent's changes.
        """
        first, second = earlier.request, self.request
        self.request = replace(
            second,
            author=second.author if first.author is second.author else Author.OTHERS,
            opens_prompt=first.opens_prompt or second.opens_prompt,
        )
        self.interval.edits[:0] = earlier.interval.edits
        self.interval.last_call = self.interval.last_call or earlier.interval.last_call


class ChangeLog:
    def __init__(self, emit: Callable[[Effect], None]) -> None:
        self._emit = emit
        self.has_snapshots = False
        self.log: tuple[Change, ...] = ()
        self.count = 0
        """The number of changes so far, including those that were dropped from the log."""
        self.asked = 0
        """The number of the newest request for a snapshot."""
        self._size = 0
        self._interval = _Interval()
        self._pending: list[_PendingSnapshot] = []
        """The requests that have no answer yet. The first one's snapshot is being taken."""
        self._known = 0
        self._last_failed = False

    @property
    def is_current(self) -> bool:
        return not self._pending

    @property
    def sees_all_changes(self) -> bool:
        """Whether snapshots work, so that the log also has what scripts and sub-agents changed."""
        return self.has_snapshots and not self._last_failed

    @property
    def may_have_changed(self) -> bool:
        """Whether the agent has called a writing tool since a snapshot was last requested."""
        return bool(self._interval.last_call)

    def has_snapshot(self, number: int) -> bool:
        """Whether the snapshot with this number has been taken, or has been given up."""
        return number <= self._known

    def since(self, count: int) -> tuple[Change, ...]:
        return self.log[max(0, count - self.count + len(self.log)) :]

    def count_through(self, seq: int) -> int:
        """The number of changes up to entry `seq`. A late snapshot may have added later ones."""
        later = 0
        while later < len(self.log) and self.log[-1 - later].seq > seq:
            later += 1
        return self.count - later

    def record_call(self, entry: Entry, setting: AgentEnvironment) -> None:
        """Called when a tool call starts, and again with its result."""
        if entry.call is None:
            return
        edits = _edits(entry, setting)
        if not self.has_snapshots:
            self._add([Change(*edit) for edit in edits])
        elif edits or entry.call.may_change_files:
            self._interval.edits += edits
            self._interval.last_call = max(self._interval.last_call, entry.seq)

    def rebuild(self, entries: Sequence[Entry], setting: AgentEnvironment) -> None:
        """Rebuild the log from edit calls, after a change of project or a replaced history."""
        self.log, self._size, self._interval = (), 0, _Interval()
        for asked in self._pending:
            asked.interval.edits.clear()
        self._add([Change(*edit) for entry in entries for edit in _edits(entry, setting)])

    def request_snapshot(self, request: SnapshotRequest, seq: int, now: float) -> None:
        if not self.has_snapshots:
            return
        self.asked += 1
        pending = self._pending
        asked, self._interval = (
            _PendingSnapshot(self.asked, request, self._interval, seq, now),
            _Interval(),
        )
        if len(pending) > 1 and _continues(pending[-1].request, request):
            asked.merge_earlier(pending.pop())
        elif len(pending) > _MAX_WAITING:
            oldest = pending.pop(1)
            pending[1].merge_earlier(oldest)
        pending.append(asked)
        if len(pending) == 1:
            self._take_next()

    def add_snapshot(self, number: int, observation: Observation | None) -> tuple[Change, ...]:
        """Add a snapshot's changes to the log, and return them.

        If the snapshot failed, `observation` is None, and the edit calls are logged in its place.
        """
        if not self._pending or self._pending[0].number != number:
            return ()
        asked = self._pending.pop(0)
        edits, seen = asked.interval.edits, observation or Observation()
        named_at = {diff.path: seq for seq, diff in edits}
        last = asked.interval.last_call or asked.seq
        found: list[FileStep | Loss] = [*seen.steps, *seen.losses]
        shown = tuple(Change(named_at.get(what.path, last), what, last) for what in found)
        unseen = named_at if observation is None else set(observation.unseen)
        kept = [Change(seq, diff) for seq, diff in edits if diff.path in unseen]
        self._add(sorted([*shown, *kept], key=lambda change: change.seq))
        self._known, self._last_failed = number, observation is None
        self._take_next()
        return shown

    def switch(self, *, on: bool) -> None:
        """Turn snapshots on or off, or move to another work tree. Pending requests are given up."""
        intervals = [*(asked.interval for asked in self._pending), self._interval]
        self._add([Change(*edit) for interval in intervals for edit in interval.edits])
        self._pending, self._interval, self._known = [], _Interval(), self.asked
        self.has_snapshots = on

    def _take_next(self) -> None:
        if self._pending:
            asked = self._pending[0]
            edited = tuple({diff.path: None for _, diff in asked.interval.edits if diff.path})
            self._emit(TakeSnapshot(asked.number, replace(asked.request, edited=edited), asked.at))

    def _add(self, changes: Sequence[Change]) -> None:
        if not changes:
            return
        self.log += tuple(changes)
        self.count += len(changes)
        self._size += sum(map(_size, changes))
        dropped = 0
        while self._size > MAX_LOG_SIZE:
            self._size -= _size(self.log[dropped])
            dropped += 1
        self.log = self.log[dropped:]


def _continues(earlier: SnapshotRequest, later: SnapshotRequest) -> bool:
    return earlier.author is earlier.then is later.author and not earlier.opens_prompt


def _size(change: Change) -> int:
    hunks = change.what.hunks if isinstance(change.what, FileDiff) else ()
    return _EDIT_CALL_SIZE + sum(len(hunk.lines) for hunk in hunks) if hunks else 1


def _edits(entry: Entry, setting: AgentEnvironment) -> list[tuple[int, FileDiff]]:
    if not (entry.call and entry.result and entry.result.changed_files):
        return []
    return [
        (
            entry.seq,
            replace(
                diff,
                path=_from_root(diff.path, setting),
                old_path=diff.old_path and _from_root(diff.old_path, setting),
            ),
        )
        for diff in entry.call.diffs
    ]


def _from_root(path: str, setting: AgentEnvironment) -> str:
    """The path relative to the project's root. A path outside the project stays absolute."""
    cwd = setting.recorded_cwd or setting.cwd
    if cwd is None or not path or path.startswith(("~", "$")):
        return path
    root = paths.normal(setting.recorded_cwd or setting.root or cwd).rstrip("/")
    if paths.has_drive(f"{root}/") and path[:3].lower() == f"/{root[0].lower()}/":
        path = f"{root[0]}:{path[2:]}"  # Git Bash writes C:/x as /c/x.
    whole = posixpath.normpath(path if paths.is_absolute(path) else f"{paths.normal(cwd)}/{path}")
    # Programs on Windows disagree on the case of a drive or a folder.
    if paths.has_drive(whole) and whole[: len(root)].lower() == root.lower():
        whole = root + whole[len(root) :]
    return "." if whole == root else whole.removeprefix(f"{root}/")
