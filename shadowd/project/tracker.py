"""Tracks the files that a session's agent works on: what it changed, and what it threw away.

The tracker follows the agent into the other work trees of its repository, and into the repositories
below the project's root. Each has a `SnapshotSeries`, which decides whose each change is.

The answer to a request holds only the ids of file versions. `Tracker.diff` turns them into text.
"""

import errno
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from shadowd.definitions.repository import is_top, top_of
from shadowd.domain.changes import FileDiff, Omission
from shadowd.domain.snapshots import (
    Author,
    AuthorPeriod,
    FileStep,
    Loss,
    LossKind,
    Observation,
    SnapshotRequest,
)
from shadowd.project import work_trees
from shadowd.project.diffs import file_diffs, net_spans, status_of
from shadowd.project.git import Git, NoRepositoryError, SnapshotError, find_repository, quoted
from shadowd.project.objects import Objects
from shadowd.project.series import SnapshotSeries
from shadowd.project.snapshot import FILE_TIME_LAG_SECONDS
from shadowd.project.snapshot_store import prune

SNAPSHOT_SECONDS = 30
MOST_REPOSITORIES = 16
MOST_WORK_TREES = 4
"""At most this many repositories and work trees are found automatically. Any that the agent's calls
name are tracked as well."""
_DIFF_SECONDS = 30
_CACHED_DIFFS = 4
_MOST_CACHED_LINES = 100_000


@dataclass(slots=True)
class _Followed:
    series: SnapshotSeries
    tree: str = ""
    """The project's root in this work tree. It is empty for the session's own work tree."""
    folder: str = ""
    """For a repository below the project's root, the path to it, with a slash at its end."""
    is_in_use: bool = True
    """False for another work tree in which the agent has not worked during this prompt."""

    def shown(self, path: str) -> str:
        """Converts a path from the work tree's top into the one that the session uses."""
        return self.folder + self.series.repository.from_root(path)


