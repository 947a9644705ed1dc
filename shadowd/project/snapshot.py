"""Takes and compares snapshots. A snapshot is HEAD, plus a copy of each uncommitted file."""

import os
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project.git import SnapshotError, read_if_there, stamp_of
from shadowd.project.ignored_files import Listing, list_ignored
from shadowd.project.objects import Objects, Version, is_lfs_pointer, same_content
from shadowd.project.snapshot_store import EXECUTABLE, LINK, MAX_FILE_BYTES, PLAIN, exact_mode
from shadowd.project.status import GitStatus, StatusEntry

MAX_UNCOMMITTED_BYTES = 250_000_000
_COARSEST_CLOCK_SECONDS = 2
FILE_TIME_LAG_SECONDS = 0.02
"""How far the time of a file may lag behind the clock."""
_WITHHELD = "withheld"
_NO_WAITING = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


@frozen(kw_only=True)
class SnapshotFile:
    """A file that `git status` listed when the snapshot was taken."""

    version: Version
    """The content on disk. For a file that may not be copied, see `is_withheld`."""
    committed: Version
    mode: str = PLAIN
    saved_mode: str = PLAIN
    """The mode to restore the file with. Unlike git's, it has the exact permissions."""
    stamp: tuple[int, ...] = ()
    """The file's times, size and inode, which let the next snapshot skip reading it.

    It is empty if the file is so new that another write could leave these unchanged.
    """
    staged: tuple[str, str] | None = None


@frozen(kw_only=True)
class TreeSnapshot:
    began: float
    ended: float
    head: str | None
    merging: tuple[str, ...]
    """The commits of a merge in progress."""
    picking: str | None
    """The commit at which a rebase or cherry-pick has stopped."""
    stashes: tuple[str, ...]
    files: Mapping[str, SnapshotFile]
    index_stamp: tuple[int, ...] | None
    excludes: bytes
    ignored: Listing
    branches: Mapping[str, str]
    """The commit of each branch, by its full name."""
    branches_stamp: tuple[tuple[int, ...], ...]

    def is_uncommitted(self, path: str) -> bool:
        entry = self.files.get(path)
        return entry is not None and entry.version != entry.committed


@frozen
class Difference:
    """A file's versions in two snapshots. If `known` is False, their content cannot be shown."""

    before: Version
    after: Version
    known: bool


def take_snapshot(
    objects: Objects, status: GitStatus, previous: TreeSnapshot | None
) -> TreeSnapshot:
    """Copies the uncommitted files into the store, except those unchanged since `previous`."""
    began, repository = time.time(), objects.repository
    head = _resolve(objects, "HEAD")
    listed = status.uncommitted(head)
    files, total = {}, 0
    for each in listed:
        objects.git.check_time()
        found = _lstat(repository.top / each.path) if each.is_on_disk else None
        if found and found.st_size <= MAX_FILE_BYTES:
            total += found.st_size
        if total > MAX_UNCOMMITTED_BYTES:
            raise SnapshotError(
                f"Over {MAX_UNCOMMITTED_BYTES // 10**6} MB in {repository.top} are uncommitted. "
                "Commit those files, or have git ignore them."
            )
        earlier = previous.files.get(each.path) if previous else None
        files[each.path] = _capture_file(objects, each, found, earlier)
    objects.copy_to_store(each.staged[1] for each in files.values() if each.staged)
    is_rebasing = any(repository.git_dir.glob("rebase-*"))
    stamp = _branches_stamp(repository.common_dir)
    is_same = previous and stamp and previous.branches_stamp == stamp
    return TreeSnapshot(
        began=began,
        ended=time.time(),
        head=head,
        merging=_names_in(repository.git_dir / "MERGE_HEAD"),
        picking=_resolve(objects, "REBASE_HEAD" if is_rebasing else "CHERRY_PICK_HEAD"),
        stashes=_stashes(objects),
        files=files,
        index_stamp=status.index_stamp,
        excludes=status.excludes,
        ignored=list_ignored(repository.top, status.passed_over),
        branches=previous.branches if previous and is_same else _branches(objects),
        branches_stamp=stamp,
    )


