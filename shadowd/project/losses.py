"""Detects uncommitted work that the agent throws away, and saves it for `shadowd restore`.

At each prompt, every uncommitted file is recorded as an `UncommittedWork`. After each of the
agent's turns, `LossDetector.find_losses` narrows these down in three steps.

1. The suspects are the work whose file, staged copy or stash has changed.
2. A suspect was removed if its file was deleted, reverted or overwritten, and not merely edited.
3. Removed work is lost unless it is found in another file, the index, a stash or a new commit.

Lost commits and ignored files are found by `dropped_commits.py` and `ignored_files.py`.
"""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from shadowd.domain.snapshots import Loss, LossKind
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project.copies import is_build_output
from shadowd.project.dropped_commits import CommitWatch, unreachable
from shadowd.project.git import SnapshotError
from shadowd.project.history import GitActivity
from shadowd.project.ignored_files import IgnoredWatch
from shadowd.project.loss_copies import LossCopies, Removal
from shadowd.project.objects import Objects, Version
from shadowd.project.snapshot import Difference, TreeSnapshot, is_withheld, read_before
from shadowd.project.snapshot_store import Occasion
from shadowd.project.status import GitStatus
from shadowd.project.work import UncommittedWork, VersionLines, staged_work_in, work_in

_MOST_COMMITS = 50
_MOST_FILES_SEARCHED = 500
_MOST_BACKUPS = 20


@frozen(kw_only=True)
class Interval:
    """What happened between two snapshots."""

    old: TreeSnapshot
    new: TreeSnapshot
    by_agent: Mapping[str, Difference]
    """The agent's differences, including those that its git commands brought in."""
    activity: GitActivity
    edited: Collection[str]
    """The paths that the agent's edit calls named."""


