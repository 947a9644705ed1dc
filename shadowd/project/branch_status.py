"""The questions that `shadowd review` asks git about the index, the commits and submodules."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shadowd.project.git import find_repository, joined, split
from shadowd.project.objects import SUBMODULE, Objects, Version, version_of
from shadowd.project.status import GitStatus

_RAW = ("--raw", "-z", "--no-renames", "--no-abbrev")


class PathChange(NamedTuple):
    path: str
    old_mode: str
    mode: str
    before: Version
    after: Version


class BranchStatus(GitStatus):
    """Adds the questions that a review asks. Call `prepare` first, which copies the index."""

    def __init__(self, objects: Objects, state_dir: Path) -> None:
        super().__init__(objects, state_dir)
        self._state_dir = state_dir

    def prepare(self, head: str | None) -> None:
        self._prepare(head)

    def tracked(self) -> set[str]:
        return set(split(self._run("ls-files", "-z")))

    def has_conflicts(self) -> bool:
        return bool(self._run("ls-files", "--unmerged"))

    def compare(self, commit: str | None, *options: str) -> list[PathChange]:
        """Compares a commit with the disk, or with the index if the option is `--cached`."""
        # To see edits inside a submodule, git would run the programs that the submodule names.
        options += ("--ignore-submodules=dirty", "--ita-invisible-in-index")
        tree = commit or self._repository.empty_tree
        return _parse(self._run("diff-index", *_RAW, *options, tree, "--"))

    def between(self, start: str | None, head: str | None) -> list[PathChange]:
        """What the commits after `start` change in all."""
        if start == head:
            return []
        trees = (commit or self._repository.empty_tree for commit in (start, head))
        return _parse(self._objects.run("diff-tree", "-r", *_RAW, *trees))

    def history(self, start: str | None, head: str | None) -> list[PathChange]:
        """What each of the commits after `start` changes."""
        if start == head:
            return []
        return _parse(self._objects.run("log", *_RAW, "--format=", f"{start}..{head}"))

    def nested_repositories(self) -> list[str]:
        untracked = split(self._run("ls-files", "-z", "--others", "--exclude-standard"))
        return [path.removesuffix("/") for path in untracked if path.endswith("/")]

    def edited_submodules(self) -> Iterator[str]:
        """The submodules in which something is uncommitted."""
        git = self._objects.git
        for path in self._submodules():
            if not (folder := self._repository.top / path).joinpath(".git").exists():
                continue
            objects = Objects.prepared(git, find_repository(git, folder), self._folder)
            head = next(iter(objects.ask_project("rev-parse", "-q", "--verify", "HEAD")), None)
            if GitStatus(objects, self._state_dir).uncommitted(head):
                yield path

    def converts(self, path: str, version: Version) -> bool:
        """Whether git would convert the file on disk as it commits it, as with `core.autocrlf`."""
        if not (self._repository.top / path).is_file():
            return False
        return self._run("hash-object", "--", path).decode().strip() != version

    def staged_copy(self) -> Path | None:
        """Writes out the index if tracked files on disk differ from it, and returns the folder.

        What git does not hold, such as `node_modules`, is linked, so that commands can run there.
        """
        top, copy = self._repository.top, self._folder / "staged" / self._repository.top.name
        self._run("update-index", "-q", "--ignore-submodules", "--refresh", code=1)
        edited = split(self._run("diff-files", "-z", "--name-only", "--ignore-submodules=all"))
        if not set(edited) - self.filtered(edited):
            return None
        tracked = self.tracked()
        linked = {*self._submodules(), *self.filtered(tracked)}
        copy.mkdir(parents=True)
        options = (f"--prefix={copy.as_posix()}/", "-z", "--stdin", "--ignore-skip-worktree-bits")
        self._run("checkout-index", *options, stdin=joined(sorted(tracked - linked)))
        ignored = ("--others", "--ignored", "--exclude-standard", "--directory")
        for path in sorted({*linked, *split(self._run("ls-files", "-z", *ignored))}):
            with suppress(OSError):
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                os.symlink(top / path, copy / path, target_is_directory=(top / path).is_dir())
        # With `core.worktree`, as in a submodule, this would lead git back to the real files.
        if not self._objects.ask_project("config", "core.worktree"):
            (copy / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(self._repository.git_dir))
        return copy

    def _submodules(self) -> list[str]:
        entries = split(self._run("ls-files", "-z", "--stage"))
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]


def _parse(output: bytes) -> list[PathChange]:
    records, changes = split(output), []
    for header, path in zip(records[::2], records[1::2], strict=True):
        old_mode, mode, before, after, state = header.strip()[1:].split()
        if state != "U":
            versions = version_of(old_mode, before), version_of(mode, after)
            changes.append(PathChange(path, old_mode, mode, *versions))
    return changes