def differences(
    objects: Objects,
    status: GitStatus,
    old: TreeSnapshot,
    new: TreeSnapshot,
    *,
    is_on_disk: bool = True,
) -> dict[str, Difference]:
    """The files whose content on disk differs between the two snapshots.

    `is_on_disk` is False if `new` describes a branch that is no longer checked out.
    """
    top, commits = objects.repository.top, objects.changes(old.head, new.head)
    found = {}
    for path in sorted({*commits, *old.files, *new.files}):
        objects.git.check_time()
        was, now = old.files.get(path), new.files.get(path)
        committed = commits.get(path) or (entry.committed if (entry := was or now) else None,) * 2
        before, after = was.version if was else committed[0], now.version if now else committed[1]
        if before == after:
            continue
        on_disk = _file_at(top, path) if after is None or is_withheld(before) else None
        if is_on_disk and on_disk and (after is None or _withheld_version(on_disk) == before):
            continue  # The file is unchanged on disk. It has only become ignored or been committed.
        known = not (
            is_withheld(before) or is_withheld(after) or is_credential(PurePosixPath(path))
        )
        found[path] = Difference(before, after, known)
    if found:
        # All uncommitted files are passed, so that `filtered` also notices an attributes file that
        # was edited before `old`.
        candidates = {*found, *new.files}
        for path in status.filtered(candidates, old.head, new.head) & found.keys():
            found[path] = replace(found[path], known=False)
    if old.excludes != new.excludes or any(path.endswith(".gitignore") for path in found):
        for path in _no_longer_ignored(top, old, new, found):
            del found[path]
    # A file on disk may differ from its commit only in what git converts, such as line endings.
    # Two committed versions cannot differ in that way, and there may be too many to read.
    edited = {
        path: it
        for path, it in found.items()
        if it.known and it.before and it.after and (path in old.files or path in new.files)
    }
    contents = objects.read(each for it in edited.values() for each in (it.before, it.after))
    for path, it in edited.items():
        if same_content(contents.get(it.before or ""), contents.get(it.after or "")):
            del found[path]
    return found


def _no_longer_ignored(
    top: Path, old: TreeSnapshot, new: TreeSnapshot, found: Mapping[str, Difference]
) -> list[str]:
    """Returns the files that look new only because git has stopped ignoring them."""
    added = (path for path, it in found.items() if it.before is None and path in new.files)
    # The files of a folder that was moved are old too, but they are real changes.
    moved = {it.before for it in found.values() if it.after is None}
    return [
        path
        for path in added
        if found[path].after not in moved
        and _last_written(top, path) < old.began - FILE_TIME_LAG_SECONDS
    ]


def is_withheld(version: Version) -> bool:
    """Whether this is a placeholder for a credential, filtered, huge or unreadable file."""
    # A withheld file is not copied. Its placeholder holds its size and time, so changes still show.
    return version is not None and version.startswith(_WITHHELD)


def written_at(top: Path, path: str) -> float | None:
    """When the file was last written, or None if that time is in the future."""
    written = _last_written(top, path)
    return written if written <= time.time() else None


def read_before(top: Path, paths: Iterable[str], moment: float) -> dict[str, bytes | None]:
    """Reads those files that have not been written since `moment`. A missing file gives None."""
    contents: dict[str, bytes | None] = {}
    for path in paths:
        if (status := _lstat(top / path)) is None:
            if _last_written(top, path) < moment:
                contents[path] = None
        elif _is_file(status) and status.st_size <= MAX_FILE_BYTES:
            with suppress(OSError):
                content = read_file(top / path, status)[1]
                if _last_written(top, path) < moment:
                    contents[path] = content
    return contents


def with_contents(
    objects: Objects, snapshot: TreeSnapshot, contents: Mapping[str, bytes | None]
) -> TreeSnapshot:
    """Gives the snapshot's files these contents, apart from files that may not be copied."""
    files = dict(snapshot.files)
    for path, content in contents.items():
        if (
            snapshot.is_uncommitted(path)
            and files[path].version
            and not is_withheld(files[path].version)
        ):
            version = None if content is None else objects.store.put(content)
            files[path] = replace(files[path], version=version, stamp=())
    return replace(snapshot, files=files)


def _last_written(top: Path, path: str) -> float:
    """When the file last changed or, if it is deleted, when the nearest folder above it did."""
    file = top / path
    status = next(filter(None, map(_lstat, (file, *file.parents))))
    # An mtime can be set to the future, and on Windows a ctime is the time of creation.
    return max(status.st_ctime, status.st_mtime if status.st_mtime <= time.time() else 0)


