"""Reads from git what `shadowd review` needs: the base, the commits, the index and submodules.

Everything here blocks. Paths are relative to the top of the work tree.
"""

import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from shadowd.domain.errors import InvalidInputError, ToolError
from shadowd.masking.credential_files import is_credential
from shadowd.masking.text import mask
from shadowd.project.access import Project
from shadowd.project.diffs import as_text
from shadowd.project.git import (
    Git,
    NoRepositoryError,
    SnapshotError,
    find_repository,
    joined,
    split,
)
from shadowd.project.objects import SUBMODULE, Objects, Version, is_binary, normalized, version_of
from shadowd.project.rule_files import MAX_FILE_BYTES
from shadowd.project.snapshot_store import LINK
from shadowd.project.status import GitStatus

_GIT_SECONDS = 120
_MOST_COMMITS = 100
_MOST_LINKS = 16
CLONE_WHOLE = "Clone without --filter, since shadowd fetches nothing."
_FETCH_ALL = (
    "Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or check out with "
    "`fetch-depth: 0` (GitHub Actions) or `GIT_DEPTH: 0` (GitLab CI)."
)
_RAW = ("--raw", "-z", "--no-renames", "--no-abbrev")


class Branch:
    """The commits since the merge base with `base`. Without a `base`, there are none.

    Inside a git hook, `index` is the index file that git passed to the hook. The constructor raises
    `InvalidInputError` if the folder or `base` is unusable, and `SnapshotError` if git fails.
    """

    def __init__(self, folder: Path, base: str | None, scratch: Path, index: Path | None) -> None:
        self._git = Git(_GIT_SECONDS)
        try:
            repository = replace(find_repository(self._git, folder), hook_index=index)
        except NoRepositoryError as error:
            raise InvalidInputError(
                f"{error} Run this in the project's folder, or start one with `git init`."
            ) from None
        except SnapshotError as error:
            if "must be run in a work tree" not in str(error):
                raise
            raise InvalidInputError(f"{folder} has no work tree. Run this in a checkout.") from None
        self.repository = repository
        self.objects = Objects.prepared(self._git, repository, scratch)
        self.head = self.start = self._commit("HEAD")
        self.base_files: CommitFiles | None = None
        if base is not None:
            tip = self._base_tip(base)
            self.start = self._merge_base(base, tip)
            with self.explaining_partial_clone():
                self.base_files = CommitFiles(self.objects, tip)

    @contextmanager
    def explaining_partial_clone(self) -> Iterator[None]:
        """Adds an explanation to git errors in a partial clone, where objects may be missing."""
        try:
            yield
        except SnapshotError as error:
            if not any((self.repository.common_dir / "objects/pack").glob("*.promisor")):
                raise
            raise SnapshotError(f"This is a partial clone, and {error}. {CLONE_WHOLE}") from None

    def messages(self) -> list[str]:
        """The messages of the branch's most recent commits, oldest first."""
        if not self.head or self.head == self.start:
            return []
        self._git.restart_clock()
        output = self.objects.run(
            *("log", "-z", "--no-merges", "--reverse", f"-{_MOST_COMMITS}", "--format=%B"),
            f"{self.start}..{self.head}",
        )
        texts = output.decode(errors="replace").split("\0")
        return [text.strip() for text in texts if text.strip()]

    def _commit(self, name: str) -> str | None:
        if not name or name.startswith(("-", "^")) or ".." in name:
            return None
        try:
            found = self.objects.ask_project("rev-parse", "-q", "--verify", f"{name}^{{commit}}")
        except SnapshotError:
            if name == "HEAD":
                raise
            # Git fails for names such as `@{upstream}` on a branch that has no upstream.
            return None
        return next(iter(found), None)

    @property
    def _is_shallow(self) -> bool:
        return (self.repository.common_dir / "shallow").exists()

    def _base_tip(self, base: str) -> str:
        if tip := self._commit(base):
            return tip
        name = mask(base)
        if self._commit(f"origin/{base}"):
            fix = f"Did you mean `--base origin/{name}`?"
        elif self._is_shallow:
            fix = f"This clone is shallow. {_FETCH_ALL}"
        else:
            fix = "Name a branch, tag or commit (`git branch -a` lists some), or `git fetch` it."
        raise InvalidInputError(f"`{name}` is no commit in this repository. {fix}")

    def _merge_base(self, base: str, tip: str) -> str:
        if self.head is None:
            raise InvalidInputError("This branch has no commit yet, so leave out --base.")
        # Only the project's own git folder knows of grafts and `refs/replace`.
        if found := self.objects.ask_project("merge-base", tip, self.head):
            return found[0]
        if self._is_shallow:
            raise InvalidInputError(
                f"This clone is too shallow to hold the merge base with `{base}`. {_FETCH_ALL}"
            )
        raise InvalidInputError(
            f"`{base}` and HEAD have no commit in common. Name the branch that this one came from."
        )


