"""Detects uncommitted work that the agent throws away, and saves it for `shadowd restore`.

At each prompt, every uncommitted file is recorded as an `UncommittedWork`. After each of the
agent's turns, `LossDetector.find_losses` narrows these down in three steps.

1. The suspects are the work whose file, staged copy or stash has changed.
2. A suspect was removed if its file was deleted, reverted or overwritten, and not merely edited.
3. Removed work is lost unless it is found in another file, the index, a stash or a new commit.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice, zip_longest
from pathlib import PurePosixPath

from shadowd.domain.snapshots import Loss, LossKind
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project.history import GitActivity
from shadowd.project.objects import Objects, Version
from shadowd.project.snapshot import Difference, TreeSnapshot, is_withheld
from shadowd.project.snapshot_store import Occasion
from shadowd.project.work import UncommittedWork, VersionLines, work_in

_MOST_COMMITS = 50
_MOST_FILES_SEARCHED = 500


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


@frozen
class _Removal:
    """Work that is no longer in its file, and how it was removed."""

    work: UncommittedWork
    kind: LossKind


class LossDetector:
    """Tracks a session's uncommitted work from one prompt to the next."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._tracked: dict[str, UncommittedWork] = {}
        self._changed: dict[str, tuple[Version, Version]] = {}
        """The version at the prompt and the version now, of each file that the agent changed."""
        self._commits: list[str] = []
        self._merges: set[tuple[str | None, str]] = set()
        """(HEAD, other commit) for each merge or cherry-pick in progress since the prompt."""
        self._earlier_stashes: set[str] = set()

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
        if files := {it.path: (it.mode, it.version) for it in self._tracked.values()}:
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
        """Protects the files and stashes that someone other than the agent has changed or made."""
        self._earlier_stashes.update(stashes)
        for path in paths:
            self._tracked.pop(path, None)
            if work := work_in(new, path):
                self._tracked[path] = work

    def find_losses(self, interval: Interval) -> list[Loss]:
        """The work that the agent lost in this interval. Each loss is reported only once."""
        old, new, changed = interval.old, interval.new, interval.by_agent
        self._commits += interval.activity.commits
        self._merges |= {(old.head, commit) for commit in (*old.merging, old.picking) if commit}
        for path, difference in changed.items():
            first = self._changed.pop(path, (difference.before,))[0]
            self._changed[path] = (first, difference.after)
        suspects = self._suspects(interval)
        texts = VersionLines(self._objects)
        removed = self._removed_from_file(suspects, texts, interval)
        lost = self._not_found_elsewhere(removed, texts, new) if removed else []
        losses = self._save(lost, texts)
        for each in lost:
            self._forget(each.work)
        self._update_tracked(new, changed)
        return losses

    def _suspects(self, interval: Interval) -> list[UncommittedWork]:
        """The work that the interval's changes may have removed."""
        old, new, changed = interval.old, interval.new, interval.by_agent
        has_changes = bool(changed) or old.stashes != new.stashes
        suspects = [
            work
            for work in self._tracked.values()
            if work.path in changed
            or (work.has_left_file and (has_changes or work.path not in self._changed))
            or (_is_only_staged(old, work) and not _is_only_staged(new, work))
        ]
        for dropped in set(old.stashes) & self._earlier_stashes - set(new.stashes):
            suspects += self._stashed(dropped)
        return suspects

    def _update_tracked(self, new: TreeSnapshot, changed: Iterable[str]) -> None:
        """Stops tracking work that is now committed or ignored, and adds the agent's new work."""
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
    ) -> list[_Removal]:
        """The suspects that are no longer in their files. The others are updated or forgotten."""
        now = {work.path: self._version_now(work, interval.new) for work in suspects}
        texts.add(v for it in suspects for v in (it.version, it.latest, it.committed, now[it.path]))
        removed = []
        for work in suspects:
            self._objects.git.check_time()
            version = now[work.path]
            if is_withheld(version) or texts.is_empty(work):
                self._forget(work)
            elif kind := _how_removed(work, version, texts, interval):
                work.has_left_file = True
                removed.append(_Removal(work, kind))
            elif version and interval.new.is_uncommitted(work.path):
                work.latest, work.has_left_file, work.moved_to = version, False, ""
                self._tracked.setdefault(work.path, work)
            else:
                self._forget(work)
        return removed

    def _not_found_elsewhere(
        self, removed: list[_Removal], texts: VersionLines, new: TreeSnapshot
    ) -> list[_Removal]:
        """The removed work that is in no other file, staged copy, stash or new commit."""
        in_git = self._versions_in_git(new)
        # This maps each version that still exists to the changed file that has it, or else to "".
        copies: dict[Version, str] = {it: "" for entries in in_git.values() for it, _ in entries}
        copies |= {entry.staged[1]: "" for entry in new.files.values() if entry.staged}
        copies |= {entry.version: "" for entry in new.files.values()}
        copies |= {after: path for path, (_, after) in self._changed.items()}
        written = ((path, it) for path, it in reversed(self._changed.items()) if it[1])
        searched = dict(islice(written, _MOST_FILES_SEARCHED))
        texts.add(version for it in removed for version, _ in in_git.get(it.work.path, ()))
        texts.add(version for versions in searched.values() for version in versions)
        # These are the lines that each file has gained since the prompt.
        gained = {path: texts.lines(b) - texts.lines(a) for path, (a, b) in searched.items()}
        all_gained = frozenset[bytes]().union(*gained.values())
        lost = []
        for each in removed:
            self._objects.git.check_time()
            work = each.work
            if copy := next((it for it in (work.latest, work.version) if it in copies), None):
                work.moved_to = copies[copy]
            elif texts.mostly_in(all_gained, work):
                lines = texts.lines(work.latest)
                work.moved_to = max(gained, key=lambda path: len(gained[path] & lines))
            elif not (
                work_in(new, work.moved_to)
                or work.moved_to in in_git
                or any(
                    texts.contains_work(version, work)
                    or (is_recent and texts.edits_work(version, work))
                    for version, is_recent in in_git.get(work.path, ())
                )
            ):
                lost.append(each)
        return lost

    def _versions_in_git(self, new: TreeSnapshot) -> dict[str, list[tuple[str, bool]]]:
        """Each file's versions in stashes and new commits, as (version, made since the prompt)."""
        in_git = defaultdict(list)
        for commit in (*new.stashes[:_MOST_COMMITS], *self._commits[-_MOST_COMMITS:]):
            for path, _, after, _ in self._objects.changes_in(commit):
                if after:
                    in_git[path].append((after, commit not in self._earlier_stashes))
        # The changes of an aborted merge are not lost, since they are still in its commits.
        for head, commit in self._merges:
            for path, (_, after) in self._objects.changes(head, commit).items():
                if after:
                    in_git[path].append((after, False))
        return in_git

    def _version_now(self, work: UncommittedWork, new: TreeSnapshot) -> Version:
        if entry := new.files.get(work.path):
            return entry.version
        return self._changed[work.path][1] if work.path in self._changed else work.committed

    def _forget(self, work: UncommittedWork) -> None:
        if self._tracked.get(work.path) is work:
            del self._tracked[work.path]

    def _stashed(self, stash: str) -> list[UncommittedWork]:
        return [
            UncommittedWork(
                path=path,
                mode=mode,
                version=after,
                committed=before,
                latest=after,
                has_left_file=True,
            )
            for path, before, after, mode in self._objects.changes_in(stash)
            if after and not is_credential(PurePosixPath(path))
        ]

    def _save(self, lost: list[_Removal], texts: VersionLines) -> list[Loss]:
        """Saves the lost work so that it can be restored, and describes each loss."""
        store, repository = self._objects.store, self._objects.repository
        self._objects.copy_to_store(each.work.version for each in lost)
        # A saved snapshot holds one version of each file. If several dropped stashes held the same
        # file, each version goes into a different snapshot.
        versions: dict[str, list[_Removal]] = {}
        for each in lost:
            if store.has(each.work.version):
                versions.setdefault(each.work.path, []).append(each)
        losses = []
        for row in zip_longest(*(versions[path] for path in sorted(versions))):
            batch = [each for each in row if each]
            files = {each.work.path: (each.work.mode, each.work.version) for each in batch}
            name = store.save(Occasion.LOSS, repository.prefix, files)
            losses += [
                Loss(
                    path=repository.from_root(each.work.path),
                    kind=each.kind,
                    snapshot=name,
                    lines=texts.line_count(each.work),
                    is_agents=each.work.is_agents,
                )
                for each in batch
            ]
        return losses


