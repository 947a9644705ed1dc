"""Follows uncommitted work from a prompt on, and notices when it is thrown away.

Work is lost when it has left its file other than by an ordinary edit, and is in no other file that
has changed since the prompt, no commit made since, and no stash.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from pathlib import PurePosixPath

from shadowd.domain.snapshots import Loss, LossKind
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project.history import GitActivity
from shadowd.project.objects import Objects, Version
from shadowd.project.snapshot import Difference, TreeSnapshot, is_withheld
from shadowd.project.snapshot_store import Occasion
from shadowd.project.work import UncommittedWork, VersionLines, work_in

_MOST_PLACES = 50
_MOST_FILES_SEARCHED = 500


@frozen(kw_only=True)
class Interval:
    """What happened between two snapshots."""

    old: TreeSnapshot
    new: TreeSnapshot
    by_agent: Mapping[str, Difference]
    activity: GitActivity
    edited: Collection[str]


@frozen
class _Gone:
    work: UncommittedWork
    kind: LossKind


class LossDetector:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._works: dict[str, UncommittedWork] = {}
        self._changed: dict[str, tuple[Version, Version]] = {}
        """The version at the prompt and the version now, of each file that the agent changed."""
        self._commits: list[str] = []
        self._merges: set[tuple[str | None, str]] = set()
        """HEAD and the commit that was being merged into it, or picked."""
        self._earlier_stashes: set[str] = set()

    def open_prompt(
        self, new: TreeSnapshot, late: Collection[str], earlier: TreeSnapshot | None
    ) -> None:
        """The agent has already been at the `late` files, so `earlier` must tell of those."""
        works = [work_in(new, path) for path in new.files if path not in late]
        for path in late:
            if earlier and (work := work_in(earlier, path)):
                work.is_away = work_in(new, path) is None
                works.append(work)
        self._works = {work.path: work for work in works if work}
        self._changed, self._commits, self._earlier_stashes = {}, [], set(new.stashes)
        self._merges = set()
        if files := {it.path: (it.mode, it.version) for it in self._works.values()}:
            self._objects.store.save(Occasion.PROMPT, self._objects.repository.prefix, files)

    def others_changed(self, new: TreeSnapshot, paths: Iterable[str]) -> None:
        for path in paths:
            if (earlier := self._works.pop(path, None)) and (work := work_in(new, path)):
                work.is_agents = earlier.is_agents
                self._works[path] = work

    def losses(self, interval: Interval) -> list[Loss]:
        old, new, changed = interval.old, interval.new, interval.by_agent
        self._commits += interval.activity.commits
        self._merges |= {(old.head, commit) for commit in (*old.merging, old.picking) if commit}
        for path, difference in changed.items():
            first = self._changed.pop(path, (difference.before,))[0]
            self._changed[path] = (first, difference.after)
        has_news = bool(changed) or old.stashes != new.stashes
        suspects = [
            work
            for work in self._works.values()
            if work.path in changed
            or (work.is_away and (has_news or work.path not in self._changed))
            or (_is_only_staged(old, work) and not _is_only_staged(new, work))
        ]
        for stash in set(old.stashes) & self._earlier_stashes - set(new.stashes):
            suspects += self._stashed(stash)
        texts = VersionLines(self._objects, ())
        gone = self._gone(suspects, texts, interval)
        lost = self._found_nowhere(gone, texts, new) if gone else []
        losses = self._saved(lost, texts)
        for each in lost:
            self._forget(each.work)
        # The others have been committed, or git has come to ignore them.
        self._works = {p: it for p, it in self._works.items() if it.is_away or p in new.files}
        for path in changed:
            self._objects.git.check_time()
            known = self._works.get(path)
            is_free = not known or (known.is_agents and not known.is_away)
            if is_free and (work := work_in(new, path)):
                work.is_agents = True
                self._works[path] = work
        return losses

    def _gone(
        self, suspects: list[UncommittedWork], texts: VersionLines, interval: Interval
    ) -> list[_Gone]:
        """Those that have left their file."""
        now = {work.path: self._version_now(work, interval.new) for work in suspects}
        texts.add(v for it in suspects for v in (it.version, it.latest, it.committed, now[it.path]))
        gone = []
        for work in suspects:
            self._objects.git.check_time()
            version = now[work.path]
            if is_withheld(version) or texts.is_nothing(work):
                self._forget(work)
            elif kind := _fate(work, version, texts, interval):
                work.is_away = True
                gone.append(_Gone(work, kind))
            elif version and interval.new.is_uncommitted(work.path):
                work.latest, work.is_away, work.moved_to = version, False, ""
                self._works.setdefault(work.path, work)
            else:
                self._forget(work)
        return gone

    def _found_nowhere(
        self, gone: list[_Gone], texts: VersionLines, new: TreeSnapshot
    ) -> list[_Gone]:
        shelves = self._shelves(new)
        copies: dict[Version, str] = {it: "" for its in shelves.values() for it, _ in its}
        copies |= {entry.staged[1]: "" for entry in new.files.values() if entry.staged}
        copies |= {entry.version: "" for entry in new.files.values()}
        copies |= {after: path for path, (_, after) in self._changed.items()}
        written = ((path, it) for path, it in reversed(self._changed.items()) if it[1])
        searched = dict(islice(written, _MOST_FILES_SEARCHED))
        texts.add(version for it in gone for version, _ in shelves.get(it.work.path, ()))
        texts.add(version for versions in searched.values() for version in versions)
        arrived = {path: texts.lines(b) - texts.lines(a) for path, (a, b) in searched.items()}
        all_arrived = frozenset[bytes]().union(*arrived.values())
        lost = []
        for each in gone:
            self._objects.git.check_time()
            work = each.work
            if copy := next((it for it in (work.latest, work.version) if it in copies), None):
                work.moved_to = copies[copy]
            elif texts.is_among(all_arrived, work):
                lines = texts.lines(work.latest)
                work.moved_to = max(arrived, key=lambda path: len(arrived[path] & lines))
            elif not (
                work_in(new, work.moved_to)
                or work.moved_to in shelves
                or any(
                    texts.holds(version, work) or (is_recent and texts.edits(version, work))
                    for version, is_recent in shelves.get(work.path, ())
                )
            ):
                lost.append(each)
        return lost

    def _shelves(self, new: TreeSnapshot) -> dict[str, list[tuple[str, bool]]]:
        """Each file's versions in stashes and commits, and whether the agent may have made them."""
        shelves = defaultdict(list)
        for commit in (*new.stashes[:_MOST_PLACES], *self._commits[-_MOST_PLACES:]):
            for path, _, after, _ in self._objects.brought_by(commit):
                if after:
                    shelves[path].append((after, commit not in self._earlier_stashes))
        # What a merge had brought in before it was given up is still in its commits.
        for head, commit in self._merges:
            for path, (_, after) in self._objects.changes(head, commit).items():
                if after:
                    shelves[path].append((after, False))
        return shelves

    def _version_now(self, work: UncommittedWork, new: TreeSnapshot) -> Version:
        if entry := new.files.get(work.path):
            return entry.version
        return self._changed[work.path][1] if work.path in self._changed else work.committed

    def _forget(self, work: UncommittedWork) -> None:
        if self._works.get(work.path) is work:
            del self._works[work.path]

    def _stashed(self, stash: str) -> list[UncommittedWork]:
        return [
            UncommittedWork(
                path=path, mode=mode, version=after, committed=before, latest=after, is_away=True
            )
            for path, before, after, mode in self._objects.brought_by(stash)
            if after and not is_credential(PurePosixPath(path))
        ]

    def _saved(self, lost: list[_Gone], texts: VersionLines) -> list[Loss]:
        store, repository = self._objects.store, self._objects.repository
        borrowed = [each.work.version for each in lost if not store.keep(each.work.version)]
        for content in self._objects.read(borrowed).values():
            store.put(content)
        # One name stands for one version of a file, and several stashes may have held that file.
        versions: dict[str, list[_Gone]] = {}
        for each in lost:
            if store.has(each.work.version):
                versions.setdefault(each.work.path, []).append(each)
        losses = []
        for number in range(max(map(len, versions.values()), default=0)):
            batch = [its[number] for _, its in sorted(versions.items()) if number < len(its)]
            files = {each.work.path: (each.work.mode, each.work.version) for each in batch}
            name = store.save(Occasion.LOSS, repository.prefix, files)
            losses += [
                Loss(
                    path=repository.from_root(each.work.path),
                    kind=each.kind,
                    snapshot=name,
                    lines=texts.size_of(each.work),
                    is_agents=each.work.is_agents,
                )
                for each in batch
            ]
        return losses