class Tracker:
    """Takes one session's snapshots and makes its diffs. `observe` and `diff` block.

    Paths are relative to `root`. Names that are not UTF-8 are as `os.fsdecode` gives them.
    """

    def __init__(
        self,
        root: Path,
        state_dir: Path,
        session_id: str = "",
        may_follow: Callable[[Path], bool] = lambda _: True,
    ) -> None:
        """`may_follow` says whether the settings of another work tree allow snapshots."""
        self._may_follow = may_follow
        self._root = root
        self._state_dir = state_dir
        self._session_id = session_id
        self._git = Git(SNAPSHOT_SECONDS)
        self._own: _Followed | None = None
        self._followed: dict[Path, _Followed] = {}
        self._objects: list[Objects] = []
        """The object stores of all work trees seen so far. A diff may need one that was removed."""
        self._asked_at: float | None = None
        self._observing = threading.Lock()
        self._diffing = threading.Lock()
        self._diffs: dict[tuple[FileStep, ...], list[FileDiff]] = {}
        self._is_closed = False

    def observe(self, request: SnapshotRequest, at: float) -> Observation:
        """Takes a snapshot and compares it with the last good one. `at` is the request's time."""
        try:
            with self._observing:
                self._git.restart_clock()
                return self._observe(request, at)
        finally:
            self._clean_up_if_closed()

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

    def agents_files(self) -> dict[str, str]:
        """The version of each file whose uncommitted content is wholly the agent's.

        The paths are absolute. This never waits, and may be called from any thread.
        """
        return {
            str(top / path): version
            for top, followed in list(self._followed.items())
            for path, version in followed.series.agents_files.items()
        }

    def close(self, *, may_resume: bool = False) -> None:
        """Stops tracking. With `may_resume`, the last snapshot is kept for a restarted daemon."""
        self._is_closed = True
        self._git.stop()
        for followed in () if may_resume else list(self._followed.values()):
            followed.series.kept.forget()
        self._clean_up_if_closed()

    def _observe(self, request: SnapshotRequest, at: float) -> Observation:
        periods = [replace(it, end=it.end + at) for it in request.skipped]
        periods.append(AuthorPeriod(request.author, request.then, at))
        self._follow(request, periods[0].end if self._asked_at is None else self._asked_at)
        self._asked_at = at
        edited, upcoming = self._place(request.edited), self._place(request.about_to_edit)
        for top, followed in self._followed.items():
            idle = [AuthorPeriod(Author.OTHERS, Author.OTHERS, at)]
            followed.series.timeline.add(periods if followed.is_in_use else idle, edited[top])

        seen: dict[Path, Observation] = {}
        trouble = ""
        had_agent = any(period.author is Author.AGENT for period in periods)
        written = [str(self._absolute(os.path.expandvars(name))) for name in request.edited]
        for top, followed in list(self._followed.items()):
            followed.series.record_unseen_writes(
                it for it in written if top not in Path(it).parents
            )
            if (losses := followed.series.losses_if_deleted()) is not None:
                # If the deleted repository was nested in the project's, the outer one already
                # reports the loss of its `.git`.
                is_nested = self._own and followed.folder
                told = (it for it in losses if had_agent and not (is_nested and it.path == ".git"))
                seen[top] = Observation(losses=tuple(told))
                if followed is self._own:
                    trouble = f"The git repository at {top} was deleted."
                if is_top(top):  # A new repository is in its place, and later changes start there.
                    with suppress(SnapshotError):
                        self._observe_one(followed.series, request, upcoming[top])
                continue
            if not (followed.is_in_use or request.opens_prompt):
                continue
            try:
                seen[top] = self._observe_one(followed.series, request, upcoming[top])
            except SnapshotError as error:
                is_gone = followed is not self._own and not is_top(top)
                if followed is self._own and not (error.lasting and len(self._followed) > 1):
                    raise
                if is_gone or error.lasting:
                    del self._followed[top]
                if not (is_gone or isinstance(error, NoRepositoryError)):
                    trouble = str(error)
            if followed.tree and request.agent_has_stopped:
                followed.is_in_use = followed.series.was_made_by_agent
        with suppress(OSError):
            prune(self._state_dir)
        return replace(self._combine(request, seen, edited), trouble=trouble)

    def _observe_one(
        self, series: SnapshotSeries, request: SnapshotRequest, upcoming: Iterable[str]
    ) -> Observation:
        try:
            return series.observe(request, list(upcoming))
        except (SnapshotError, OSError) as error:
            series.status.discard()  # A git that was killed leaves its lock behind.
            if isinstance(error, SnapshotError):
                raise
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            fix = "Free some space there" if is_full else "Put that right"
            raise SnapshotError(
                f"A snapshot could not be saved in {self._state_dir}: {error}. "
                f"{fix}, or set `snapshots: false`."
            ) from error

    def _follow(self, request: SnapshotRequest, since: float) -> None:
        """Starts to follow the work trees that the agent has worked in, or may soon."""
        root = self._root.resolve()
        if not self._objects and (own_top := top_of(root)):
            if not work_trees.is_too_wide(Path(own_top)):
                self._own = self._add(root, since)
            elif not work_trees.repositories_below(root):
                raise SnapshotError(
                    f"The git repository at {own_top} spans a home folder or a whole disk. "
                    "Give the project a repository of its own with `git init`.",
                    lasting=True,
                )
        if request.opens_prompt or self._asked_at is None:
            for top in work_trees.repositories_below(root)[:MOST_REPOSITORIES]:
                self._follow_top(top, since)
            for top in self._linked_trees([self._own] if self._own else [])[:MOST_WORK_TREES]:
                self._follow_top(top, since)
        for top in self._linked_trees(self._followed.values()) if request.makes_work_tree else ():
            is_new = work_trees.made_at(top) >= since - FILE_TIME_LAG_SECONDS
            if is_new and top not in self._followed and (made := self._follow_top(top, since)):
                made.is_in_use = made.series.was_made_by_agent = True
        for name in (*request.folders, *request.edited, *request.about_to_edit):
            folder = top_of(self._absolute(name))
            if folder and (named := self._follow_top(Path(folder), since)):
                named.is_in_use = True

    def _linked_trees(self, followed: Iterable[_Followed]) -> list[Path]:
        shared = {each.series.repository.common_dir.resolve() for each in followed}
        return [top for folder in shared for top in work_trees.linked_work_trees(folder)]

    def _follow_top(self, top: Path, since: float) -> _Followed | None:
        """Starts tracking the work tree at `top`. Returns None if it is outside the project, or if
        git cannot open it."""
        if top in self._followed:
            return self._followed[top]
        root = self._root.resolve()
        twin = next((it for it in self._followed if work_trees.share_repository(it, top)), None)
        is_own_twin = twin is not None and self._followed[twin] is self._own
        with suppress(SnapshotError, OSError):
            if not ((twin or root in top.parents) and self._may_follow(top)):
                return None
            if root in top.parents and not is_own_twin:
                return self._add(top, since, folder=f"{top.relative_to(root).as_posix()}/")
            if twin:
                there = top / self._followed[twin].series.repository.prefix
                there = there if there.is_dir() else top
                return self._add(there, since, tree=str(there))
        return None

    def _add(self, root: Path, since: float, *, tree: str = "", folder: str = "") -> _Followed:
        repository = find_repository(self._git, root)
        series = SnapshotSeries(self._git, repository, self._state_dir, self._session_id)
        if self._asked_at is not None:
            series.timeline.add(
                [AuthorPeriod(Author.OTHERS, Author.OTHERS, since - FILE_TIME_LAG_SECONDS)]
            )
        self._objects.append(series.objects)
        followed = self._followed[repository.top] = _Followed(series, tree, folder, not tree)
        return followed

    def _absolute(self, name: str) -> Path:
        return Path(os.path.realpath(self._root / os.path.expanduser(name.replace("\0", ""))))

    def _place(self, names: Iterable[str]) -> dict[Path, dict[str, str]]:
        """For each work tree, maps the paths from its top to the names that the calls used."""
        placed: dict[Path, dict[str, str]] = {top: {} for top in self._followed}
        made = [top for top, it in self._followed.items() if it.series.was_made_by_agent]
        for name in names:
            folder, base = os.path.split(name)
            # An edit of a link changes either the link or the file that it points to.
            for file in (self._absolute(folder) / base, self._absolute(name)):
                if top := next((it for it in file.parents if it in placed), None):
                    path = file.relative_to(top).as_posix()
                    # The agent may have moved into a work tree that it created without the host
                    # saying so. A relative path is therefore tried in those work trees too.
                    is_vague = self._followed[top] is self._own and not os.path.isabs(name)
                    for each in (top, *(made if is_vague else ())):
                        placed[each][path] = name
        return placed

    def _combine(
        self,
        request: SnapshotRequest,
        seen: dict[Path, Observation],
        edited: dict[Path, dict[str, str]],
    ) -> Observation:
        """Joins the observations of several work trees, with the paths that the session uses."""
        covered = {name for top in seen for name in edited[top].values()}
        root = self._root.resolve()
        unseen = {it for it in request.edited if root in self._absolute(it).parents} - covered
        steps, aliases = [], []
        by_others: list[str] = []
        losses: list[Loss] = []
        for top, observation in seen.items():
            followed, names = self._followed[top], edited[top]
            place = followed.tree or followed.folder.rstrip("/")
            from_root = followed.series.repository.from_root
            for step in observation.steps:
                tree = step.tree or followed.tree
                steps.append(replace(step, path=followed.shown(step.path), tree=tree))
            # All work trees of a repository notice the same deleted branch, so report it once.
            known = {it.path for it in losses if it.kind is LossKind.COMMITS and followed.tree}
            losses += [
                replace(it, folder=place) for it in observation.losses if it.path not in known
            ]
            unseen.update(names[path] for path in observation.unseen if path in names)
            if followed.tree:
                aliases += [(name, from_root(path)) for path, name in names.items()]
            if followed.is_in_use:
                by_others += map(followed.shown, observation.by_others)
        return Observation(
            steps=tuple(steps),
            losses=tuple(losses),
            unseen=tuple(name for name in request.edited if name in unseen),
            aliases=tuple(aliases),
            by_others=tuple(by_others),
        )

    def _compare(self, steps: Sequence[FileStep]) -> list[FileDiff]:
        if not steps:
            return []
        if not self._objects:
            raise SnapshotError("No snapshot has been taken.")
        first = self._objects[0]
        first.store.prepare()
        objects = Objects(Git(_DIFF_SECONDS), first.repository, first.store)
        folders = {
            quoted(str(folder)): None
            for each in self._objects
            for folder in (each.store.objects, each.repository.common_dir / "objects")
        }
        objects.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = os.pathsep.join(folders)
        # Outside a repository, one repository's attributes must not hide the files of another.
        return file_diffs(
            objects, steps, trust_attributes=self._own is not None, prefix=first.repository.prefix
        )

    def _cached_lines(self) -> int:
        files = (file for diffs in self._diffs.values() for file in diffs)
        return sum(len(hunk.lines) for file in files for hunk in file.hunks)

    def _clean_up_if_closed(self) -> None:
        """Deletes the private git folders once the tracker is closed and no snapshot is running."""
        if self._is_closed and self._observing.acquire(blocking=False):
            for followed in self._followed.values():
                followed.series.status.discard()
            self._observing.release()
