"""Reads contents and commits, from the store and from the project's own objects."""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

from shadowd.domain.text import decode
from shadowd.project.git import Git, Repository, quoted, split
from shadowd.project.snapshot_store import MAX_FILE_BYTES, SnapshotStore

Version: TypeAlias = str | None
"""The id of a file's content, or None for no file."""
RawChange: TypeAlias = tuple[str, Version, Version, str]
"""A path, its two versions and its new mode."""

SUBMODULE = "160000"
_COMMITS_REMEMBERED = 100
_MOST_BYTES_READ = 20_000_000
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w{64})\n")
_EXPANDED_ID = re.compile(rb"\$Id: [0-9a-f]{40,64} \$")


class Objects:
    """No command that writes an object may run here: git would touch the project's copy of it."""

    def __init__(self, git: Git, repository: Repository, store: SnapshotStore) -> None:
        self.git = git
        self.repository = repository
        self.store = store
        self._brought: dict[str, list[RawChange]] = {}
        self.env = {
            "GIT_DIR": str(store.folder),
            "GIT_OBJECT_DIRECTORY": str(store.objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(str(repository.common_dir / "objects")),
            "GIT_SHALLOW_FILE": str(repository.common_dir / "shallow"),
        }

    def run(self, *arguments: str, lines: Iterable[str] = (), highest_code: int = 0) -> bytes:
        stdin = "".join(f"{line}\n" for line in lines).encode()
        return self.git.run(
            *arguments, cwd=self.store.folder, env=self.env, stdin=stdin, highest_code=highest_code
        )

    def sizes(self, versions: Iterable[Version]) -> dict[str, int]:
        """Of those that can be found."""
        if not (wanted := [each for each in dict.fromkeys(versions) if each]):
            return {}
        found = map(
            str.split, self.run("cat-file", "--batch-check", lines=wanted).decode().split("\n")
        )
        return {fields[0]: int(fields[2]) for fields in found if len(fields) == 3}

    def read(self, versions: Iterable[Version]) -> dict[str, bytes]:
        """Leaves out what is missing or too large, and the largest when all are too much."""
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

    def changes(self, old: str | None, new: str | None) -> dict[str, tuple[Version, Version]]:
        """The files that differ between two commits. None stands for no commit."""
        return {path: (before, after) for path, before, after, _ in self._raw_changes(old, new)}

    def brought_by(self, commit: str) -> list[RawChange]:
        """Also for a stash, whose third parent holds its untracked files."""
        if commit not in self._brought:
            line = self.run("rev-list", "--ignore-missing", "--no-walk", "--parents", commit)
            names = line.decode().split()
            found = self._raw_changes(next(iter(names[1:]), None), commit) if names else []
            if len(self._brought) >= _COMMITS_REMEMBERED:
                self._brought.clear()
            self._brought[commit] = found + self._raw_changes(None, next(iter(names[3:]), None))
        return self._brought[commit]

    def _raw_changes(self, old: str | None, new: str | None) -> list[RawChange]:
        if old == new:
            return []
        empty = hashlib.new(self.repository.object_format, b"tree 0\0").hexdigest()
        output = self.run("diff-tree", "-r", "-z", "--no-renames", old or empty, new or empty)
        records, found = split(output), []
        for header, path in zip(records[::2], records[1::2], strict=True):
            old_mode, mode, before, after, _ = header[1:].split()
            found.append((path, version_of(old_mode, before), version_of(mode, after), mode))
        return found

    def project_says(self, *arguments: str) -> list[str]:
        """For commands that only resolve names. Nothing if the name is not there."""
        output = self.git.run(*arguments, cwd=self.repository.top, highest_code=1)
        return os.fsdecode(output).split()


def version_of(mode: str, name: str) -> Version:
    return None if mode in ("000000", SUBMODULE) else name


def normalized(content: bytes) -> bytes:
    """Without what git converts as it checks a text out."""
    if (decoded := decode(content)).mark:
        content = decoded.text.encode()
    if is_binary(content):
        return content
    return _EXPANDED_ID.sub(b"$Id$", content.replace(b"\r\n", b"\n"))


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def is_pointer(content: bytes) -> bool:
    """What Git LFS commits in place of a file."""
    return _LFS_POINTER.match(content) is not None


def are_alike(one: bytes | None, other: bytes | None) -> bool:
    """False if either could not be read."""
    if one is None or other is None:
        return False
    for pointer, content in ((one, other), (other, one)):
        if (lfs := _LFS_POINTER.match(pointer)) and not is_pointer(content):
            return lfs[1].decode() == hashlib.sha256(content).hexdigest()
    return normalized(one) == normalized(other)