class CommitFiles:
    """Reads the files of one commit. A link is followed only if its target is in the commit."""

    def __init__(self, objects: Objects, commit: str) -> None:
        self._objects = objects
        self._lock = threading.Lock()
        self._contents: dict[str, bytes | None] = {}
        self._entries: dict[str, tuple[str, str]] = {}
        for record in split(objects.run("ls-tree", "-r", "-t", "-z", commit)):
            header, _, path = record.partition("\t")
            mode, kind, name = header.split()
            self._entries[path] = (LINK if mode == LINK else kind, name)
        self.missing: set[str] = set()
        """The requested files whose content is missing, as can happen in a partial clone."""

    def has(self, path: str) -> bool:
        """Whether the path exists in the commit. A broken link counts as existing."""
        return path in self._entries or self._resolved(path) in self._entries

    def is_folder(self, path: str) -> bool:
        return self._entries.get(self._resolved(path) or "", ("",))[0] == "tree"

    def content(self, path: str) -> bytes | None:
        kind, name = self._entries.get(self._resolved(path) or "", ("", ""))
        return self._blob(path, name) if kind == "blob" else None

    def under(self, folder: str) -> list[str]:
        """The files and links at any depth in the folder, with paths relative to it."""
        prefix = f"{self._resolved(folder) or folder}/"
        inside = ((path, it) for path, it in self._entries.items() if path.startswith(prefix))
        return [path.removeprefix(prefix) for path, (kind, _) in inside if kind != "tree"]

    def holds_credentials(self, path: str) -> bool:
        return is_credential(PurePosixPath(self._resolved(path) or path))

    def is_filtered(self, path: str) -> bool:
        """Whether the file has a git filter. If git cannot tell, it is taken to have one."""
        top = self._objects.repository.top
        try:
            return Project(str(top)).is_filtered(top / (self._resolved(path) or path))
        except ToolError:
            return True

    def _resolved(self, path: str) -> str | None:
        for _ in range(_MOST_LINKS):
            parts = path.split("/")
            steps = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            link = next((it for it in steps if self._entries.get(it, ("",))[0] == LINK), None)
            if link is None:
                return path
            target = os.fsdecode(self._blob(link, self._entries[link][1]) or b"/")
            path = posixpath.normpath(
                posixpath.join(posixpath.dirname(link), target) + path.removeprefix(link)
            )
        return None

    def _blob(self, path: str, name: str) -> bytes | None:
        with self._lock:
            if name not in self._contents:
                self._objects.git.restart_clock()
                self._contents[name] = self._objects.read([name]).get(name)
            if self._contents[name] is None:
                self.missing.add(path)
            return self._contents[name]


class CommitRules:
    """A `RuleSource` for the project at `prefix` in a commit."""

    def __init__(self, files: CommitFiles, prefix: str) -> None:
        self._files = files
        self._prefix = prefix

    def read(self, path: str) -> str | None:
        path = self._prefix + path
        content = None if self._files.holds_credentials(path) else self._files.content(path)
        if content is None or is_binary(normalized(content)) or self._files.is_filtered(path):
            return None
        return as_text(normalized(content[:MAX_FILE_BYTES]))

    def files_under(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._files.under(self._prefix + folder)]


class PathChange(NamedTuple):
    path: str
    old_mode: str
    mode: str
    before: Version
    after: Version


class BranchStatus(GitStatus):
    """Adds the git queries that `shadowd review` needs. Call `prepare` first to copy the index."""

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
        # Uncommitted edits in submodules are ignored. To find them, git would run programs named in
        # the submodule's config.
        options += ("--ignore-submodules=dirty", "--ita-invisible-in-index")
        tree = commit or self._repository.empty_tree
        return _parse(self._run("diff-index", *_RAW, *options, tree, "--"))

    def between(self, start: str | None, head: str | None) -> list[PathChange]:
        """Returns the net changes from `start` to `head`."""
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
        """Checks out the staged files into a temporary folder, and returns that folder.

        Returns None if the files on disk already match the index. Ignored paths such as
        `node_modules` are linked into the folder, so that commands can run there.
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
        # A `.git` file lets commands in the copy use git. It is left out if `core.worktree` is set,
        # as in a submodule, because git would then use the real files.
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
