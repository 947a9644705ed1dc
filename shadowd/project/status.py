"""Runs `git status` on a copy of the project's index, in a private git folder."""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from shadowd.domain.types import frozen
from shadowd.project.git import (
    SnapshotError,
    copy_index,
    filtered_paths,
    has_attributes_file,
    joined,
    read_if_there,
    read_settings,
    split,
    stamp_of,
)
from shadowd.project.objects import SUBMODULE, Objects, Version, version_of

MAX_UNCOMMITTED_FILES = 20_000
MAX_INDEX_BYTES = 100_000_000
_SHARED_SETTINGS = (
    r"^core\.(excludesfile|attributesfile|autocrlf|eol|filemode|symlinks|ignorecase"
    r"|precomposeunicode|trustctime|checkstat|longpaths)$"
)
_FILTERS = r"^filter\..*\.(clean|smudge|process)$"
# With `sparseCheckout`, git also checks a file marked skip-worktree if it exists on disk.
_OWN_SETTINGS = {
    "core.sparseCheckout": "true",
    "core.untrackedCache": "false",
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    # Preloading starts up to twenty threads, which would take the CPU from the daemon and the host.
    "core.preloadIndex": "false",
}
_SPARSE_INDEX = b"sdir\0\0\0\0"
_PASSED_OVER = re.compile(rb"\0(?:! |\? (?=[^\0]*/\0))([^\0]+)")
_STAT_RECORD = re.compile(
    rb"\d+ (\w+) \d\t([^\0]+)\0.*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+).*\n"
)


@frozen
class StatusEntry:
    """An uncommitted file, as `git status` lists it."""

    path: str
    committed: Version
    is_on_disk: bool = True
    staged: tuple[str, str] | None = None
    """The (mode, version) in the index, if the file was staged and then changed again."""
    is_filtered: bool = False


