"""Takes the snapshots of one work tree, and says whose each change is and what was lost.

1. Take a snapshot: the HEAD commit, and a copy of each uncommitted file (`snapshot.py`).
2. List the files whose content differs from the previous snapshot.
3. Decide whose change each one is (`attribution.py`). It is the agent's if an edit call named the
   file, or if it was last written while something else of the agent's ran. There are exceptions:
   - Snapshots are taken in the background, so a file may have been written after the request. Such
     a *late* change is put off until the next snapshot, when it is known who had the files then.
   - A change that another session has already claimed is that session's (`sessions.py`).
   - What a pull, a checkout or the person's stash brought in is not the agent's (`history.py`).
4. Check whether the agent's changes threw away uncommitted work (`losses.py`).
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd.definitions.repository import is_top
from shadowd.domain.snapshots import (
    ON_ANOTHER_BRANCH,
    Author,
    FileStep,
    Loss,
    Observation,
    SnapshotRequest,
)
from shadowd.masking.credential_files import is_credential
from shadowd.project.attribution import Attribution, AuthorTimeline
from shadowd.project.git import (
    Git,
    NoRepositoryError,
    Repository,
    SnapshotError,
    marks_of,
    read_if_there,
)
from shadowd.project.history import GitActivity, History
from shadowd.project.losses import Interval, LossDetector
from shadowd.project.objects import Objects
from shadowd.project.sessions import KeptSnapshot, SharedChange, SharedChangeLog
from shadowd.project.snapshot import (
    Difference,
    SnapshotFile,
    TreeSnapshot,
    differences,
    read_before,
    take_snapshot,
    with_contents,
    written_at,
)
from shadowd.project.snapshot_store import MAX_FILE_BYTES, SnapshotStore
from shadowd.project.status import GitStatus
from shadowd.project.work_trees import made_at

_UNKNOWN = Difference(None, None, known=False)
_Differences = dict[str, Difference]


class SnapshotSeries:
    """The snapshots of one work tree. Paths are relative to the work tree's top, except that the
    paths of losses are relative to the project's root."""

    def __init__(self, git: Git, repository: Repository, state_dir: Path, session_id: str) -> None:
        self.repository = repository
        store = SnapshotStore(state_dir, repository.top, repository.object_format)
        self.objects = Objects(git, repository, store)
        self.status = GitStatus(self.objects, state_dir)
        self.history = History(self.objects)
        self.kept = KeptSnapshot(store, session_id)
        self.was_made_by_agent = False
        """Whether the agent created this work tree. If so, all changes in it are the agent's."""
        self.timeline = AuthorTimeline()
        self.agents_files: Mapping[str, str] = {}
        """The version of each file whose uncommitted content is wholly the agent's."""
        self._shared = SharedChangeLog(store)
        self._losses = LossDetector(self.objects, self.status)
        self._marks = set(marks_of(repository.top))
        self._previous: TreeSnapshot | None = None
        self._failed_against: TreeSnapshot | None = None
        self._opens_prompt = False
        self._is_in_prompt = False
        self._late: _Differences = {}
        self._late_steps: _Differences = {}
        """The same changes as `_late`, without what other people's commits brought in."""
        self._held_losses: list[Loss] = []

    def observe(self, request: SnapshotRequest, upcoming: Collection[str]) -> Observation:
        """Takes a snapshot, and returns what has changed since the last one.

        Add the request to `timeline` first. `upcoming` lists the files about to be edited.
        """
        self._opens_prompt |= request.opens_prompt
        timeline, last = self.timeline, self.timeline.periods[-1]
        # Files about to be edited are read first, because the edit may start before git has listed
        # the changes.
        early = read_before(self.repository.top, upcoming, last.end)
        self.objects.store.prepare()
        self._shared.publish({*timeline.edited, *upcoming})
        new = take_snapshot(self.objects, self.status, self._previous)
        new = with_contents(self.objects, new, early)
        shared = self._shared.read_new()
        old = self._with_shared_changes(self._previous, new, shared) or self._start(new)

        uncommitted = dict.fromkeys(filter(new.is_uncommitted, new.files), _UNKNOWN)
        found = self._differences(old, new) if old else uncommitted
        changes = _joined(self._late, found)
        whose = self._attribute(changes, new, shared, early.keys())
        is_starting = last.then is Author.AGENT and self.history.has_moved_since(last.end)
        activity = self.history.read_reflog(
            old,
            new,
            by_agent=timeline.has_agents_time or is_starting or bool(whose.late),
            made_elsewhere=request.makes_work_tree,
        )
        steps, own = self._agents_steps(old, new, found, whose, activity)
        by_agent = {path: it for path, it in changes.items() if path in whose.by_agent}
        losses = self._find_losses(old, new, by_agent, whose, activity)
        unseen = self._unseen(timeline.edited - {it.path for it in steps if it.known}, old, new)

        claims = (
            SharedChange(path, new.head, it.before, new.files.get(path) or _clean(it))
            for path, it in by_agent.items()
            if it is not _UNKNOWN
        )
        self._shared.publish(upcoming, list(claims))
        self._keep_for_restart(request, new)
        self._update_agents_files(
            old, new, {k: it for k, it in by_agent.items() if own.get(k) == it}
        )
        if self._previous:
            losses, self._held_losses = [*self._held_losses, *losses], []
        self._previous, self.timeline, self._opens_prompt = new, AuthorTimeline(), False
        self._late = {path: changes[path] for path in whose.late}
        self._late_steps = {path: own[path] for path in whose.late & own.keys()}
        others = whose.by_others | {change.path for change in shared} - whose.by_agent
        return Observation(
            steps=tuple(steps),
            losses=tuple(losses),
            unseen=tuple(unseen),
            by_others=tuple(sorted(others)) if old else (),
        )

    def record_unseen_writes(self, files: Iterable[str]) -> None:
        self._losses.record_unseen_writes(files)

    def losses_if_deleted(self) -> list[Loss] | None:
        """If the repository was deleted, returns the losses and resets the series. Otherwise
        None."""
        top, last = self.repository.top, self._previous
        marks, earlier_marks = set(marks_of(top)), self._marks
        self._marks = marks
        if last is None or not marks.isdisjoint(earlier_marks):
            return None
        if is_top(top) and (not last.head or self.objects.sizes([last.head])):
            return None
        self._previous, self._opens_prompt = None, True
        self.kept.forget()
        self.objects.store.prepare()
        # `git worktree move` writes the new place here.
        place = os.fsdecode(read_if_there(self.repository.git_dir / "gitdir")).strip()
        has_moved = place and (self.repository.git_dir / place).exists()
        return [] if has_moved else self._losses.lost_with_repository(last)

    def _start(self, new: TreeSnapshot) -> TreeSnapshot | None:
        """Prepares for the first snapshot. Returns what the work tree held before, if known."""
        if (prefix := self.repository.prefix) and self.status.ignored({prefix.rstrip("/")}):
            raise NoRepositoryError(
                f"The git repository at {self.repository.top} ignores {prefix}.", lasting=True
            )
        if self.was_made_by_agent:
            head = self.history.first_head(new)
            began = made_at(self.repository.top)
            return replace(new, began=began, head=head, files={}, merging=(), picking=None)
        if kept := self.kept.load(new):
            # An earlier daemon died during a prompt, and the agent may have kept working. Any
            # losses are held until the next snapshot, by which time the host has resent the
            # conversation.
            old, agents_files = kept
            self.kept.forget()
            self._losses.start_prompt(old, agents_files, None)
            activity = self.history.guess_activity(old, new)
            found = differences(self.objects, self.status, old, new)
            interval = Interval(old=old, new=new, by_agent=found, activity=activity, edited=())
            self._held_losses, self._is_in_prompt = self._losses.find_losses(interval), True
        return None

    def _with_shared_changes(
        self, old: TreeSnapshot | None, new: TreeSnapshot, shared: Sequence[SharedChange]
    ) -> TreeSnapshot | None:
        """Applies other sessions' changes to the previous snapshot, so this one is not blamed."""
        if old is None or not shared:
            return old
        files, added = dict(old.files), set()
        for change in shared:
            path, after = change.path, change.after
            was = files[path].version if path in files else after.committed
            is_ours = (
                path in self.timeline.edited
                and (new.files.get(path) or after).version == after.version
            )
            if change.head == old.head and change.before == was and not is_ours:
                files[path] = after
                added.add(path)
        old = replace(old, files=files)
        self._losses.record_foreign_changes(old, added)
        return old

    def _differences(self, old: TreeSnapshot, new: TreeSnapshot) -> _Differences:
        try:
            return differences(self.objects, self.status, old, new)
        except SnapshotError:
            # The old commit may no longer exist, so later comparisons start from `new`. A first
            # time-out is an exception: `check_time` raises, so that `old` is tried once more.
            if self._failed_against is not self._previous:
                self._failed_against = self._previous
                self.objects.git.check_time()
            self._previous = new
            raise

    def _attribute(
        self,
        changes: _Differences,
        new: TreeSnapshot,
        shared: Iterable[SharedChange],
        read_early: Collection[str],
    ) -> Attribution:
        claimed = {(change.path, change.after.version) for change in shared}
        # A file that matches its commit was probably reverted, not edited by another session. So
        # only uncommitted files are credited to that session's edit call.
        being_edited = set(filter(new.is_uncommitted, self._shared.being_edited))
        whose = Attribution()
        for path, change in changes.items():
            self.objects.git.check_time()
            self.timeline.attribute(
                whose,
                path,
                None if path in read_early else written_at(self.repository.top, path),
                is_deleted=change.after is None and change is not _UNKNOWN,
                is_claimed=(path, change.after) in claimed or path in being_edited,
            )
        return whose

    def _agents_steps(
        self,
        old: TreeSnapshot | None,
        new: TreeSnapshot,
        found: _Differences,
        whose: Attribution,
        activity: GitActivity,
    ) -> tuple[list[FileStep], _Differences]:
        """Returns the agent's steps, and the differences that are or may be the agent's."""
        steps: list[FileStep] = []
        for tip in activity.left_behind if old else ():
            old = self._add_branch_steps(steps, old or new, new, tip, whose.by_others)
            found = self._differences(old, new)
        own = {path: it for path, it in found.items() if path not in whose.by_others}
        own = _joined(self._late_steps, self.history.agent_changes(old, new, own) if old else own)
        own |= {path: replace(own[path], known=False) for path in whose.mixed & own.keys()}
        ready = sorted(own.keys() - whose.by_others - whose.late)
        return [*steps, *(_step(path, own[path]) for path in ready)], own

    def _add_branch_steps(
        self,
        steps: list[FileStep],
        old: TreeSnapshot,
        new: TreeSnapshot,
        tip: str,
        others: set[str],
    ) -> TreeSnapshot:
        """Adds the agent's changes on a branch that it has left. Returns the state that it left."""
        apart = self.objects.changes(tip, new.head)
        files = {path: entry for path, entry in new.files.items() if path not in apart}
        there = replace(new, head=tip, files=files, merging=(), picking=None)
        found = differences(self.objects, self.status, old, there, is_on_disk=False)
        found = {path: it for path, it in found.items() if path not in others}
        own = self.history.agent_changes(old, there, found)
        steps += [_step(path, own[path]) for path in sorted(own)]
        # The steps below hold no change. They only say that the work is on another branch.
        for path in sorted(self.history.leave(tip, new.head) & apart.keys()):
            steps.append(FileStep(path, apart[path][0], apart[path][0], tree=ON_ANOTHER_BRANCH))
        return there

    def _find_losses(
        self,
        old: TreeSnapshot | None,
        new: TreeSnapshot,
        by_agent: _Differences,
        whose: Attribution,
        activity: GitActivity,
    ) -> list[Loss]:
        """Records other people's changes, and then looks for work that the agent threw away."""
        start, edited = old or new, self.timeline.edited
        if self.timeline.has_agents_time and old:
            self._losses.record_foreign_changes(new, whose.by_others)
        else:
            # The agent ran no commands, so any git activity, such as staging or stashing, was
            # someone else's.
            paths = (*start.files, *new.files)
            touched = {path for path in paths if _state(start, path) != _state(new, path)}
            foreign = (whose.by_others | touched) - whose.late - whose.by_agent
            stashes = set(new.stashes) - set(old.stashes if old else ())
            self._losses.record_foreign_changes(new, foreign, stashes)
            ignored = {path: it for path, it in new.ignored.items() if path not in edited}
            ignored |= {path: it for path, it in start.ignored.items() if path in edited}
            start, activity = replace(new, began=start.began, ignored=ignored), GitActivity()
        losses = []
        if by_agent or edited or self.timeline.has_agents_time:
            losses = self._losses.find_losses(
                Interval(old=start, new=new, by_agent=by_agent, activity=activity, edited=edited)
            )
        if self._opens_prompt:
            self._losses.start_prompt(new, whose.late, old)
        return losses

    def _update_agents_files(
        self, old: TreeSnapshot | None, new: TreeSnapshot, changes: _Differences
    ) -> None:
        files = dict(self.agents_files)
        earlier = old.files if old else {}
        # The agent may have moved or copied someone's work into a new file.
        theirs = {it.version for path, it in earlier.items() if files.get(path) != it.version}
        for path, change in changes.items():
            was_own = path not in earlier or files.get(path) == change.before
            if change.known and change.after and was_own and change.after not in theirs:
                files[path] = change.after
        moved_to = self._losses.files_with_moved_work
        self.agents_files = {
            path: version
            for path, version in files.items()
            if path in new.files and new.files[path].version == version and path not in moved_to
        }

    def _keep_for_restart(self, request: SnapshotRequest, new: TreeSnapshot) -> None:
        is_at_work = self._opens_prompt or Author.AGENT in (request.author, request.then)
        self._is_in_prompt = (self._is_in_prompt or is_at_work) and not request.agent_has_stopped
        if self._is_in_prompt:
            self.kept.keep(new, self._losses.agents_files)
        else:
            self.kept.forget()

    def _unseen(self, paths: set[str], old: TreeSnapshot | None, new: TreeSnapshot) -> set[str]:
        """The edited paths whose change no snapshot shows. Their diff comes from edit calls."""
        unseen = set(filter(new.is_uncommitted, paths))
        uncaptured = {it for it in paths - unseen if not (old and self._is_captured(it))}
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


def _joined(earlier: Mapping[str, Difference], later: Mapping[str, Difference]) -> _Differences:
    joined = {**earlier, **later}
    for path in earlier.keys() & later.keys():
        first, second = earlier[path], later[path]
        joined[path] = Difference(first.before, second.after, first.known and second.known)
    return joined


def _state(snapshot: TreeSnapshot, path: str) -> tuple[object, ...] | None:
    entry = snapshot.files.get(path)
    return (entry.version, entry.committed, entry.staged) if entry else None


def _clean(difference: Difference) -> SnapshotFile:
    return SnapshotFile(version=difference.after, committed=difference.after)


def _step(path: str, difference: Difference) -> FileStep:
    if difference.known:
        return FileStep(path, difference.before, difference.after)
    return FileStep(path, None, None, known=False)
