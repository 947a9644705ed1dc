"""Tracks a session's work tree: which files changed, who changed them, and what was lost.

The core asks for a snapshot after the agent's turns, and at every *handover*: a moment, such as a
new prompt, when the files pass from the person to the agent or back. Each request says who has had
the files since the previous snapshot, and who has them next. It is answered in four steps.

1. Take a snapshot: the HEAD commit, and a copy of each uncommitted file (`snapshot.py`).
2. List the files whose content differs from the previous snapshot.
3. Decide whose change each one is. It belongs to whoever had the files, with three exceptions:
   - Snapshots are taken in the background, so a file may have been written after the handover.
     Such a *late* file belongs to whoever has the files next.
   - A file that only another session's edit calls named is that session's (`SharedEditLog`).
   - What a pull, a checkout or the person's stash brought in is not the agent's (`history.py`).
4. Check whether the agent's changes threw away uncommitted work (`losses.py`).

The answer holds only the ids of file versions. `Tracker.diff` turns them into text when needed.
"""

import errno
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd.domain.changes import FileDiff, Omission
from shadowd.domain.snapshots import Author, FileStep, Loss, Observation, SnapshotRequest
from shadowd.masking.credential_files import is_credential
from shadowd.project.diffs import file_diffs, net_spans, status_of
from shadowd.project.git import Git, NoRepositoryError, SnapshotError, find_repository
from shadowd.project.history import GitActivity, History
from shadowd.project.losses import Interval, LossDetector
from shadowd.project.objects import Objects
from shadowd.project.snapshot import (
    Difference,
    TreeSnapshot,
    differences,
    take_snapshot,
    written_since,
)
from shadowd.project.snapshot_store import MAX_FILE_BYTES, SharedEditLog, SnapshotStore, prune
from shadowd.project.status import GitStatus

SNAPSHOT_SECONDS = 30
_DIFF_SECONDS = 30
_UNKNOWN = Difference(None, None, known=False)
_CACHED_DIFFS = 4
_MOST_CACHED_LINES = 100_000


class Tracker:
    """Takes one session's snapshots and makes its diffs. `observe` and `diff` block.

    Paths are relative to `root`. Names that are not UTF-8 are as `os.fsdecode` gives them.
    """

    def __init__(self, root: Path, state_dir: Path) -> None:
        self._root = root
        self._state_dir = state_dir
        self._git = Git(SNAPSHOT_SECONDS)
        self._series: _SnapshotSeries | None = None
        self._failed_request: tuple[SnapshotRequest, float] | None = None
        self._observing = threading.Lock()
        self._diffing = threading.Lock()
        self._diffs: dict[tuple[FileStep, ...], list[FileDiff]] = {}
        self._is_closed = False

    def observe(self, request: SnapshotRequest, at: float) -> Observation:
        """Takes a snapshot and compares it with the last good one. `at` is the request's time."""
        if self._failed_request:
            # The snapshot of the person's changes failed, so this request stands in for it.
            # Otherwise those changes would be attributed to the agent.
            failed, failed_at = self._failed_request
            if request.author is Author.AGENT:
                request, at = replace(request, author=Author.OTHERS, then=Author.AGENT), failed_at
            request = replace(request, opens_prompt=request.opens_prompt or failed.opens_prompt)
        self._failed_request = (request, at) if request.author is Author.OTHERS else None
        try:
            with self._observing:
                observation = self._observe(request, at)
        finally:
            self._clean_up_if_closed()
        self._failed_request = None
        return observation

    def diff(self, steps: Sequence[FileStep]) -> list[FileDiff]:
        """Combines the steps, oldest first, into diffs. Unreadable files get an `omission`."""
        key = tuple(steps)
        # All the checks of one turn ask for the same diff, so it is cached.
        with self._diffing:
            try:
                diffs = self._diffs.pop(key, None) or self._compare(key)
            except (SnapshotError, OSError):
                return [
                    FileDiff(path=path, status=status_of(spans), omission=Omission.UNKNOWN)
                    for path, spans in net_spans(key).items()
                ]
            self._diffs[key] = diffs
            while len(self._diffs) > _CACHED_DIFFS or self._cached_lines() > _MOST_CACHED_LINES:
                del self._diffs[next(iter(self._diffs))]
            return list(diffs)

    def close(self) -> None:
        self._is_closed = True
        self._git.stop()
        self._clean_up_if_closed()

    def _observe(self, request: SnapshotRequest, at: float) -> Observation:
        self._git.restart_clock()
        try:
            self._series = self._series or _SnapshotSeries(self._git, self._root, self._state_dir)
            return self._series.observe(request, at)
        except (SnapshotError, OSError) as error:
            if self._series:
                self._series.status.discard()  # A git that was killed leaves its lock behind.
            if isinstance(error, SnapshotError):
                raise
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            fix = "Free some space there" if is_full else "Put that right"
            raise SnapshotError(
                f"A snapshot could not be saved in {self._state_dir}: {error}. "
                f"{fix}, or set `snapshots: false`."
            ) from error

    def _compare(self, steps: Sequence[FileStep]) -> list[FileDiff]:
        if not steps:
            return []
        git = Git(_DIFF_SECONDS)
        repository = self._series.repository if self._series else find_repository(git, self._root)
        store = SnapshotStore(self._state_dir, repository.top, repository.object_format)
        store.prepare()
        return file_diffs(Objects(git, repository, store), steps)

    def _cached_lines(self) -> int:
        files = (file for diffs in self._diffs.values() for file in diffs)
        return sum(len(hunk.lines) for file in files for hunk in file.hunks)

    def _clean_up_if_closed(self) -> None:
        """Deletes the private git folder once the tracker is closed and no snapshot is running."""
        if self._is_closed and self._series and self._observing.acquire(blocking=False):
            self._series.status.discard()
            self._observing.release()


