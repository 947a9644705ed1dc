"""Saves what is left of lost work for `shadowd restore`, and describes each loss.

A loss is described even if there is no copy. It is skipped only if the guard has already reported
it.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path, PurePosixPath

from shadowd.domain.snapshots import Loss, LossKind
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project.copies import Copier
from shadowd.project.dropped_commits import DroppedBranch
from shadowd.project.git import SnapshotError
from shadowd.project.ignored_files import outermost_gone
from shadowd.project.objects import Objects
from shadowd.project.snapshot import is_withheld
from shadowd.project.snapshot_store import Occasion, Saved, SavedRef, saved_snapshots
from shadowd.project.status import GitStatus
from shadowd.project.work import UncommittedWork, VersionLines


@frozen
class Removal:
    """Work that is no longer in its file, and how it was removed."""

    work: UncommittedWork
    kind: LossKind


class LossCopies:
    def __init__(self, objects: Objects, status: GitStatus) -> None:
        self._objects, self._status = objects, status
        self._top = objects.repository.top
        self.start_prompt(time.time())

    def start_prompt(self, began: float) -> None:
        self._prompt_began = began
        self._excused: set[tuple[float, str, str]] = set()
        """The losses already matched to a copy that the guard saved. Each copy covers a loss only
        once, since the work may be restored and then lost again."""

    def of_files(self, lost: list[Removal], texts: VersionLines, occasion: Occasion) -> list[Loss]:
        if not lost:
            return []
        store, repository = self._objects.store, self._objects.repository
        told = self._told_by_guard()
        lost = [it for it in lost if not self._is_told(told, it.work.path, it.work.latest)]
        # A stash can hold files that no snapshot may copy.
        stashed = {it.work.path for it in lost if not store.lists(it.work.version)}
        private = self._status.filtered(stashed) if occasion is Occasion.LOSS else stashed
        private |= {path for path in stashed if is_credential(PurePosixPath(path))}
        wanted = {it.work.version for it in lost if it.work.path not in private}
        self._objects.copy_to_store(it for it in wanted if not is_withheld(it))
        # A saved snapshot holds one version of each file, so further ones go into other snapshots.
        versions: dict[tuple[bool, str], list[Removal]] = defaultdict(list)
        losses = []
        for each in sorted(lost, key=lambda it: it.work.path):
            if store.has(each.work.version):
                versions[each.kind is LossKind.STAGED, each.work.path].append(each)
            else:
                losses.append(self._loss(each, "", 0))
        for is_staged in (False, True):
            for row in zip_longest(*(it for key, it in versions.items() if key[0] is is_staged)):
                batch = [each for each in row if each]
                files = {each.work.path: (each.work.mode, each.work.version) for each in batch}
                name = store.save(occasion, repository.prefix, files)
                losses += [self._loss(it, name, texts.line_count(it.work)) for it in batch]
        return losses

    def of_branches(self, branches: Collection[DroppedBranch]) -> list[Loss]:
        """Git keeps dropped commits for a while, so they can still be copied."""
        told, losses = self._told_by_guard() if branches else {}, []
        git_dir = self._objects.repository.common_dir.resolve()
        for branch in branches:
            if self._is_told(told, branch.tip, ""):
                continue
            snapshot = ""
            copier = Copier(self._objects.git, self._objects.store.state_dir, self._top)
            ref = SavedRef(copier.key(git_dir), branch.name, branch.tip)
            with suppress(SnapshotError, OSError):
                copier.add_saved_refs(git_dir, [ref])
                snapshot, _ = copier.save(Occasion.LOSS)
            losses.append(
                Loss(
                    path=ref.label,
                    kind=LossKind.COMMITS,
                    snapshot=snapshot,
                    is_agents=branch.is_agents,
                )
            )
        return losses

    def of_ignored(self, lost: Mapping[str, LossKind]) -> list[Loss]:
        told = self._told_by_guard() if lost else {}
        untold = (path for path in lost if not self._is_told(told, path, ""))
        named = {outermost_gone(self._top, path): lost[path] for path in untold}
        from_root = self._objects.repository.from_root
        return [Loss(path=from_root(path), kind=kind, snapshot="") for path, kind in named.items()]

    def _loss(self, removal: Removal, snapshot: str, lines: int) -> Loss:
        return Loss(
            path=self._objects.repository.from_root(removal.work.path),
            kind=removal.kind,
            snapshot=snapshot,
            lines=lines,
            is_agents=removal.work.is_agents,
        )

    def _told_by_guard(self) -> dict[Path, list[tuple[float, str]]]:
        """Maps each file or commit that the guard saved to the time and version of each copy."""
        told = defaultdict(list)
        for saved in saved_snapshots(self._objects.store.state_dir, since=self._prompt_began):
            if saved.occasion in (Occasion.GUARD, Occasion.STAGED):
                for name, version in self._contents(saved):
                    told[name].append((saved.time, version))
        return told

    def _contents(self, saved: Saved) -> Iterable[tuple[Path, str]]:
        top = Path(saved.top)
        yield from ((top / path, file[1]) for path, file in saved.files.items() if file)
        # A `.git`, or a folder too large to list, is lost as a whole.
        folders = {folder for path in saved.files for folder in (top / path).parents}
        yield from ((folder, "") for folder in folders)
        yield from ((top / name, "") for name in saved.left_out)
        for ref in saved.refs:
            yield self._top / ref.commit, ""
            if ref.is_stash:
                for commit in (ref.commit, f"{ref.commit}^2"):
                    for path, _, version, _ in self._objects.changes_in(commit):
                        yield self._top / path, version or ""

    def _is_told(self, told: Mapping[Path, list[tuple[float, str]]], name: str, lost: str) -> bool:
        """Whether the guard saved this version, or reported that it could not. An empty version
        matches any."""
        file = self._top / name
        for when, version in told.get(file, ()):
            is_match = not version or not lost or is_withheld(lost) or version == lost
            if is_match and (when, name, lost) not in self._excused:
                self._excused.add((when, name, lost))
                return True
        return False
