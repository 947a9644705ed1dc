"""Builds the diffs that `shadowd review` reviews.

Each changed file is compared with the base. The committed and staged versions of a file may differ
from the one on disk, so hunks that only they contain are added to its diff.

A path that has no lines to compare is listed with the reason. All functions here block.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Omission, Sign
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.snapshots import FileStep
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project import generated
from shadowd.project.branch import Branch, BranchStatus, PathChange
from shadowd.project.diffs import MAX_TEXT_BYTES, as_text, file_diffs, status_of
from shadowd.project.git import has_attributes_file, read_if_there
from shadowd.project.hunks import leaks_in
from shadowd.project.objects import SUBMODULE, Objects, Version, is_binary, normalized
from shadowd.project.snapshot import differences, is_withheld, take_snapshot
from shadowd.project.snapshot_store import EXECUTABLE, LINK, PLAIN

_SNIFFED_BYTES = 8000
_MODES = {PLAIN: "a file that is not executable", EXECUTABLE: "an executable file", LINK: "a link"}

_Versions: TypeAlias = dict[str, tuple[Version, Version]]
"""The old and the new version of each changed file."""


@frozen
class BranchChanges:
    """Paths are relative to the top of the work tree."""

    files: list[FileDiff]
    versions: _Versions
    named: dict[str, str]
    """The changed paths that have no lines to compare, each with the reason."""
    merged: list[str]
    """The files that a merge in progress takes unchanged from the other branch."""
    staged_copy: Path | None
    """When staged changes are reviewed, a checkout of them. It is None if the disk matches."""


def read_changes(
    branch: Branch, state_dir: Path, *, staged: bool, untracked: bool
) -> BranchChanges:
    """Compares the base with the index if `staged`, and otherwise with the files on disk."""
    objects, start = branch.objects, branch.start
    objects.git.restart_clock()
    status = BranchStatus(objects, state_dir)
    status.prepare(branch.head)
    if staged and status.has_conflicts():
        raise InvalidInputError("Some files have conflicts. Resolve and stage them first.")
    in_index = status.compare(start, "--cached")
    in_commits = status.between(start, branch.head)
    raw = [*in_commits, *in_index]
    named: dict[str, str] = {}
    if staged:
        last = _versions(in_index)
    else:
        last, listed = _on_disk(branch, status, untracked=untracked)
        # Git also lists files whose timestamp alone has changed, so only changes of mode and
        # submodules are taken from this list.
        raw += (
            it for it in status.compare(start) if it.old_mode != it.mode or it.mode == SUBMODULE
        )
        named = dict.fromkeys(listed, "same content")
        named |= dict.fromkeys(status.edited_submodules(), "submodule")
        if untracked:
            named |= dict.fromkeys(status.nested_repositories(), "a repository of its own")
    named |= {it.path: "submodule" for it in raw if SUBMODULE in (it.old_mode, it.mode)}
    earlier = {"committed": _versions(in_commits), "staged": _versions(in_index)}

    changed = {*last, *named, *(it.path for it in raw)}
    reader = _Reader(objects, status, status.filtered(changed, start, branch.head), changed)
    diffs = {diff.path: diff for diff in reader.diffs(last)}
    for state, versions in earlier.items():
        others = {
            path: (before, after)
            for path, (before, after) in versions.items()
            if after != last.get(path, (before, before))[1]
        }
        for diff in reader.diffs(others):
            diffs[diff.path] = _with_other_version(diffs.get(diff.path), diff, state)
    for path, note in (*_mode_notes(raw), *reader.conversion_notes(last, is_on_disk=not staged)):
        diff = diffs.get(path) or FileDiff(path=path)
        diffs[path] = replace(diff, notes=tuple(dict.fromkeys((*diff.notes, note))))
    for path, leaks in reader.leaks_in_history(start, branch.head):
        diff = diffs.get(path) or FileDiff(path=path, notes=("changed only in an earlier commit",))
        if leaks is None:
            diffs[path] = replace(diff, omission=diff.omission or Omission.UNKNOWN)
            continue
        known = {line.checksum for line in (*diff.added, *diff.leaks)}
        new = (line for line in leaks if line.checksum not in known)
        diffs[path] = replace(diff, leaks=(*diff.leaks, *new))

    merged = _from_other_parent(branch, last) - {it.path for it in in_commits}
    shown = {name for diff in diffs.values() for name in (diff.path, diff.old_path)}
    unshown = sorted(changed - shown - merged)
    return BranchChanges(
        files=[diffs[path] for path in sorted(diffs.keys() - merged)],
        versions=last,
        named={path: named.get(path, "same content") for path in unshown},
        merged=sorted(merged),
        staged_copy=status.staged_copy() if staged and (diffs or named) else None,
    )


def _on_disk(
    branch: Branch, status: BranchStatus, *, untracked: bool
) -> tuple[_Versions, set[str]]:
    """The files on disk that differ from the base, and all the paths that `git status` lists."""
    objects = branch.objects
    now, tracked = take_snapshot(objects, status, None), status.tracked()
    files = {
        path: it for path, it in now.files.items() if untracked or it.committed or path in tracked
    }
    now = replace(now, files=files)
    # `began=0` stops `differences` from dropping new files that have old timestamps.
    found = differences(objects, status, replace(now, head=branch.start, files={}, began=0), now)
    versions: _Versions = {path: (it.before, it.after) for path, it in found.items()}
    at_start = {path: it.committed for path, it in files.items()}
    at_start |= {path: old for path, (old, _) in objects.changes(branch.start, now.head).items()}
    for path in at_start.keys() - found.keys():
        if at_start[path] and path not in tracked:
            # After `git rm --cached` the file is still on disk, but a merge would delete it.
            versions[path] = (at_start[path], None)
        elif path in files and files[path].version != at_start[path]:
            versions[path] = (at_start[path], files[path].version)
    return versions, set(files)


def _from_other_parent(branch: Branch, last: _Versions) -> set[str]:
    merged = set()
    for parent in read_if_there(branch.repository.git_dir / "MERGE_HEAD").decode().split():
        theirs = branch.objects.changes(branch.start, parent)
        merged |= {path for path, versions in last.items() if theirs.get(path) == versions}
    return merged


def _with_other_version(diff: FileDiff | None, other: FileDiff, state: str) -> FileDiff:
    """Adds the hunks that only the committed or the staged version of a file has."""
    label = f"as {state}, which is not what the file holds now"
    if diff is None:
        diff = replace(other, hunks=(), leaks=(), notes=(f"shown {label}",))
    known = {(line.sign, line.text, line.checksum) for hunk in diff.hunks for line in hunk.lines}
    hunks = [
        Hunk(hunk.lines, f"[{label}] {hunk.heading}".rstrip())
        for hunk in other.hunks
        if any(
            line.sign is not Sign.KEPT and (line.sign, line.text, line.checksum) not in known
            for line in hunk.lines
        )
    ]
    # Checks skip deleted files. A file that was deleted only later gets the status of its earlier
    # version, so that its lines are still checked.
    if diff.status is FileStatus.DELETED and other.status is not FileStatus.DELETED:
        diff = replace(diff, status=other.status, notes=(*diff.notes, "since deleted"))
    return replace(
        diff,
        hunks=(*diff.hunks, *hunks),
        omission=Omission.TOO_LARGE if other.omission is Omission.TOO_LARGE else diff.omission,
        leaks=tuple(dict.fromkeys((*diff.leaks, *other.leaks))),
        was_generated=diff.was_generated and other.was_generated,
    )


def _mode_notes(changes: list[PathChange]) -> Iterator[tuple[str, str]]:
    for it in changes:
        if it.old_mode != it.mode and it.old_mode in _MODES and it.mode in _MODES:
            yield it.path, f"was {_MODES[it.old_mode]} and became {_MODES[it.mode]}"


class _Reader:
    """Compares versions of files, and keeps credential files and filtered files unread."""

    def __init__(
        self, objects: Objects, status: BranchStatus, filtered: set[str], changed: set[str]
    ) -> None:
        self._objects = objects
        self._status = status
        self._filtered = filtered
        self._trusts_attributes = not has_attributes_file(changed)

    def diffs(self, versions: _Versions) -> Iterator[FileDiff]:
        steps = []
        for path, (before, after) in versions.items():
            if self._is_readable(path, before, after):
                steps.append(FileStep(path, before, after))
            else:
                yield self._marked_if_binary(self._unread(path, before, after))
        # One call of `file_diffs` has limits, so it is called again for the files that did not fit.
        while steps:
            self._objects.git.restart_clock()
            diffs = file_diffs(self._objects, steps, trust_attributes=self._trusts_attributes)
            left = [diff for diff in diffs if diff.omission is Omission.NO_ROOM]
            if len(left) == len(diffs):
                yield from diffs
                return
            done = (diff for diff in diffs if diff.omission is not Omission.NO_ROOM)
            yield from map(self._marked_if_binary, done)
            names = {name for diff in left for name in (diff.path, diff.old_path)}
            steps = [step for step in steps if step.path in names]

    def conversion_notes(
        self, versions: _Versions, *, is_on_disk: bool
    ) -> Iterator[tuple[str, str]]:
        """Describes new line endings and encodings, which a diff of normalized text hides."""
        for path, old, new in self._contents(versions):
            if not (old and new) or is_binary(normalized(old)) or is_binary(normalized(new)):
                continue
            if (b"\r\n" in old) != (b"\r\n" in new):
                note = "line endings became CRLF" if b"\r\n" in new else "line endings became LF"
            elif _has_bom(old) != _has_bom(new) or normalized(old) == normalized(new):
                note = "line endings or encoding changed"
            else:
                continue
            if not (is_on_disk and self._status.converts(path, versions[path][1])):
                yield path, note

    def leaks_in_history(
        self, start: str | None, head: str | None
    ) -> Iterator[tuple[str, tuple[Line, ...] | None]]:
        """Finds credentials in the branch's earlier commits.

        A push publishes every commit, even if a later one removes the credential. A file gets None
        if its content is missing from a partial clone.
        """
        self._objects.git.restart_clock()
        at_head = self._objects.changes(start, head)
        passing = [
            it
            for it in self._status.history(start, head)
            if it.after and it.after not in at_head.get(it.path, ()) and it.after != it.before
        ]
        filtered = self._status.filtered({it.path for it in passing}, start, head)
        passing = [it for it in passing if it.path not in filtered]
        present = self._objects.sizes(it.after for it in passing)
        yield from ((it.path, None) for it in passing if it.after not in present)
        wanted = [(it.path, at_head.get(it.path, (it.before,))[0], it.after) for it in passing]
        for path, old, new in self._read(wanted):
            if not is_binary(new := normalized(new)) and (
                leaks := leaks_in(path, as_text(normalized(old)), as_text(new))
            ):
                yield path, leaks

    def _is_readable(self, path: str, before: Version, after: Version) -> bool:
        is_private = path in self._filtered or is_credential(PurePosixPath(path))
        return not (is_private or is_withheld(before) or is_withheld(after))

    def _contents(self, versions: _Versions) -> Iterator[tuple[str, bytes, bytes]]:
        pairs = versions.items()
        return self._read([(p, *it) for p, it in pairs if all(it) and self._is_readable(p, *it)])

    def _read(
        self, wanted: list[tuple[str, Version, Version]]
    ) -> Iterator[tuple[str, bytes, bytes]]:
        """Yields (path, old, new) for each pair that git has, however many reads that takes."""
        while wanted:
            self._objects.git.restart_clock()
            contents: dict[Version, bytes] = {None: b""}
            contents.update(self._objects.read(v for _, *both in wanted for v in both).items())
            left = []
            for path, before, after in wanted:
                if before in contents and after in contents:
                    yield path, contents[before], contents[after]
                else:
                    left.append((path, before, after))
            wanted = left if len(left) < len(wanted) else []

    def _unread(self, path: str, before: Version, after: Version) -> FileDiff:
        diff = FileDiff(path=path, status=status_of([(before, after)]), omission=Omission.TOO_LARGE)
        if path in self._filtered:
            return replace(diff, omission=Omission.FILTERED)
        if not is_credential(PurePosixPath(path)):
            if self._trusts_attributes:
                (diff,) = generated.with_attributes(self._objects, [diff])
            return diff
        known = self._objects.read(it for it in (before, after) if not is_withheld(it))
        now = self._start_of(path, MAX_TEXT_BYTES) if is_withheld(after) else known.get(after or "")
        old, new = (as_text(normalized(it or b"")) for it in (known.get(before or ""), now))
        return replace(diff, omission=Omission.CREDENTIAL_FILE, leaks=leaks_in(path, old, new))

    def _marked_if_binary(self, diff: FileDiff) -> FileDiff:
        """Marks an unread file as binary if it is, so that it is not counted as skipped code."""
        is_unread = diff.omission in (Omission.TOO_LARGE, Omission.UNKNOWN)
        if is_unread and is_binary(normalized(self._start_of(diff.path, _SNIFFED_BYTES))):
            return replace(diff, omission=Omission.BINARY)
        return diff

    def _start_of(self, path: str, most: int) -> bytes:
        file = self._objects.repository.top / path
        with suppress(OSError):
            if file.is_file() and not file.is_symlink():
                with file.open("rb") as stream:
                    return stream.read(most)
        return b""


def _has_bom(content: bytes) -> bool:
    return content.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))


def _versions(changes: list[PathChange]) -> _Versions:
    return {it.path: (it.before, it.after) for it in changes if it.before != it.after}
