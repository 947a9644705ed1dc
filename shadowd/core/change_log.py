"""The log of the agent's changes, and the snapshots that fill it.

An edit call is a claim and a snapshot is a witness. So while snapshots are taken, the edit calls
of a interval wait for its snapshot, and enter the log only where that could not see.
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

# Counted in lines, or in files where snapshots hold the lines.
MAX_LOG_SIZE = 150_000
_EDIT_CALL_SIZE = 150
_MAX_WAITING = 3


@dataclass(slots=True)
class _Interval:
    """What happened between two requests for a snapshot."""

    edits: list[tuple[int, FileDiff]] = field(default_factory=list)
    last_call: int = 0
    """The newest that may have changed a file."""


@dataclass(slots=True)
class _PendingSnapshot:
    number: int
    request: SnapshotRequest
    interval: _Interval
    seq: int
    at: float

    def merge_earlier(self, earlier: "_PendingSnapshot") -> None:
        """Where the authors differ, nothing is blamed on the agent but its edit calls."""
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
        """Of all changes so far, also those that the log has let go."""
        self.asked = 0
        """The number of the newest request for a snapshot."""
        self._size = 0
        self._interval = _Interval()
        self._pending: list[_PendingSnapshot] = []
        """The first is being taken."""
        self._known = 0
        self._last_failed = False

    @property
    def is_current(self) -> bool:
        return not self._pending

    @property
    def sees_all_changes(self) -> bool:
        """Whether the log holds what scripts and sub-agents changed, up to the last snapshot."""
        return self.has_snapshots and not self._last_failed

    @property
    def may_have_changed(self) -> bool:
        """Whether the agent has used a tool that can, since the last request."""
        return bool(self._interval.last_call)

    def has_snapshot(self, number: int) -> bool:
        """Whether that snapshot has come, or never will."""
        return number <= self._known

    def since(self, count: int) -> tuple[Change, ...]:
        return self.log[max(0, count - self.count + len(self.log)) :]

    def count_through(self, seq: int) -> int:
        """A snapshot that fell behind may tell of calls after this entry."""
        later = 0
        while later < len(self.log) and self.log[-1 - later].seq > seq:
            later += 1
        return self.count - later

    def record_call(self, entry: Entry, setting: AgentEnvironment) -> None:
        """Of a call, and of it again with its result."""
        if entry.call is None:
            return
        edits = _edits(entry, setting)
        if not self.has_snapshots:
            self._add([Change(*edit) for edit in edits])
        elif edits or entry.call.may_change_files:
            self._interval.edits += edits
            self._interval.last_call = max(self._interval.last_call, entry.seq)

    def rebuild(self, entries: Sequence[Entry], setting: AgentEnvironment) -> None:
        """Start afresh: in another project, or from a history that no snapshot saw happen."""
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
        """Returns what only the snapshot showed. With None it failed, and the edit calls stand."""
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
        """Also from one work tree to another, so what is still to come is given up."""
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
    """A path outside the project stays absolute."""
    cwd = setting.recorded_cwd or setting.cwd
    if cwd is None or not path or path.startswith(("~", "$")):
        return path
    root = paths.normal(setting.recorded_cwd or setting.root or cwd).rstrip("/")
    if paths.has_drive(f"{root}/") and path[:3].lower() == f"/{root[0].lower()}/":
        path = f"{root[0]}:{path[2:]}"  # As Git Bash spells it.
    whole = posixpath.normpath(path if paths.is_absolute(path) else f"{paths.normal(cwd)}/{path}")
    # Programs on Windows disagree on the case of a drive or a folder.
    if paths.has_drive(whole) and whole[: len(root)].lower() == root.lower():
        whole = root + whole[len(root) :]
    return "." if whole == root else whole.removeprefix(f"{root}/")
