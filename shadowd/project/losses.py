"""Follows uncommitted work from a prompt on, and notices when it is thrown away.

Work is the lines by which a file differs from its commit. It is still there while half of those
lines are in the file, in another file that has changed since, in a commit or in a stash.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from shadowd.domain.frozen import frozen
from shadowd.domain.snapshots import Loss, LossKind
from shadowd.project.credential_files import is_credential
from shadowd.project.history import Activity
from shadowd.project.objects import Objects, Version, are_alike, is_binary, normalized
from shadowd.project.snapshot import Difference, Snapshot, is_withheld
from shadowd.project.snapshot_store import Occasion

_LEFT_BY_AN_OVERWRITE = 0.2
_MOST_PLACES = 50
_MOST_FILES_SEARCHED = 500


@dataclass(kw_only=True, slots=True)
class _Work:
    path: str
    mode: str
    version: str
    committed: Version
    latest: str
    """What ordinary edits have made of it."""
    is_agents: bool = False
    is_away: bool = False
    """It has left its file, for another one or for a stash."""


@frozen(kw_only=True)
class Interval:
    """What happened between two snapshots."""

    old: Snapshot
    new: Snapshot
    by_agent: Mapping[str, Difference]
    activity: Activity
    edited: Collection[str]


class LossWatch:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._works: dict[str, _Work] = {}
        self._changed: dict[str, Version] = {}
        self._commits: list[str] = []
        self._earlier_stashes: set[str] = set()
        self._shelves: dict[str, dict[str, set[str]]] = {}

    def open_prompt(self, old: Snapshot | None, new: Snapshot, late: Collection[str]) -> None:
        """The agent has already been at the `late` files."""
        works = [_work_in(new, path) for path in new.files if path not in late]
        self._works = {work.path: work for work in works if work}
        self._changed, self._commits, self._shelves = {}, [], {}
        self._earlier_stashes = set(new.stashes)
        store = self._objects.store
        if files := {it.path: (it.mode, it.version) for it in self._works.values()}:
            store.save(Occasion.PROMPT, self._objects.repository.prefix, files)
        for path in late:
            if old and not _work_in(new, path) and (work := _work_in(old, path)):
                work.is_away = True
                self._works[path] = work

    def others_changed(self, new: Snapshot, paths: Iterable[str]) -> None:
        for path in paths:
            if (earlier := self._works.pop(path, None)) and (work := _work_in(new, path)):
                work.is_agents = earlier.is_agents
                self._works[path] = work

    def losses(self, interval: Interval) -> list[Loss]:
        old, new, changed = interval.old, interval.new, interval.by_agent
        self._commits += interval.activity.commits
        self._changed |= {path: it.after for path, it in changed.items() if it.known}
        has_news = bool(changed) or old.stashes != new.stashes
        suspects = [
            work
            for work in self._works.values()
            if work.path in changed
            or (work.is_away and (has_news or work.path not in self._changed))
            or (_is_only_staged(old, work) and not _is_only_staged(new, work))
        ]
        for stash in self._earlier_stashes & set(old.stashes) - set(new.stashes):
            suspects += self._stashed(stash)
        lost = self._judge(suspects, interval) if suspects else []
        for path in changed:
            known = self._works.get(path)
            if (not known or (known.is_agents and not known.is_away)) and (
                work := _work_in(new, path)
            ):
                work.is_agents = True
                self._works[path] = work
        return self._saved(lost)

    def _judge(
        self, suspects: list[_Work], interval: Interval
    ) -> list[tuple[_Work, LossKind, int]]:
        new = interval.new
        now = {work.path: self._version_now(work, interval) for work in suspects}
        versions = (
            v for it in suspects for v in (it.version, it.latest, it.committed, now[it.path])
        )
        texts = _Texts(self._objects, versions)
        gone = []
        for work in suspects:
            if is_withheld(now[work.path]):
                self._forget(work)
            elif kind := _fate(work, now[work.path], texts, interval):
                gone.append((work, kind))
            elif new.is_uncommitted(work.path):
                work.latest, work.is_away = now[work.path] or work.latest, False
            else:
                self._forget(work)
        if not gone:
            return []
        places = (*new.stashes[:_MOST_PLACES], *self._commits[-_MOST_PLACES:])
        shelves = [self._shelf(commit) for commit in places]
        files = {path: version for path, version in self._changed.items() if version}
        copies = {*files.values(), *(entry.version for entry in new.files.values())}
        copies |= {entry.staged[1] for entry in new.files.values() if entry.staged}
        copies |= {version for shelf in shelves for its in shelf.values() for version in its}
        searched = dict(list(files.items())[-_MOST_FILES_SEARCHED:])
        shelved = {it.path: [v for s in shelves for v in s.get(it.path, ())] for it, _ in gone}
        texts.add((*searched.values(), *(v for its in shelved.values() for v in its)))
        lost = []
        for work, kind in gone:
            self._objects.git.check_time()
            work.is_away = True
            elsewhere = (version for path, version in searched.items() if path != work.path)
            if (
                not copies.isdisjoint((work.version, work.latest))
                or any(texts.holds(version, work) for version in shelved[work.path])
                or any(texts.holds(version, work, in_place=False) for version in elsewhere)
            ):
                continue
            self._forget(work)
            lost.append((work, kind, texts.size_of(work)))
        return lost

    def _version_now(self, work: _Work, interval: Interval) -> Version:
        if difference := interval.by_agent.get(work.path):
            return difference.after
        if entry := interval.new.files.get(work.path):
            return entry.version
        return self._changed.get(work.path, work.committed)

    def _forget(self, work: _Work) -> None:
        if self._works.get(work.path) is work:
            del self._works[work.path]

    def _shelf(self, commit: str) -> dict[str, set[str]]:
        """The versions that a commit or a stash brought."""
        if commit not in self._shelves:
            shelf: dict[str, set[str]] = {}
            for work in self._stashed(commit):
                shelf.setdefault(work.path, set()).add(work.version)
            self._shelves[commit] = shelf
        return self._shelves[commit]

    def _stashed(self, commit: str) -> Iterator[_Work]:
        """A stash's parents are its base, its index, and its untracked files."""
        line = self._objects.run("rev-list", "--ignore-missing", "--no-walk", "--parents", commit)
        if not (names := line.decode().split()):
            return
        base = names[1] if len(names) > 1 else None
        for old, new in ((base, commit), *((None, untracked) for untracked in names[3:4])):
            for path, before, after, mode in self._objects.raw_changes(old, new):
                if after and not is_credential(PurePosixPath(path)):
                    yield _Work(
                        path=path,
                        mode=mode,
                        version=after,
                        committed=before,
                        latest=after,
                        is_away=True,
                    )

    def _saved(self, lost: list[tuple[_Work, LossKind, int]]) -> list[Loss]:
        store, repository = self._objects.store, self._objects.repository
        borrowed = [work.version for work, _, _ in lost if not store.keep(work.version)]
        for content in self._objects.read(borrowed).values():
            store.put(content)
        # One name stands for one version of a file, and several stashes may have held that file.
        batches: list[dict[str, tuple[_Work, LossKind, int]]] = []
        for each in lost:
            if store.has(each[0].version):
                batch = next((it for it in batches if each[0].path not in it), None)
                if batch is None:
                    batches.append(batch := {})
                batch[each[0].path] = each
        losses = []
        for batch in batches:
            files = {path: (work.mode, work.version) for path, (work, _, _) in batch.items()}
            name = store.save(Occasion.LOSS, repository.prefix, files)
            losses += [
                Loss(
                    path=repository.from_root(path),
                    kind=kind,
                    snapshot=name,
                    lines=lines,
                    is_agents=work.is_agents,
                )
                for path, (work, kind, lines) in sorted(batch.items())
            ]
        return losses