def _fate(
    work: UncommittedWork, now: Version, texts: VersionLines, interval: Interval
) -> LossKind | None:
    """How the work has left its file, if it has."""
    if now is None:
        return LossKind.DELETED
    has_git_written = interval.old.index_stamp != interval.new.index_stamp
    if work.is_away or has_git_written or work.path not in interval.edited:
        if texts.are_alike(now, work.committed):
            return LossKind.REVERTED
        is_swapped = not interval.new.is_uncommitted(work.path) and not interval.activity.commits
        if is_swapped and not texts.holds(now, work):
            return LossKind.REVERTED
        # Reverted and then edited, in one turn. Lines that are merely gone may be the edit.
        has_sign = interval.activity.has_reset or (has_git_written and texts.removes(work))
        if (work.is_away or (has_sign and work.committed)) and texts.undoes(now, work):
            return LossKind.REVERTED
    # A binary file is all new whenever the program that made it runs again.
    is_rebuilt = texts.is_binary(work.latest) and texts.is_binary(now)
    if work.is_agents or is_rebuilt or not texts.replaces(now, work):
        return None
    return LossKind.OVERWRITTEN


def _is_only_staged(snapshot: TreeSnapshot, work: UncommittedWork) -> bool:
    entry = snapshot.files.get(work.path)
    return bool(entry and entry.staged and entry.staged[1] == work.version != entry.version)
