"""The log of the agent's changes, and the snapshots that fill it.

An edit call says what the agent meant to change, and a snapshot shows what really changed. So edit
calls wait for the next snapshot, and enter the log only for files that it could not see.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from shadowd.core.effects import Effect, TakeSnapshot
from shadowd.core.running_calls import RunningCalls, from_root
from shadowd.domain.calls import ToolKind
from shadowd.domain.change_log import Change
from shadowd.domain.changes import FileDiff
from shadowd.domain.entries import Entry
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.snapshots import (
    Author,
    AuthorPeriod,
    FileStep,
    Loss,
    Observation,
    SnapshotRequest,
)

# The log's size limit. An edit call counts its lines, and a change from a snapshot counts as one.
MAX_LOG_SIZE = 150_000
_EDIT_CALL_SIZE = 150
_MAX_SKIPPED = 200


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

    @property
    def has_agents_time(self) -> bool:
        authors = (self.request.author, *(period.author for period in self.request.skipped))
        return Author.AGENT in authors

    def merge_earlier(self, earlier: "_PendingSnapshot") -> None:
        """Merge an earlier request into this one, when snapshots fall behind."""
        first, second = earlier.request, self.request
        periods = (*first.skipped, AuthorPeriod(first.author, first.then, 0))[-_MAX_SKIPPED:]
        self.request = replace(
            second,
            opens_prompt=first.opens_prompt or second.opens_prompt,
            edited=tuple(dict.fromkeys((*first.edited, *second.edited))),
            folders=tuple(dict.fromkeys((*first.folders, *second.folders))),
            makes_work_tree=first.makes_work_tree or second.makes_work_tree,
            skipped=tuple(replace(it, end=it.end + earlier.at - self.at) for it in periods),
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
        self.missed_seq = 0
        """The entry number of the newest call whose changes a failed snapshot may have missed."""
        self.calls = RunningCalls()
        self.read_until: float | None = None
        """The time at which a read-only turn ended. It is set while that turn's snapshot waits."""
        self.timer: float | None = None
        """The time at which `authorship.on_timer` must next be called."""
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
    def has_waiting_edits(self) -> bool:
        return bool(self._interval.edits)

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
        edits = _edits(entry, setting, self.calls.cwd_of(entry.call.id))
        if not self.has_snapshots:
            self._add([Change(*edit) for edit in edits])
            if self._last_failed and entry.call.may_write and entry.call.kind is not ToolKind.EDIT:
                self.missed_seq = entry.seq
            return
        self.calls.report(entry.call, entry.result, setting)
        if entry.call.may_write:
            self._interval.edits += edits
            self._interval.last_call = max(self._interval.last_call, entry.seq)

    def rebuild(self, entries: Sequence[Entry], setting: AgentEnvironment) -> None:
        """Rebuild the log from edit calls, after a change of project or a replaced history."""
        self.log, self._size, self._interval = (), 0, _Interval()
        for asked in self._pending:
            asked.interval.edits.clear()
        self._add([Change(*edit) for entry in entries for edit in _edits(entry, setting)])

    def inherit(self, changes: Sequence[FileStep | FileDiff], seq: int) -> None:
        self._add([Change(seq, what) for what in changes])

    def request_snapshot(self, request: SnapshotRequest, seq: int, now: float) -> None:
        if not self.has_snapshots:
            return
        self.asked += 1
        pending = self._pending
        asked, self._interval = (
            _PendingSnapshot(self.asked, request, self._interval, seq, now),
            _Interval(),
        )
        if len(pending) > 1:
            asked.merge_earlier(pending.pop())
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
        aliases = dict(seen.aliases)
        named_at = {aliases.get(diff.path, diff.path): seq for seq, diff in edits}
        last = asked.interval.last_call or asked.seq
        found: list[FileStep | Loss] = [*seen.steps, *seen.losses]
        shown = tuple(Change(named_at.get(what.path, last), what, last) for what in found)
        unseen = set(seen.unseen)
        kept = [
            Change(seq, replace(diff, path=aliases.get(diff.path, diff.path)))
            for seq, diff in edits
            if observation is None or diff.path in unseen
        ]
        self._add(sorted([*shown, *kept], key=lambda change: change.seq))
        self._known, self._last_failed = number, observation is None or bool(seen.trouble)
        if not self._last_failed:
            self.missed_seq = 0
        elif asked.has_agents_time:
            self.missed_seq = last
        self._take_next()
        return shown

    def switch(self, *, on: bool) -> None:
        """Turn snapshots on or off, or move to another work tree. Pending requests are given up."""
        self._last_failed = bool(self._pending) and not on
        if self._last_failed and any(asked.has_agents_time for asked in self._pending):
            self.missed_seq = self._pending[-1].seq
        self.calls = RunningCalls()
        self.read_until = self.timer = None
        intervals = [*(asked.interval for asked in self._pending), self._interval]
        self._add([Change(*edit) for interval in intervals for edit in interval.edits])
        self._pending, self._interval, self._known = [], _Interval(), self.asked
        self.has_snapshots = on

    def _take_next(self) -> None:
        if self._pending:
            asked = self._pending[0]
            named = (diff.path for _, diff in asked.interval.edits if diff.path)
            edited = tuple(dict.fromkeys((*asked.request.edited, *named)))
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


def _size(change: Change) -> int:
    hunks = change.what.hunks if isinstance(change.what, FileDiff) else ()
    return _EDIT_CALL_SIZE + sum(len(hunk.lines) for hunk in hunks) if hunks else 1


def _edits(
    entry: Entry, setting: AgentEnvironment, cwd: str | None = None
) -> list[tuple[int, FileDiff]]:
    if not (entry.call and entry.result and entry.result.changed_files):
        return []
    return [
        (
            entry.seq,
            replace(
                diff,
                path=from_root(diff.path, setting, cwd),
                old_path=diff.old_path and from_root(diff.old_path, setting, cwd),
            ),
        )
        for diff in entry.call.diffs
    ]
