"""Reads and compares file contents, from the snapshot store and the project's repository."""

import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, TypeAlias

from shadowd.domain.text import decode
from shadowd.domain.types import frozen
from shadowd.project.git import Git, Repository, SnapshotError, quoted, split
from shadowd.project.snapshot_store import MAX_FILE_BYTES, SnapshotStore

Version: TypeAlias = str | None
"""The id of a file's content, or None for no file."""
RawChange: TypeAlias = tuple[str, Version, Version, str]
"""A changed file: (path, old version, new version, new mode)."""

SUBMODULE = "160000"
_COMMITS_REMEMBERED = 200
_MOST_BYTES_READ = 20_000_000
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w{64})\n")
_EXPANDED_ID = re.compile(rb"\$Id: [0-9a-f]{40,64} \$")


class Objects:
    """Runs git in the snapshot store, with the project's objects available for reading.

    Never run a command that writes objects here. If the project already has such an object, git
    would update its timestamp in the project's repository.
    """

    def __init__(self, git: Git, repository: Repository, store: SnapshotStore) -> None:
        self.git = git
        self.repository = repository
        self.store = store
        self._commit_changes: dict[str, list[RawChange]] = {}
        self.env = {
            "GIT_DIR": str(store.folder),
            "GIT_OBJECT_DIRECTORY": str(store.objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(str(repository.common_dir / "objects")),
            "GIT_SHALLOW_FILE": str(repository.common_dir / "shallow"),
        }

    @classmethod
    def prepared(cls, git: Git, repository: Repository, folder: Path) -> Self:
        """Creates the repository's store in a state or scratch folder, if it is not there yet."""
        store = SnapshotStore(folder, repository.top, repository.object_format)
        store.prepare()
        return cls(git, repository, store)

    def run(self, *arguments: str, lines: Iterable[str] = (), highest_code: int = 0) -> bytes:
        stdin = "".join(f"{line}\n" for line in lines).encode()
        return self.git.run(
            *arguments, cwd=self.store.folder, env=self.env, stdin=stdin, highest_code=highest_code
        )

    def sizes(self, versions: Iterable[Version]) -> dict[str, int]:
        """The size in bytes of each version. Versions that cannot be found are left out."""
        if not (wanted := [each for each in dict.fromkeys(versions) if each]):
            return {}
        found = map(
            str.split, self.run("cat-file", "--batch-check", lines=wanted).decode().split("\n")
        )
        return {fields[0]: int(fields[2]) for fields in found if len(fields) == 3}

    def read(self, versions: Iterable[Version]) -> dict[str, bytes]:
        """Reads the versions that exist. Past the size limits, the largest are left out."""
        sizes, wanted, total = self.sizes(versions), [], 0
        for version in sorted(sizes, key=sizes.__getitem__):
            total += sizes[version]
            if sizes[version] <= MAX_FILE_BYTES and total <= _MOST_BYTES_READ:
                wanted.append(version)
        output = self.run("cat-file", "--batch", lines=wanted) if wanted else b""
        contents, position = {}, 0
        for version in wanted:
            start = output.index(b"\n", position) + 1
            if output.endswith(b" missing\n", position, start):
                position = start
            else:
                contents[version] = output[start : start + sizes[version]]
                position = start + sizes[version] + 1
        return contents

    def copy_to_store(self, versions: Iterable[str]) -> None:
        """Copies versions from the project's repository, where `git gc` could delete them."""
        for content in self.read(it for it in versions if not self.store.mark_used(it)).values():
            self.store.put(content)

    def changes(self, old: str | None, new: str | None) -> dict[str, tuple[Version, Version]]:
        """The (old, new) versions of files that differ between two commits. None is no commit."""
        return {path: (before, after) for path, before, after, _ in self._raw_changes(old, new)}

    def changes_in(self, commit: str) -> list[RawChange]:
        """The files that a commit or a stash changes, including a stash's untracked files."""
        if commit not in self._commit_changes:
            line = self.run("rev-list", "--ignore-missing", "--no-walk", "--parents", commit)
            names = line.decode().split()
            found = self._raw_changes(next(iter(names[1:]), None), commit) if names else []
            if len(self._commit_changes) >= _COMMITS_REMEMBERED:
                self._commit_changes.clear()
            self._commit_changes[commit] = found + self._raw_changes(
                None, next(iter(names[3:]), None)
            )
        return self._commit_changes[commit]

    def _raw_changes(self, old: str | None, new: str | None) -> list[RawChange]:
        if old == new:
            return []
        empty = self.repository.empty_tree
        output = self.run("diff-tree", "-r", "-z", "--no-renames", old or empty, new or empty)
        records, found = split(output), []
        for header, path in zip(records[::2], records[1::2], strict=True):
            old_mode, mode, before, after, _ = header[1:].split()
            found.append((path, version_of(old_mode, before), version_of(mode, after), mode))
        return found

    def ask_project(self, *arguments: str) -> list[str]:
        """Runs git in the project's own repository, and returns the words that it prints.

        Use this only for commands that look up names. An unknown name gives an empty list.
        """
        output = self.git.run(*arguments, cwd=self.repository.top, highest_code=1)
        return [os.fsdecode(word) for word in output.split()]


def version_of(mode: str, name: str) -> Version:
    return None if mode in ("000000", SUBMODULE) else name


def normalized(content: bytes) -> bytes:
    """Undoes what git may convert at checkout: the encoding, CRLF and an expanded `$Id$`."""
    if (decoded := decode(content, "backslashreplace")).mark:
        content = decoded.text.encode()
    if is_binary(content):
        return content
    return _EXPANDED_ID.sub(b"$Id$", content.replace(b"\r\n", b"\n"))


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def is_lfs_pointer(content: bytes) -> bool:
    """Whether this is the small pointer that Git LFS commits in place of a file."""
    return _LFS_POINTER.match(content) is not None


def same_content(one: bytes | None, other: bytes | None) -> bool:
    """Whether two contents are equal apart from git's conversions. False if either is None."""
    if one is None or other is None:
        return False
    for pointer, content in ((one, other), (other, one)):
        if (lfs := _LFS_POINTER.match(pointer)) and not is_lfs_pointer(content):
            return lfs[1].decode() == hashlib.sha256(content).hexdigest()
    return normalized(one) == normalized(other)


_HEADER = re.compile(
    rb"\n(?:diff --git \S+ \S*?(\d+)(?=\n)|@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@)"
)
_CONFLICT_MARKER = re.compile(rb"(?m)^(?:<{7}|={7}|>{7}|\|{7})(?: .*)?$\n?")


@frozen
class LineEdit:
    """A range of lines in the old text, and the range that replaced it. Lines count from 0."""

    old: range
    new: range


class LineDiffer:
    """Runs git's line diff and three-way merge on contents in memory."""

    def __init__(self, git: Git, scratch: Path) -> None:
        self._git = git
        self._scratch = scratch

    def between(self, pairs: Sequence[tuple[bytes, bytes]]) -> list[list[LineEdit]]:
        """The edits for each (old, new) pair. One git process compares all the pairs."""
        edits: list[list[LineEdit]] = [[] for _ in pairs]
        if not pairs:
            return edits
        files = {f"{side}/{n}": it[i] for n, it in enumerate(pairs) for i, side in enumerate("ab")}
        output = self._run(files, "diff", "--no-index", "--no-renames", "--text", "-U0", "a", "b")
        current: list[LineEdit] = []
        for number, *fields in _HEADER.findall(b"\n" + output):
            if number:
                current = edits[int(number)]
            else:
                current.append(LineEdit(_lines(*fields[:2]), _lines(*fields[2:])))
        return edits

    def renames(self, deleted: Sequence[bytes], new: Sequence[bytes]) -> dict[int, int]:
        """Maps the index of each content in `new` to that of a similar one in `deleted`, if any."""
        if not deleted or not new:
            return {}
        files = {f"a/gone-{n}": content for n, content in enumerate(deleted)}
        files |= {f"b/new-{n}": content for n, content in enumerate(new)}
        options = ("--no-index", "-M", "--name-status", "--diff-filter=R", "-z")
        names = split(self._run(files, "diff", *options, "a", "b"))
        numbers = [int(name.rpartition("-")[2]) for name in names if "-" in name]
        return dict(zip(numbers[1::2], numbers[::2], strict=True))

    def merge(self, base: bytes, ours: bytes, theirs: bytes, *, union: bool) -> bytes | None:
        """A three-way merge. A conflict gives None, unless `union` keeps both of its sides."""
        base, ours, theirs = map(normalized, (base, ours, theirs))
        if base in (ours, theirs) or ours == theirs:
            return theirs if base == ours else ours
        if any(map(is_binary, (base, ours, theirs))):
            return None
        options = ["--union"] if union else []
        files = {"ours": ours, "base": base, "theirs": theirs}
        try:
            return self._run(files, "merge-file", "-p", *options, *files, highest_code=0)
        except SnapshotError:
            self._git.check_time()
            return None

    def _run(self, files: dict[str, bytes], *arguments: str, highest_code: int = 1) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name)
            for side in "ab":
                (folder / side).mkdir()
            for path, content in files.items():
                (folder / path).write_bytes(content)
            # `GIT_DIR` names no real folder, so git ignores any enclosing repository's settings.
            env = {"GIT_DIR": str(folder / "none")}
            return self._git.run(*arguments, cwd=folder, env=env, highest_code=highest_code)


def distance(one: bytes, other: bytes) -> int:
    """Counts the lines that only one text has, ignoring their order and conflict markers."""
    lines = Counter(without_markers(normalized(one)).splitlines())
    lines.subtract(without_markers(normalized(other)).splitlines())
    return sum(map(abs, lines.values()))


def without_markers(text: bytes) -> bytes:
    return _CONFLICT_MARKER.sub(b"", text) if b"<<<<<<< " in text else text


def _lines(first: bytes, count: bytes) -> range:
    length = int(count or 1)
    start = int(first) - bool(length)
    return range(start, start + length)