class _SnapshotSeries:
    """The previous snapshot of a work tree, and all else that is needed to interpret the next."""

    def __init__(self, git: Git, root: Path, state_dir: Path) -> None:
        self.repository = repository = find_repository(git, root)
        top = repository.top
        if top == top.parent or top == Path(os.path.expanduser("~")).resolve():
            raise SnapshotError(
                f"The git repository at {top} spans a home folder or a whole disk. "
                "Give the project a repository of its own with `git init`.",
                lasting=True,
            )
        self._state_dir = state_dir
        self._store = SnapshotStore(state_dir, top, repository.object_format)
        self._objects = Objects(git, repository, self._store)
        self.status = GitStatus(self._objects, state_dir)
        self._edit_log = SharedEditLog(self._store)
        self._history = History(self._objects)
        self._losses = LossDetector(self._objects)
        self._previous: TreeSnapshot | None = None
        self._failed_against: TreeSnapshot | None = None
        self._edited: set[str] = set()
        self._edited_by_others: set[str] = set()

    def observe(self, request: SnapshotRequest, at: float) -> Observation:
        names = {name: path for name in request.edited if (path := self.repository.from_top(name))}
        self._edited.update(names.values())
        self._store.prepare()
        self._edit_log.publish(names.values())
        old, edited_before = self._previous, self._edit_log.read_new()
        if old:
            self._edited_by_others |= edited_before
        new = take_snapshot(self._objects, self.status, old)
        # An edit that another session made meanwhile may show in this snapshot or in the next.
        edited_meanwhile = self._edit_log.read_new()
        self._edited_by_others |= edited_meanwhile
        if old is None:
            self._refuse_ignored_root()

        found = self._differences(old, new) if old else {}
        activity = self._history.read_reflog(old, new, by_agent=request.author is Author.AGENT)
        late = self._written_after_handover(request, at, new, found)
        late_by_agent = late if request.then is Author.AGENT else set()
        if old and request.author is Author.AGENT:
            steps, others, losses = self._after_agent(old, new, found, late, activity)
        else:
            steps, others = self._after_others(old, new, found, late_by_agent)
            losses = []
        if request.opens_prompt:
            before_prompt = old if old and old.ended <= at else None
            self._losses.start_prompt(new, late_by_agent, before_prompt)

        unseen = self._unseen({it for it in names.values() if not _is_known(steps.get(it))}, new)
        self._previous, self._edited = new, set()
        self._edited_by_others = edited_meanwhile - found.keys()
        with suppress(OSError):
            prune(self._state_dir)
        from_root = self.repository.from_root
        return Observation(
            steps=tuple(_step(from_root(path), steps[path]) for path in sorted(steps)),
            losses=tuple(losses),
            unseen=tuple(name for name, path in names.items() if path in unseen),
            by_others=tuple(map(from_root, sorted(others))),
        )

    def _differences(self, old: TreeSnapshot, new: TreeSnapshot) -> dict[str, Difference]:
        try:
            return differences(self._objects, self.status, old, new)
        except SnapshotError:
            # The old commit may no longer exist, so later comparisons start from `new`. After a
            # first time-out, `check_time` raises before that, and `old` is tried once more.
            if self._failed_against is not old:
                self._failed_against = old
                self._objects.git.check_time()
            self._previous = new
            raise

    def _after_agent(
        self,
        old: TreeSnapshot,
        new: TreeSnapshot,
        found: Mapping[str, Difference],
        late: set[str],
        activity: GitActivity,
    ) -> tuple[dict[str, Difference], set[str], list[Loss]]:
        """Returns the agent's changes, the files that others changed, and the lost work."""
        others = found.keys() & (late | (self._edited_by_others - self._edited))
        by_agent = {path: it for path, it in found.items() if path not in others}
        steps = self._history.agent_changes(old, new, by_agent)
        # Another session's edit call would not restore a file to its committed content, so a file
        # that is clean again is still checked for work that this agent threw away.
        by_agent |= {path: found[path] for path in others - late if not new.is_uncommitted(path)}
        self._losses.record_foreign_changes(new, others - by_agent.keys())
        interval = Interval(
            old=old, new=new, by_agent=by_agent, activity=activity, edited=self._edited
        )
        return steps, others, self._losses.find_losses(interval)

    def _after_others(
        self,
        old: TreeSnapshot | None,
        new: TreeSnapshot,
        found: Mapping[str, Difference],
        late: set[str],
    ) -> tuple[dict[str, Difference], set[str]]:
        """Returns the agent's changes, and the files that others changed."""
        # Only the `late` files can be the agent's. No snapshot shows them as they were at the
        # handover, so their changes are reported without content.
        by_agent = late - (self._edited_by_others - self._edited)
        steps, others = dict.fromkeys(by_agent, _UNKNOWN), found.keys() - by_agent
        if old:
            compared = {path: found[path] for path in by_agent & found.keys()}
            for path in compared.keys() - self._history.agent_changes(old, new, compared).keys():
                del steps[path]
        self._losses.record_foreign_changes(new, others)
        return steps, others

    def _written_after_handover(
        self, request: SnapshotRequest, at: float, new: TreeSnapshot, found: Iterable[str]
    ) -> set[str]:
        """The late files: those written after the time `at`, if the request is a handover."""
        if request.then is request.author:
            return set()
        paths, old = set(found), self._previous
        if request.then is Author.AGENT and (old is None or old.ended > at):
            # The previous snapshot also ended after the handover, so the agent's first edits may
            # be in both snapshots and not among the differences.
            paths.update(filter(new.is_uncommitted, new.files))
        return written_since(self.repository.top, paths, at)

    def _refuse_ignored_root(self) -> None:
        if (prefix := self.repository.prefix) and self.status.ignored({prefix.rstrip("/")}):
            raise NoRepositoryError(
                f"The git repository at {self.repository.top} ignores {prefix}.", lasting=True
            )

    def _unseen(self, paths: set[str], snapshot: TreeSnapshot) -> set[str]:
        """The edited paths whose change no snapshot shows. Their diff comes from edit calls."""
        unseen = set(filter(snapshot.is_uncommitted, paths))
        uncaptured = {path for path in paths - unseen if not self._is_captured(path)}
        unseen |= uncaptured - self.status.ignored(uncaptured) if uncaptured else set()
        # Filtered files are left out, so that an edit call does not reveal their content.
        return unseen - self.status.filtered(unseen)

    def _is_captured(self, path: str) -> bool:
        """False for what snapshots skip: credentials, nested repositories and huge files."""
        top, name = self.repository.top, PurePosixPath(path)
        if is_credential(name) or any((top / it / ".git").exists() for it in name.parents[:-1]):
            return False
        try:
            return (top / path).lstat().st_size <= MAX_FILE_BYTES
        except OSError:
            return True


def _is_known(difference: Difference | None) -> bool:
    return difference is not None and difference.known


def _step(path: str, difference: Difference) -> FileStep:
    if difference.known:
        return FileStep(path, difference.before, difference.after)
    return FileStep(path, None, None, known=False)