class LossDetector:
    """Tracks a session's uncommitted work from one prompt to the next."""

    def __init__(self, objects: Objects, status: GitStatus) -> None:
        self._objects = objects
        self._copies = LossCopies(objects, status)
        self._commit_watch = CommitWatch(objects)
        self._ignored_watch = IgnoredWatch(objects.repository.top)
        self._backups: list[str] = []
        """Recent files that the agent wrote and snapshots do not cover. They may hold backups."""
        self._tracked: dict[str, UncommittedWork] = {}
        self._changed: dict[str, tuple[Version, Version]] = {}
        """The version at the prompt and the version now, of each file that the agent changed."""
        self._commits: list[str] = []
        self._merges: set[tuple[str | None, str]] = set()
        """(HEAD, other commit) for each merge or cherry-pick in progress since the prompt."""
        self._earlier_stashes: set[str] = set()
        self._in_head: dict[str, tuple[Version, Version]] = {}
        """For stashes that were just dropped, the changes committed since each was made."""

    def start_prompt(
        self, new: TreeSnapshot, late: Collection[str], earlier: TreeSnapshot | None
    ) -> None:
        """Starts tracking the work that is uncommitted at a new prompt, and saves a copy of it."""
        # The agent had already written to the `late` files when `new` was taken, so their work is
        # taken from the `earlier` snapshot.
        works = [work_in(new, path) for path in new.files if path not in late]
        for path in late:
            if earlier and (work := work_in(earlier, path)):
                work.has_left_file = work_in(new, path) is None
                works.append(work)
        self._tracked = {work.path: work for work in works if work}
        self._changed, self._commits, self._earlier_stashes = {}, [], set(new.stashes)
        self._merges = set()
        self._copies.start_prompt(new.began)
        copied = (work for work in self._tracked.values() if not is_withheld(work.version))
        if files := {work.path: (work.mode, work.version) for work in copied}:
            self._objects.store.save(Occasion.PROMPT, self._objects.repository.prefix, files)

    @property
    def agents_files(self) -> list[str]:
        """The files whose uncommitted work is all the agent's own, from this prompt."""
        return [path for path, work in self._tracked.items() if work.is_agents]

    @property
    def files_with_moved_work(self) -> set[str]:
        return {work.moved_to for work in self._tracked.values() if not work.is_agents}

    def record_foreign_changes(
        self, new: TreeSnapshot, paths: Iterable[str], stashes: Iterable[str] = ()
    ) -> None:
        """Starts tracking files and stashes that others changed, so that their loss is noticed."""
        self._earlier_stashes.update(stashes)
        for path in paths:
            if (earlier := self._tracked.pop(path, None)) and earlier.has_left_file:
                self._earlier_stashes.update(new.stashes)  # The earlier work may be in any of them.
            self._changed.pop(path, None)
            if work := work_in(new, path):
                self._tracked[path] = work

    def record_unseen_writes(self, files: Iterable[str]) -> None:
        """Notes files, by absolute path, that the agent wrote where no snapshot copies them."""
        readable = [file for file in files if not is_credential(Path(file))]
        self._backups = list(dict.fromkeys((*self._backups, *readable[: _MOST_BACKUPS // 2])))
        del self._backups[:-_MOST_BACKUPS]

    def find_losses(self, interval: Interval) -> list[Loss]:
        """The work that the agent lost in this interval. Each loss is reported only once."""
        old, new, changed = interval.old, interval.new, interval.by_agent
        self._commits += interval.activity.commits
        self._merges |= {(old.head, commit) for commit in (*old.merging, old.picking) if commit}
        for path, difference in changed.items():
            first = self._changed.pop(path, (difference.before,))[0]
            self._changed[path] = (first, difference.after)
        newly_ignored = sorted(new.ignored.keys() - old.ignored.keys())
        self.record_unseen_writes(str(self._objects.repository.top / it) for it in newly_ignored)
        suspects = self._suspects(interval)
        theirs = {it.path for it in (*self._tracked.values(), *suspects) if not it.is_agents}
        branches, uncommitted_again = self._commit_watch.lost(old, new, interval.activity, theirs)
        texts = VersionLines(self._objects)
        removed = self._removed_from_file(suspects, texts, interval)
        removed += self._removed_from_index(removed, texts, interval)
        lost = self._not_found_elsewhere(removed, texts, interval) if removed else []
        losses = [
            *self._copies.of_files(lost, texts, Occasion.LOSS),
            *self._copies.of_branches(branches),
            *self._copies.of_ignored(self._lost_ignored(interval)),
        ]
        for each in lost:
            self._forget(each.work)
        self._update_tracked(old, new, changed, uncommitted_again)
        return losses

    def lost_with_repository(self, last: TreeSnapshot) -> list[Loss]:
        """Returns the work lost by deleting the work tree or its `.git` since snapshot `last`."""
        repository = self._objects.repository
        lost = [
            Removal(work, LossKind.DELETED)
            for work in self._tracked.values()
            if not (work.has_left_file or os.path.lexists(repository.top / work.path))
        ]
        ignored = self._ignored_watch.lost(last.ignored, {}, (), last.began)
        if last.head and repository.common_dir == repository.top / ".git":
            ignored[".git"] = LossKind.DELETED
        self._tracked = {}
        return [
            *self._copies.of_files(lost, VersionLines(self._objects), Occasion.REMOVED),
            *self._copies.of_ignored(ignored),
        ]

    def _lost_ignored(self, interval: Interval) -> dict[str, LossKind]:
        old, new = interval.old, interval.new
        lost = self._ignored_watch.lost(old.ignored, new.ignored, interval.by_agent, old.began)
        for stash in new.stashes[:_MOST_COMMITS] if lost else ():
            for path, *_ in self._objects.changes_in(stash) if stash not in old.stashes else ():
                lost.pop(path, None)  # `git stash --all` takes ignored files too.
        return lost

    def _suspects(self, interval: Interval) -> list[UncommittedWork]:
        """The work that the interval's changes may have removed."""
        old, new, changed = interval.old, interval.new, interval.by_agent
        has_changes = bool(changed) or (old.stashes, old.branches) != (new.stashes, new.branches)
        suspects = [
            work
            for work in self._tracked.values()
            if work.path in changed
            or (work.has_left_file and (has_changes or work.path not in self._changed))
            or (_is_only_staged(old, work) and not _is_only_staged(new, work))
        ]
        self._in_head = {}
        for dropped in set(old.stashes) & self._earlier_stashes - set(new.stashes):
            known = {(work.path, work.latest) for work in suspects}
            suspects += [it for it in self._stashed(dropped) if (it.path, it.version) not in known]
            with suppress(SnapshotError):  # Git may have pruned the stash already.
                self._in_head |= self._objects.changes(f"{dropped}^", new.head)
        return [
            work
            for work in suspects
            if not (
                is_withheld(work.version)
                and is_build_output(PurePosixPath(work.path), is_ignored=False)
            )
        ]

    def _update_tracked(
        self,
        old: TreeSnapshot,
        new: TreeSnapshot,
        changed: Collection[str],
        uncommitted_again: Collection[str],
    ) -> None:
        """Stops tracking work that is now committed or ignored, and adds the new work."""
        # Work that a soft reset or a stash brings back does not become the agent's.
        brought_back = set(uncommitted_again)
        if arrived := {new.files[path].version for path in changed if path in new.files}:
            for stash in islice(filter(self._earlier_stashes.__contains__, old.stashes), 5):
                changes = self._objects.changes_in(stash)
                brought_back |= {it[0] for it in changes if it[0] in changed and it[2] in arrived}
        for path in brought_back:
            if work := work_in(new, path):
                self._tracked[path] = work
        for path in self._tracked.keys() - new.files.keys():
            if not self._tracked[path].has_left_file:
                del self._tracked[path]
        for path in changed:
            self._objects.git.check_time()
            known = self._tracked.get(path)
            is_replaceable = not known or (known.is_agents and not known.has_left_file)
            if is_replaceable and (work := work_in(new, path)):
                work.is_agents = True
                self._tracked[path] = work

    def _removed_from_file(
        self, suspects: list[UncommittedWork], texts: VersionLines, interval: Interval
    ) -> list[Removal]:
        """The suspects that are no longer in their files. The others are updated or forgotten."""
        now = {work.path: self._version_now(work, interval.new) for work in suspects}
        texts.add(v for it in suspects for v in (it.version, it.latest, it.committed, now[it.path]))
        removed = []
        for work in suspects:
            self._objects.git.check_time()
            version = now[work.path]
            if texts.is_empty(work):
                self._forget(work)
            elif kind := _how_removed(work, version, texts, interval):
                work.has_left_file = True
                removed.append(Removal(work, kind))
            elif version and interval.new.is_uncommitted(work.path):
                work.latest, work.has_left_file, work.moved_to = version, False, ""
                if (known := self._tracked.get(work.path)) is None or known.is_agents:
                    self._tracked[work.path] = work
            else:
                self._forget(work)
        return removed

    def _removed_from_index(
        self, removed: Sequence[Removal], texts: VersionLines, interval: Interval
    ) -> list[Removal]:
        """Returns the staged versions that differed from the file on disk and are now gone."""
        old, new, found = interval.old, interval.new, []
        known = {(each.work.path, each.work.version) for each in removed}
        for path in filter(old.is_uncommitted, old.files):
            work, now = staged_work_in(old, path), staged_work_in(new, path)
            if not work or (path, work.version) in known or (now and now.version == work.version):
                continue
            work.is_agents = path in self._tracked and self._tracked[path].is_agents
            found.append(Removal(work, LossKind.STAGED))
        texts.add(it for each in found for it in (each.work.version, each.work.committed))
        return [each for each in found if not texts.is_empty(each.work)]

    def _not_found_elsewhere(
        self, removed: list[Removal], texts: VersionLines, interval: Interval
    ) -> list[Removal]:
        """The removed work that is in no other file, staged copy, stash or new commit."""
        new, in_git = interval.new, self._versions_in_git(interval)
        # This maps each version that still exists to the changed file that has it, or else to "".
        copies: dict[Version, str] = {it: "" for entries in in_git.values() for it, _ in entries}
        copies |= {entry.staged[1]: "" for entry in new.files.values() if entry.staged}
        copies |= {entry.version: "" for entry in new.files.values()}
        copies |= {after: path for path, (_, after) in self._changed.items()}
        written = ((path, it) for path, it in reversed(self._changed.items()) if it[1])
        searched = dict(islice(written, _MOST_FILES_SEARCHED))
        places = {
            work.path: [
                self._version_now(work, new),
                *(version for version, _ in in_git.get(work.path, ())),
                *(staged.version for staged in [staged_work_in(new, work.path)] if staged),
            ]
            for work in (each.work for each in removed)
        }
        texts.add(it for versions in (*places.values(), *searched.values()) for it in versions)
        backups = self._read_backups(texts)
        # These are the lines that each file has gained since the prompt.
        gained = {path: texts.lines(b) - texts.lines(a) for path, (a, b) in searched.items()}
        all_gained = frozenset[bytes]().union(*gained.values())
        lost = []
        for each in removed:
            self._objects.git.check_time()
            work = each.work
            elsewhere = all_gained - gained[work.path] if work.path in gained else all_gained
            just_saved = (version for version, is_new in in_git.get(work.path, ()) if is_new)
            if copy := next((it for it in (work.latest, work.version) if it in copies), None):
                work.moved_to = copies[copy]
            elif texts.is_whole_in(places[work.path], work):
                continue
            elif texts.mostly_in(elsewhere, work):
                lines = texts.lines(work.latest)
                work.moved_to = max(gained, key=lambda path: len(gained[path] & lines))
            elif edited := next((it for it in just_saved if texts.edits_work(it, work)), None):
                work.latest = edited
            elif not (work_in(new, work.moved_to) or work.moved_to in in_git):
                is_saved = backups and texts.is_whole_in([*places[work.path], *backups], work)
                lost.append(Removal(work, LossKind.MOVED) if is_saved else each)
        return lost

    def _read_backups(self, texts: VersionLines) -> list[str]:
        found = []
        for name, content in read_before(Path(), self._backups, math.inf).items():
            if content:
                texts.add_content(name, content)
                found.append(name)
        return found

    def _versions_in_git(self, interval: Interval) -> dict[str, list[tuple[str, bool]]]:
        """Each file's versions in stashes and new commits, as (version, made in this interval)."""
        stashes, commits = interval.new.stashes[:_MOST_COMMITS], self._commits[-_MOST_COMMITS:]
        dropped = set(unreachable(self._objects, commits))
        just_made = {*interval.activity.commits, *(set(stashes) - set(interval.old.stashes))}
        in_git = defaultdict(list)
        staged = [f"{stash}^2" for stash in stashes]
        for commit in (*stashes, *staged, *(it for it in commits if it not in dropped)):
            for path, _, after, _ in self._objects.changes_in(commit):
                if after:
                    in_git[path].append((after, commit in just_made))
        # The changes of an aborted merge are not lost, since they are still in its commits.
        for head, commit in self._merges:
            for path, (_, after) in self._objects.changes(head, commit).items():
                if after:
                    in_git[path].append((after, False))
        return in_git

    def _version_now(self, work: UncommittedWork, new: TreeSnapshot) -> Version:
        if entry := new.files.get(work.path):
            return entry.version
        versions = self._in_head.get(work.path) or self._changed.get(work.path)
        return versions[1] if versions else work.committed

    def _forget(self, work: UncommittedWork) -> None:
        if self._tracked.get(work.path) is work:
            del self._tracked[work.path]

    def _stashed(self, stash: str) -> list[UncommittedWork]:
        # A stash's second parent holds what was staged.
        changes = (*self._objects.changes_in(stash), *self._objects.changes_in(f"{stash}^2"))
        works = [
            UncommittedWork.of(path, before, after, mode)
            for path, before, after, mode in dict.fromkeys(changes)
            if after
        ]
        for work in works:
            work.has_left_file = True
        return works


def _how_removed(
    work: UncommittedWork, now: Version, texts: VersionLines, interval: Interval
) -> LossKind | None:
    """Whether the work was deleted, reverted or overwritten. None if it was only edited."""
    if now is None:
        return LossKind.DELETED
    if is_withheld(now):
        return None
    # `git checkout -- FILE` puts the staged version over the file.
    staged = staged_work_in(interval.old, work.path)
    if staged and now == staged.version != work.version and work.path not in interval.edited:
        return LossKind.REVERTED
    has_git_written = interval.old.index_stamp != interval.new.index_stamp
    if work.has_left_file or has_git_written or work.path not in interval.edited:
        if texts.same_content(now, work.committed):
            return LossKind.REVERTED
        # The file may be clean although nothing was committed, as after `git checkout -f`.
        is_clean = not interval.new.is_uncommitted(work.path)
        if is_clean and not interval.activity.commits and not texts.is_whole_in([now], work):
            return LossKind.REVERTED
        if work.has_left_file and work.path not in interval.by_agent:
            return LossKind.REVERTED
        # The file may have been reverted and then edited in one turn. An edit alone can also remove
        # the work's lines, so this needs a sign that git wrote the file.
        git_ran = interval.activity.has_reset or (has_git_written and texts.deletes_lines(work))
        if (work.has_left_file or (git_ran and work.committed)) and texts.undoes_work(now, work):
            return LossKind.REVERTED
    if is_withheld(work.latest):
        return None
    # A binary file changes completely when it is rebuilt, which is not an overwrite.
    is_rebuilt = texts.is_binary(work.latest) and texts.is_binary(now)
    if work.is_agents or is_rebuilt or not texts.overwrites_work(now, work):
        return None
    return LossKind.OVERWRITTEN


def _is_only_staged(snapshot: TreeSnapshot, work: UncommittedWork) -> bool:
    """Whether the work is in git's index, while the file on disk has other content."""
    entry = snapshot.files.get(work.path)
    return bool(entry and entry.staged and entry.staged[1] == work.version != entry.version)