def _how_removed(
    work: UncommittedWork, now: Version, texts: VersionLines, interval: Interval
) -> LossKind | None:
    """Whether the work was deleted, reverted or overwritten. None if it was only edited."""
    if now is None:
        return LossKind.DELETED
    has_git_written = interval.old.index_stamp != interval.new.index_stamp
    if work.has_left_file or has_git_written or work.path not in interval.edited:
        if texts.same_content(now, work.committed):
            return LossKind.REVERTED
        # The file may be clean although nothing was committed, as after `git checkout -f`.
        is_clean = not interval.new.is_uncommitted(work.path)
        if is_clean and not interval.activity.commits and not texts.contains_work(now, work):
            return LossKind.REVERTED
        # The file may have been reverted and then edited in one turn. An edit alone can also remove
        # the work's lines, so this needs a sign that git wrote the file.
        git_ran = interval.activity.has_reset or (has_git_written and texts.deletes_lines(work))
        if (work.has_left_file or (git_ran and work.committed)) and texts.undoes_work(now, work):
            return LossKind.REVERTED
    # A binary file changes completely when it is rebuilt, which is not an overwrite.
    is_rebuilt = texts.is_binary(work.latest) and texts.is_binary(now)
    if work.is_agents or is_rebuilt or not texts.overwrites_work(now, work):
        return None
    return LossKind.OVERWRITTEN


def _is_only_staged(snapshot: TreeSnapshot, work: UncommittedWork) -> bool:
    """Whether the work is in git's index, while the file on disk has other content."""
    entry = snapshot.files.get(work.path)
    return bool(entry and entry.staged and entry.staged[1] == work.version != entry.version)