class _Texts:
    """Versions as sets of lines, without their spaces, which a formatter may change."""

    def __init__(self, objects: Objects, versions: Iterable[Version]) -> None:
        self._objects = objects
        self._contents = objects.read(it for it in versions if not is_withheld(it))
        self._lines: dict[Version, frozenset[bytes]] = {None: frozenset()}
        self._edits: dict[tuple[str, Version], tuple[frozenset[bytes], frozenset[bytes]]] = {}

    def add(self, versions: Iterable[str]) -> None:
        self._contents |= self._objects.read(it for it in versions if it not in self._contents)

    def are_alike(self, one: Version, other: Version) -> bool:
        contents = self._contents
        return one == other or are_alike(contents.get(one or ""), contents.get(other or ""))

    def lines(self, version: Version) -> frozenset[bytes]:
        if version not in self._lines:
            content = self._contents.get(version or "")
            if content is None or is_binary(text := normalized(content)):
                return frozenset({str(version).encode()})
            self._lines[version] = frozenset(text.translate(None, b" \t").split(b"\n")) - {b""}
        return self._lines[version]

    def edit(self, version: str, committed: Version) -> tuple[frozenset[bytes], frozenset[bytes]]:
        """The lines added and the lines removed."""
        if (version, committed) not in self._edits:
            new, old = self.lines(version), self.lines(committed)
            self._edits[version, committed] = new - old, old - new
        return self._edits[version, committed]

    def holds(self, version: Version, work: _Work, *, in_place: bool = True) -> bool:
        lines = self.lines(version)
        for each in {work.version, work.latest}:
            added, removed = self.edit(each, work.committed)
            if self.are_alike(version, each) if in_place else version == each:
                return True
            if added and 2 * len(added & lines) >= len(added):
                return True
            if in_place and version and removed and not added and removed.isdisjoint(lines):
                return True
        return False

    def size_of(self, work: _Work) -> int:
        new, old = (self._contents.get(it or "", b"") for it in (work.version, work.committed))
        if is_binary(normalized(new)):
            return 0
        ours, theirs = normalized(new).splitlines(), normalized(old).splitlines()
        return max(_count_missing(ours, set(theirs)), _count_missing(theirs, set(ours)))


