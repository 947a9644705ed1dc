"""Reads from git what `shadowd review` needs: the diff, the commit messages and the base's files.

Everything here blocks. Paths are relative to the top of the work tree.
"""

import os
import posixpath
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd.domain.changes import FileDiff, Hunk, Line, Omission, Sign
from shadowd.domain.errors import InvalidInputError, ToolError
from shadowd.domain.snapshots import FileStep
from shadowd.masking.credential_files import is_credential
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.text import mask
from shadowd.project.access import Project
from shadowd.project.diffs import MAX_TEXT_BYTES, file_diffs, status_of
from shadowd.project.git import Git, NoRepositoryError, SnapshotError, find_repository, split
from shadowd.project.objects import (
    SUBMODULE,
    Objects,
    Version,
    is_binary,
    is_lfs_pointer,
    normalized,
)
from shadowd.project.rule_files import MAX_FILE_BYTES
from shadowd.project.snapshot import Difference, differences, is_withheld, take_snapshot
from shadowd.project.snapshot_store import LINK, SnapshotStore
from shadowd.project.status import GitStatus

_GIT_SECONDS = 120
_MOST_COMMITS = 100
_MOST_LINKS = 16
_SNIFFED_BYTES = 8000
_FETCH_ALL = (
    "Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or check out with "
    "`fetch-depth: 0` (GitHub Actions) or `GIT_DEPTH: 0` (GitLab CI)."
)