class GitStatus:
    def __init__(self, objects: Objects, state_dir: Path) -> None:
        self._objects = objects
        self._repository = objects.repository
        self._folder = objects.store.scratch / secrets.token_hex(8)
        state, top = state_dir.resolve(), self._repository.top
        own = state if top in state.parents else state / "snapshots"
        self._own_files = f"{own.relative_to(top).as_posix()}/" if top in own.parents else None
        self._env = objects.env | {"GIT_DIR": str(self._folder), "GIT_WORK_TREE": str(top)}
        self._has_filters = False
        self._filtered: dict[str, tuple[str, int, int]] = {}
        self.index_stamp: tuple[int, ...] | None = None
        """A value that changes whenever git writes the project's index."""
        self.excludes = b""
        self.passed_over: list[str] = []
        """The ignored paths and nested repositories that `uncommitted` last came across."""

    def uncommitted(self, head: str | None) -> list[StatusEntry]:
        self._prepare(head)
        output = self._run(
            *("status", "--porcelain=v2", "-z", "--untracked-files=all", "--no-renames"),
            *("--ignore-submodules=all", "--ignored=matching"),
        )
        if output.count(b"\0") - output.count(b"\0! ") > MAX_UNCOMMITTED_FILES:
            raise SnapshotError(
                f"Over {MAX_UNCOMMITTED_FILES:,} files in {self._repository.top} are uncommitted. "
                "Commit them, or have git ignore them."
            )
        listed: dict[str, StatusEntry] = {}
        for each in _parse(output):
            # A file that was taken out of the index is listed as deleted, and again as new.
            earlier = listed.get(each.path)
            listed[each.path] = StatusEntry(each.path, earlier.committed) if earlier else each
        own = self._own_files
        others = map(os.fsdecode, _PASSED_OVER.findall(b"\0" + output))
        self.passed_over = [path for path in others if not (own and path.startswith(own))]
        listed = {path: it for path, it in listed.items() if not (own and path.startswith(own))}
        for path in self.filtered(listed, head):
            if self._is_untouched(listed[path]):
                del listed[path]
            else:
                listed[path] = replace(listed[path], is_filtered=True)
        return list(listed.values())

    def filtered(self, changed: Collection[str], *commits: str | None) -> set[str]:
        """The changed files that have a git filter, or had one in one of the commits."""
        git, index = self._objects.git, self._folder / "attributes-index"
        found = filtered_paths(git, self._env, changed)
        if has_attributes_file(changed):
            # Before 2.40, git can read a commit's attributes only from an index.
            for commit in set(filter(None, commits)):
                self._run("read-tree", commit, stdin=b"", code=0, GIT_INDEX_FILE=str(index))
                found |= filtered_paths(git, self._env, changed, index)
                index.unlink()
        return found

    def ignored(self, paths: set[str]) -> set[str]:
        """The paths that match an ignore rule, whether or not they are tracked."""
        stdin = joined([f"./{path}" for path in paths])
        output = self._run("check-ignore", "--no-index", "-z", "--stdin", stdin=stdin, code=1)
        return {path.removeprefix("./") for path in split(output)}

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, *arguments: str, stdin: bytes = b"", code: int = 0, **env: str) -> bytes:
        return self._objects.git.run(
            *arguments,
            cwd=self._repository.top,
            env=self._env | env,
            stdin=stdin,
            highest_code=code,
        )

    def _prepare(self, head: str | None) -> None:
        store, shared = self._objects.store, self._repository.common_dir / "info"
        if not (self._folder / "HEAD").exists():
            self.index_stamp = None
            for folder in (self._folder, self._folder / "info"):
                folder.mkdir(0o700, exist_ok=True)
            store.make_git_folder(self._folder, self._settings())
        self.excludes = read_if_there(shared / "exclude")
        own = re.sub(r"([\\*?\[ ])", r"\\\1", self._own_files or "")
        excludes = self.excludes + os.fsencode(f"\n/{own}\n" if own else "")
        store.write(self._folder / "info/exclude", excludes)
        store.write(self._folder / "info/attributes", read_if_there(shared / "attributes"))
        store.write(self._folder / "HEAD", f"{head or 'ref: refs/heads/none'}\n".encode())
        self._copy_index(head)

    def _settings(self) -> dict[str, str]:
        """The user's settings that affect how git reads files. None of them names a program."""
        found = read_settings(self._objects.git, self._repository, f"{_SHARED_SETTINGS}|{_FILTERS}")
        self._has_filters = any(name.startswith("filter.") for name in found)
        return found | _OWN_SETTINGS

    def _copy_index(self, head: str | None) -> None:
        index, copy = self._repository.index, self._folder / "index"
        if not (stamp := stamp_of(index)):
            copy.unlink(missing_ok=True)
            self.index_stamp, self._filtered = (), {}
            return
        if stamp == self.index_stamp:
            return
        status = index.stat()
        if status.st_size > MAX_INDEX_BYTES:
            raise SnapshotError(
                f"{self._repository.top} has too many files: its git index is over "
                f"{MAX_INDEX_BYTES // 10**6} MB. A sparse index would be smaller."
            )
        copy_index(self._repository, self._folder)
        # The copy keeps the index's time, which git uses to decide which files it must read again.
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        with copy.open("rb") as stream:
            stream.seek(max(0, status.st_size - 200))
            is_sparse = _SPARSE_INDEX in stream.read()
        if is_sparse and head:
            self._expand_index(head)
        # Git would not report changes to files marked assume-unchanged, so the copy loses that
        # mark.
        assumed = re.findall(rb"\0[a-z] ([^\0]+)", b"\0" + self._run("ls-files", "-v", "-z"))
        self._filtered = self._find_filtered() if self._has_filters else {}
        if assumed:
            names = b"\0".join(assumed) + b"\0"
            self._run("update-index", "--no-assume-unchanged", "-z", "--stdin", stdin=names)
        self.index_stamp = stamp

    def _expand_index(self, head: str) -> None:
        """Expands a sparse index into a full one."""
        # Git writes tree objects while it expands an index, which would update timestamps in the
        # project's repository. So it gets a temporary object folder with a copy of HEAD's trees.
        trees = self._folder / "trees"
        (trees / "pack").mkdir(0o700, parents=True)
        separate_objects = {
            "GIT_OBJECT_DIRECTORY": str(trees),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": "",
        }
        packing = ("pack-objects", "-q", "--revs", "--filter=blob:none", "--window=0", "--stdout")
        pack = self._objects.run(*packing, lines=[f"{head}^{{tree}}"])
        self._run("index-pack", "--stdin", stdin=pack, code=0, **separate_objects)
        self._run("update-index", "--force-write-index", stdin=b"", code=0, **separate_objects)
        shutil.rmtree(trees)

    def _find_filtered(self) -> dict[str, tuple[str, int, int]]:
        """The (version, mtime, size) that the index records for each file with a git filter."""
        others = (":(exclude,attr:!filter)", ":(exclude,attr:-filter)")
        output = self._run("ls-files", "-z", "--stage", "--debug", "--", ".", *others)
        return {
            os.fsdecode(path): (version.decode(), int(seconds) * 10**9 + int(nanos), int(size))
            for version, path, seconds, nanos, size in _STAT_RECORD.findall(output)
        }

    def _is_untouched(self, listed: StatusEntry) -> bool:
        """Whether a filtered file still has the time and size that the index records.

        Its content cannot be compared with the commit without running the filter.
        """
        file = self._repository.top / listed.path
        if not (listed.is_on_disk and os.path.lexists(file)):
            return False
        status = file.lstat()
        size = status.st_size % 2**32  # The index keeps only 32 bits of it.
        return self._filtered.get(listed.path) == (listed.committed, status.st_mtime_ns, size)


def _parse(output: bytes) -> Iterator[StatusEntry]:
    for record in split(output):
        if record.startswith("? ") and not record.endswith("/"):
            yield StatusEntry(record[2:], None)
        elif record.startswith("1 "):
            _, state, _, head_mode, mode, disk_mode, in_head, in_index, path = record.split(" ", 8)
            is_staged = state[0] in "AMT" and state[1] != "." and mode != SUBMODULE
            staged = (mode, in_index) if is_staged else None
            yield StatusEntry(path, version_of(head_mode, in_head), disk_mode != "000000", staged)
        elif record.startswith("u "):
            _, _, _, _, mode, _, disk_mode, _, ours, _, path = record.split(" ", 10)
            yield StatusEntry(path, version_of(mode, ours), disk_mode != "000000")