def read_file(file: Path, status: os.stat_result) -> tuple[str, bytes]:
    """Returns the file's git mode and content. It reads at most one byte past `status.st_size`."""
    if stat.S_ISLNK(status.st_mode):
        return LINK, os.fsencode(os.readlink(file))
    with open(file, "rb", opener=lambda name, how: os.open(name, how | _NO_WAITING)) as stream:
        content = stream.read(status.st_size + 1) or b""
    return EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN, content


def _capture_file(
    objects: Objects,
    listed: StatusEntry,
    status: os.stat_result | None,
    earlier: SnapshotFile | None,
) -> SnapshotFile:
    is_secret = is_credential(PurePosixPath(listed.path))
    staged = None if is_secret or listed.is_filtered else listed.staged
    entry = SnapshotFile(version=None, committed=listed.committed, staged=staged)
    if not status or not _is_file(status):
        return entry
    if is_secret or status.st_size > MAX_FILE_BYTES:
        return replace(entry, version=_withheld_version(status))
    if listed.is_filtered:
        if earlier and earlier.version == _withheld_version(status):
            return replace(entry, version=earlier.version)
        is_same = _equals_commit(objects, listed, status)
        return replace(entry, version=listed.committed if is_same else _withheld_version(status))
    stamp: tuple[int, ...] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
    if earlier and earlier.stamp == stamp and objects.store.mark_used(earlier.version or ""):
        version, mode = earlier.version, earlier.mode
    else:
        if time.time() - max(status.st_ctime, status.st_mtime) < _COARSEST_CLOCK_SECONDS:
            stamp = ()
        try:
            mode, content = read_file(objects.repository.top / listed.path, status)
        except FileNotFoundError:
            return entry
        except OSError:
            return replace(entry, version=_withheld_version(status))
        version = objects.store.put(content)
    saved_mode = LINK if mode == LINK else exact_mode(status.st_mode)
    return replace(entry, version=version, mode=mode, saved_mode=saved_mode, stamp=stamp)


def _equals_commit(objects: Objects, listed: StatusEntry, status: os.stat_result) -> bool:
    """Whether a Git LFS file still has the hash that its committed pointer records."""
    committed = objects.read([listed.committed]).get(listed.committed or "")
    if committed is None or not is_lfs_pointer(committed):
        return False
    try:
        return same_content(committed, read_file(objects.repository.top / listed.path, status)[1])
    except OSError:
        return False


def _resolve(objects: Objects, name: str) -> str | None:
    if not objects.repository.has_ref_tables and not (objects.repository.git_dir / name).exists():
        return None
    return next(iter(objects.ask_project("rev-parse", "-q", "--verify", name)), None)


def _stashes(objects: Objects) -> tuple[str, ...]:
    shared = objects.repository.common_dir
    if not (shared / "logs/refs/stash").exists() and not objects.repository.has_ref_tables:
        return ()
    return tuple(objects.ask_project("rev-list", "-g", "--ignore-missing", "refs/stash", "--"))


def _branches(objects: Objects) -> dict[str, str]:
    words = objects.ask_project("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads")
    return dict(zip(words[::2], words[1::2], strict=True))


def _branches_stamp(git_dir: Path) -> tuple[tuple[int, ...], ...]:
    """A value that changes whenever a branch does. It is empty just after a change, when timestamps
    are too coarse to rely on."""
    folders = (Path(folder) for folder, _, _ in os.walk(git_dir / "refs/heads"))
    stamps = tuple(map(stamp_of, (git_dir / "packed-refs", git_dir / "reftable", *folders)))
    newest = max((stamp[0] for stamp in stamps if stamp), default=0) / 1e9
    return stamps if time.time() - newest > _COARSEST_CLOCK_SECONDS else ()


def _names_in(file: Path) -> tuple[str, ...]:
    return tuple(name.decode() for name in read_if_there(file).split() if name.isalnum())


def _withheld_version(status: os.stat_result) -> str:
    return f"{_WITHHELD}-{status.st_size}-{status.st_mtime_ns}"


def _file_at(top: Path, path: str) -> os.stat_result | None:
    status = _lstat(file := top / path)
    return status if status and _is_file(status) and file.parent.resolve() == file.parent else None


def _is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _lstat(file: Path) -> os.stat_result | None:
    try:
        return file.lstat()
    except OSError:
        return None