class Branch:
    """Compares the work tree with its merge base with `base`, or with HEAD if there is no `base`.

    Raises `InvalidInputError` if the folder or `base` is unusable, and `SnapshotError` if git
    fails.
    """

    def __init__(self, folder: Path, base: str | None, scratch: Path) -> None:
        self._git = Git(_GIT_SECONDS)
        try:
            self.repository = repository = find_repository(self._git, folder)
        except NoRepositoryError as error:
            raise InvalidInputError(
                f"{error} Run this in the project's folder, or start one with `git init`."
            ) from None
        except SnapshotError as error:
            if "must be run in a work tree" not in str(error):
                raise
            raise InvalidInputError(f"{folder} has no work tree. Run this in a checkout.") from None
        store = SnapshotStore(scratch, repository.top, repository.object_format)
        store.prepare()
        self._objects = Objects(self._git, repository, store)
        self.head = self.start = self._commit("HEAD")
        self.base_files: CommitFiles | None = None
        self.submodules: list[str] = []
        """The submodules that `changes` found committed or staged at a different commit."""
        self.staged_apart: list[str] = []
        """The files whose staged content differs from their content on disk. Set by `changes`."""
        self.filtered: set[str] = set()
        """The changed files that `changes` left unread because they have a git filter."""
        if base is not None:
            tip = self._base_tip(base)
            self.start = self._merge_base(base, tip)
            self.base_files = CommitFiles(self._objects, tip)

    def messages(self) -> list[str]:
        """The messages of the branch's most recent commits, oldest first."""
        if not self.head or self.head == self.start:
            return []
        self._git.restart_clock()
        output = self._objects.run(
            *("log", "-z", "--no-merges", "--reverse", f"-{_MOST_COMMITS}", "--format=%B"),
            f"{self.start}..{self.head}",
        )
        texts = output.decode(errors="replace").split("\0")
        return [text.strip() for text in texts if text.strip()]

    def changes(self, state_dir: Path, *, untracked: bool) -> list[FileDiff]:
        """The diff up to the files on disk, committed or not. Unread files have an `omission`."""
        self._git.restart_clock()
        status = _ReviewStatus(self._objects, state_dir)
        now = take_snapshot(self._objects, status, None)
        tracked = status.tracked()
        if not untracked:
            files = {path: it for path, it in now.files.items() if it.committed or path in tracked}
            now = replace(now, files=files)
        # With `began=0`, `differences` takes no new file for one that used to be ignored.
        base_snapshot = replace(now, head=self.start, files={}, began=0)
        found = differences(self._objects, status, base_snapshot, now)
        committed = self._objects.changes(self.start, now.head)
        at_start = {path: it.committed for path, it in now.files.items()}
        at_start |= {path: before for path, (before, _) in committed.items()}
        # After `git rm --cached` the file is still on disk, but merging the branch would delete it.
        for path in at_start.keys() - tracked - found.keys():
            if before := at_start[path]:
                found[path] = Difference(before, None, not is_credential(PurePosixPath(path)))
        self.filtered = status.filtered({*found, *now.files}, self.start, now.head) & found.keys()
        found |= {path: replace(found[path], known=False) for path in self.filtered}
        # A changed path that is a file on neither side is a submodule.
        moved_submodules = {path for path, versions in committed.items() if not any(versions)}
        self.submodules = sorted(
            moved_submodules.union(status.staged_submodules() if now.head else ())
        )
        self.staged_apart = [path for path, it in now.files.items() if it.staged]
        steps = [FileStep(path, it.before, it.after) for path, it in found.items() if it.known]
        unread = (self._unread(p, it.before, it.after) for p, it in found.items() if not it.known)
        diffs = [*self._diffs(steps), *unread]
        unknown = (diff.path for diff in diffs if diff.omission is Omission.UNKNOWN)
        self.filtered |= self._in_lfs({path: found[path] for path in unknown})
        return sorted(map(self._marked_if_binary, diffs), key=lambda diff: diff.path)

    def _in_lfs(self, found: Mapping[str, Difference]) -> set[str]:
        """The files whose old or new version is a Git LFS pointer."""
        sides = {path: (it.before, it.after) for path, it in found.items() if it.known}
        contents = self._objects.read(version for both in sides.values() for version in both)
        pointers = {version for version, content in contents.items() if is_lfs_pointer(content)}
        return {path for path, both in sides.items() if not pointers.isdisjoint(both)}

    def _diffs(self, steps: Sequence[FileStep]) -> Iterator[FileDiff]:
        """Calls `file_diffs` again for the files that did not fit within the limits of one call."""
        while steps:
            self._git.restart_clock()
            diffs = file_diffs(self._objects, steps)
            left = [diff for diff in diffs if diff.omission is Omission.TOO_LARGE]
            if len(left) == len(diffs):
                yield from diffs
                return
            yield from (diff for diff in diffs if diff.omission is not Omission.TOO_LARGE)
            names = {name for diff in left for name in (diff.path, diff.old_path)}
            steps = [step for step in steps if step.path in names]

    def _unread(self, path: str, before: Version, after: Version) -> FileDiff:
        """The diff of a file whose content cannot be shown.

        For a credential file, it gives only the line number and the kind of a newly added
        credential.
        """
        diff = FileDiff(path=path, status=status_of([(before, after)]), omission=Omission.TOO_LARGE)
        if path in self.filtered:
            return replace(diff, omission=Omission.UNKNOWN)
        if not is_credential(PurePosixPath(path)):
            return diff
        diff = replace(diff, omission=Omission.CREDENTIAL_FILE)
        known = self._objects.read(it for it in (before, after) if not is_withheld(it))
        now = self._on_disk(path, MAX_TEXT_BYTES) if is_withheld(after) else known.get(after or "")
        old, new = (_text(content or b"") for content in (known.get(before or ""), now))
        if not (kind := leaked_credential(path, old, new)):
            return diff
        lines = enumerate(new.split("\n"), 1)
        number = next((n for n, line in lines if leaked_credential(path, old, line)), 1)
        return replace(diff, hunks=(Hunk((Line(Sign.ADDED, "[REDACTED]", number, kind),)),))

    def _marked_if_binary(self, diff: FileDiff) -> FileDiff:
        """Marks an unread file as binary if it is, so that it is not counted as skipped code."""
        if diff.omission in (Omission.TOO_LARGE, Omission.UNKNOWN):
            start = self._on_disk(diff.path, _SNIFFED_BYTES)
            if is_binary(normalized(start)) or is_lfs_pointer(start):
                return replace(diff, omission=Omission.BINARY)
        return diff

    def _on_disk(self, path: str, most: int) -> bytes:
        file = self.repository.top / path
        with suppress(OSError):
            if file.is_file() and not file.is_symlink():
                with file.open("rb") as stream:
                    return stream.read(most)
        return b""

    def _commit(self, name: str) -> str | None:
        if not name or name.startswith(("-", "^")) or ".." in name:
            return None
        try:
            found = self._objects.ask_project("rev-parse", "-q", "--verify", f"{name}^{{commit}}")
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
        if found := self._objects.run("merge-base", tip, self.head, highest_code=1).split():
            return found[0].decode()
        if self._is_shallow:
            raise InvalidInputError(
                f"This clone is too shallow to hold the merge base with `{base}`. {_FETCH_ALL}"
            )
        raise InvalidInputError(
            f"`{base}` and HEAD have no commit in common. Name the branch that this one came from."
        )


class _ReviewStatus(GitStatus):
    """Adds the questions that a review asks. Call `uncommitted` first, which copies the index."""

    def tracked(self) -> set[str]:
        return set(split(self._run("ls-files", "-z")))

    def staged_submodules(self) -> list[str]:
        options = ("--cached", "-z", "--no-renames", "--ignore-submodules=none")
        records = split(self._run("diff-index", *options, "HEAD", "--"))
        changed = zip(records[::2], records[1::2], strict=True)
        return [path for header, path in changed if SUBMODULE in header[1:].split()[:2]]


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
        return _text(content[:MAX_FILE_BYTES])

    def files_under(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._files.under(self._prefix + folder)]


def _text(content: bytes) -> str:
    return normalized(content).decode(errors="replace")
