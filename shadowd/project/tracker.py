"""One session's snapshots: what changed between them, who changed it, and what was lost."""

import errno
import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd.domain.changes import FileDiff, Omission
from shadowd.domain.snapshots import Author, FileStep, Loss, Observation, SnapshotRequest
from shadowd.masking.credential_files import is_credential
from shadowd.project.diffs import file_diffs, net_spans, status_of
from shadowd.project.git import Git, NoRepositoryError, SnapshotError, find_repository
from shadowd.project.history import History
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

__all__ = ["NoRepositoryError", "SnapshotError", "Tracker"]

SNAPSHOT_SECONDS = 30
_DIFF_SECONDS = 30
_UNKNOWN = Difference(None, None, known=False)
_CACHED_DIFFS = 4
_MOST_CACHED_LINES = 100_000


class Tracker:
    """Paths are relative to `root`. Names that are not UTF-8 are as `os.fsdecode` gives them."""

    def __init__(self, root: Path, state_dir: Path) -> None:
        self._root = root
        self._state_dir = state_dir
        self._git = Git(SNAPSHOT_SECONDS)
        self._watch: _SnapshotSeries | None = None
        self._missed: tuple[SnapshotRequest, float] | None = None
        self._observing = threading.Lock()
        self._diffing = threading.Lock()
        self._diffs: dict[tuple[FileStep, ...], list[FileDiff]] = {}
        self._is_closed = False

    def observe(self, request: SnapshotRequest, at: float) -> Observation:
        """Takes a snapshot and compares it with the last good one. It was asked for `at`."""
        if self._missed:
            # Others have had the files since the last good snapshot, until the one that failed.
            missed, missed_at = self._missed
            if request.author is Author.AGENT:
                request, at = replace(request, author=Author.OTHERS, then=Author.AGENT), missed_at
            request = replace(request, opens_prompt=request.opens_prompt or missed.opens_prompt)
        self._missed = (request, at) if request.author is Author.OTHERS else None
        try:
            with self._observing:
                observation = self._observe(request, at)
        finally:
            self._let_go()
        self._missed = None
        return observation

    def diff(self, steps: Sequence[FileStep]) -> list[FileDiff]:
        """The net difference of known steps, oldest first. What cannot be read is an omission."""
        key = tuple(steps)
        # The checks of one turn all ask for the same, and all but the first find it here.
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
        self._let_go()

    def _observe(self, request: SnapshotRequest, at: float) -> Observation:
        self._git.restart_clock()
        try:
            self._watch = self._watch or _SnapshotSeries(self._git, self._root, self._state_dir)
            return self._watch.observe(request, at)
        except (SnapshotError, OSError) as error:
            if self._watch:
                self._watch.status.discard()  # A git that was killed leaves its lock behind.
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
        repository = self._watch.repository if self._watch else find_repository(git, self._root)
        store = SnapshotStore(self._state_dir, repository.top, repository.object_format)
        store.prepare()
        return file_diffs(Objects(git, repository, store), steps)

    def _cached_lines(self) -> int:
        files = (file for diffs in self._diffs.values() for file in diffs)
        return sum(len(hunk.lines) for file in files for hunk in file.hunks)

    def _let_go(self) -> None:
        """Falls to `close`, or to the snapshot that was running then."""
        if self._is_closed and self._watch and self._observing.acquire(blocking=False):
            self._watch.status.discard()
            self._observing.release()


class _SnapshotSeries:
    """What a tracker knows once it has found the repository."""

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
        self._board = SharedEditLog(self._store)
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
        self._board.publish(names.values())
        old, earlier_news = self._previous, self._board.news()
        self._edited_by_others |= earlier_news if old else set()
        new = take_snapshot(self._objects, self.status, old)
        # An edit that is published meanwhile may be in this snapshot or in the next.
        news = self._board.news()
        self._edited_by_others |= news
        if old is None:
            self._refuse_ignored_root()
        try:
            found = differences(self._objects, self.status, old, new) if old else {}
        except SnapshotError:
            # The old commit may be gone for good. If time ran out, it gets one more try.
            if self._failed_against is not old:
                self._failed_against = old
                self._objects.git.check_time()
            self._previous = new
            raise
        activity = self._history.catch_up(old, new, by_agent=request.author is Author.AGENT)
        foreign = self._edited_by_others - self._edited
        late = self._late(request, at, new, found)
        losses: list[Loss] = []
        if old and request.author is Author.AGENT:
            others = found.keys() & (late | foreign)
            mine = {path: it for path, it in found.items() if path not in others}
            steps = self._history.agents_part(old, new, mine)
            # No edit call takes a file back to its commit, so that was not the other session.
            mine |= {it: found[it] for it in others - late if not new.is_uncommitted(it)}
            self._losses.others_changed(new, others - mine.keys())
            losses = self._losses.losses(
                Interval(old=old, new=new, by_agent=mine, activity=activity, edited=self._edited)
            )
        else:
            agents = late - foreign if request.then is Author.AGENT else set()
            steps, others = dict.fromkeys(agents, _UNKNOWN), found.keys() - agents
            if old:
                both = {path: found[path] for path in agents & found.keys()}
                for path in both.keys() - self._history.agents_part(old, new, both).keys():
                    del steps[path]
            self._losses.others_changed(new, others)
        if request.opens_prompt:
            earlier = old if old and old.ended <= at else None
            self._losses.open_prompt(new, late if request.then is Author.AGENT else (), earlier)
        unseen = self._unseen({it for it in names.values() if not _is_known(steps.get(it))}, new)
        self._previous, self._edited, self._edited_by_others = new, set(), news - found.keys()
        with suppress(OSError):
            prune(self._state_dir)
        named = self.repository.from_root
        return Observation(
            steps=tuple(_step(named(path), steps[path]) for path in sorted(steps)),
            losses=tuple(losses),
            unseen=tuple(name for name, path in names.items() if path in unseen),
            by_others=tuple(map(named, sorted(others))),
        )

    def _late(
        self, request: SnapshotRequest, at: float, new: TreeSnapshot, found: Iterable[str]
    ) -> set[str]:
        """The files that were written after they had changed hands."""
        if request.then is request.author:
            return set()
        paths, old = set(found), self._previous
        if request.then is Author.AGENT and (old is None or old.ended > at):
            # The snapshot before was late too, and may have the agent's first edits in it.
            paths.update(filter(new.is_uncommitted, new.files))
        return written_since(self.repository.top, paths, at)

    def _refuse_ignored_root(self) -> None:
        if (prefix := self.repository.prefix) and self.status.ignored({prefix.rstrip("/")}):
            raise NoRepositoryError(
                f"The git repository at {self.repository.top} ignores {prefix}.", lasting=True
            )

    def _unseen(self, paths: set[str], snapshot: TreeSnapshot) -> set[str]:
        unseen = set(filter(snapshot.is_uncommitted, paths))
        uncaptured = {path for path in paths - unseen if not self._is_captured(path)}
        unseen |= uncaptured - self.status.ignored(uncaptured) if uncaptured else set()
        # An edit call must not supply the content that the snapshot withholds.
        return unseen - self.status.filtered(unseen)

    def _is_captured(self, path: str) -> bool:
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