def _fate(work: _Work, now: Version, texts: _Texts, interval: Interval) -> LossKind | None:
    """How the work has left its file, if it has."""
    if texts.are_alike(work.version, work.committed) and work.latest == work.version:
        return None
    if now is None:
        return LossKind.DELETED
    has_git_written = interval.old.index_stamp != interval.new.index_stamp
    is_edit = work.path in interval.edited and not has_git_written
    if texts.are_alike(now, work.committed) and (work.is_away or not is_edit):
        return LossKind.REVERTED
    added, removed = texts.edit(work.latest, work.committed)
    lines, before = texts.lines(now), texts.lines(work.latest)
    is_gone = not texts.holds(now, work)
    if is_gone and work.is_away:
        return LossKind.REVERTED
    is_undone = interval.activity.has_reset or (has_git_written and removed and removed <= lines)
    is_replaced = not interval.new.is_uncommitted(work.path) and not interval.activity.commits
    if is_gone and (is_replaced or (is_undone and added.isdisjoint(lines))) and not is_edit:
        return LossKind.REVERTED
    is_all_new = len(before & lines) < _LEFT_BY_AN_OVERWRITE * len(before)
    if is_all_new and (is_gone or not added) and not work.is_agents:
        return LossKind.OVERWRITTEN
    return None


def _work_in(snapshot: Snapshot, path: str) -> _Work | None:
    if not (entry := snapshot.files.get(path)):
        return None
    if snapshot.is_uncommitted(path) and entry.version and not is_withheld(entry.version):
        mode, version = entry.mode, entry.version
    elif entry.staged:
        mode, version = entry.staged
    else:
        return None
    return _Work(path=path, mode=mode, version=version, committed=entry.committed, latest=version)


def _is_only_staged(snapshot: Snapshot, work: _Work) -> bool:
    entry = snapshot.files.get(work.path)
    return bool(entry and entry.staged and entry.staged[1] == work.version != entry.version)


def _count_missing(lines: list[bytes], others: set[bytes]) -> int:
    return sum(line not in others for line in lines)
