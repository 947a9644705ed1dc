"""Reads from git what `shadowd review` needs: the base, its files and the commit messages.

Everything here blocks. Paths are relative to the top of the work tree.
"""

import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd.domain.errors import InvalidInputError, ToolError
from shadowd.masking.credential_files import is_credential
from shadowd.masking.text import mask
from shadowd.project.access import Project
from shadowd.project.diffs import as_text
from shadowd.project.git import Git, NoRepositoryError, SnapshotError, find_repository, split
from shadowd.project.objects import Objects, is_binary, normalized
from shadowd.project.rule_files import MAX_FILE_BYTES
from shadowd.project.snapshot_store import LINK

_GIT_SECONDS = 120
_MOST_COMMITS = 100
_MOST_LINKS = 16
CLONE_WHOLE = "Clone without --filter, since shadowd fetches nothing."
_FETCH_ALL = (
    "Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or check out with "
    "`fetch-depth: 0` (GitHub Actions) or `GIT_DEPTH: 0` (GitLab CI)."
)


class Branch:
    """The commits since the merge base with `base`. Without a `base`, there are none.

    `index` is the index that git has named for a hook. Raises `InvalidInputError` if the folder or
    `base` is unusable, and `SnapshotError` if git fails.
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
        """Git's own errors do not say that a partial clone lacks the object."""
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
        """The files that were asked for but whose content is not there, as in a partial clone."""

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
