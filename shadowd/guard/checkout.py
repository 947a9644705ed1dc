"""What git says about one work tree. Nothing here changes the repository or reaches a remote."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from shadowd.project.git import Git, SnapshotError, ask_git_folder, find_repository, split
from shadowd.project.objects import Objects
from shadowd.project.status import GitStatus


class Checkout(GitStatus):
    """The git status of a work tree, with absolute paths.

    A tool call can hold several commands. The attributes track what the earlier ones would have
    changed, so that later ones are judged against that state.
    """

    def __init__(self, git: Git, top: str, scratch: Path, state_dir: Path) -> None:
        self.top, self.repository = top, find_repository(git, Path(top))
        self.objects = Objects.prepared(git, self.repository, scratch)
        super().__init__(self.objects, state_dir)
        self.put_away: set[str] = set()
        """The files that earlier commands of the tool call would commit or stash."""
        self.added: set[str] = set()
        self.unstashed: list[str] = []
        """The stashes that earlier commands would pop. Their content would then be uncommitted."""
        self.moved: dict[str, str] = {}
        """The refs that earlier commands would create or move. A deleted ref maps to ""."""
        self.is_fetched = False

    def ask(self, *arguments: str) -> list[str]:
        """Runs a git query about refs or commits, without the network, and returns its lines."""
        offline = ("-c", "protocol.allow=never")
        return ask_git_folder(self.objects.git, self.repository.git_dir, *offline, *arguments)

    def answer(self, *arguments: str) -> str:
        """The one line that git answers, or "" if it has none."""
        try:
            return "".join(self.ask(*arguments)[:1])
        except SnapshotError:
            self.objects.git.check_time()
            return ""

    def commit(self, name: str) -> str:
        return self.answer("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def look(self, folder: str, *arguments: str) -> bytes:
        """Runs a command that reads files, on a copy of the index."""
        # Reading `changed` creates the copy of the index.
        _ = self.changed
        env = self._env | {"GIT_OPTIONAL_LOCKS": "0"}
        return self.objects.git.run(*arguments, cwd=Path(folder), env=env)

    def matching(self, folder: str, pathspecs: Sequence[str], *options: str) -> set[str]:
        """The files that `git ls-files` lists."""
        output = self.look(folder, "ls-files", "-z", "--full-name", *options, "--", *pathspecs)
        return self.absolute(split(output))

    def absolute(self, names: Iterable[str]) -> set[str]:
        return {os.path.normpath(os.path.join(self.top, name)) for name in names}

    @cached_property
    def head(self) -> str:
        return self.commit("HEAD")

    @cached_property
    def branch(self) -> str:
        """The full name of the branch that is checked out, or HEAD."""
        return self.answer("symbolic-ref", "-q", "HEAD") or "HEAD"

    @cached_property
    def refs(self) -> dict[str, str]:
        lines = self.ask("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
        return {fields[0]: fields[1] for fields in map(str.split, lines) if len(fields) == 2}

    @cached_property
    def stashes(self) -> list[str | set[str]]:
        """The stashes, newest first. An existing stash is a commit id, and a stash that the tool
        call would make is a set of files."""
        return [*self.ask("rev-list", "-g", "refs/stash")] if "refs/stash" in self.refs else []

    @cached_property
    def changed(self) -> set[str]:
        """The files with uncommitted content, untracked ones included."""
        entries = self.uncommitted(self.head or None)
        return self.absolute(it.path for it in entries if it.is_on_disk or it.staged)

    @cached_property
    def tracked(self) -> set[str]:
        return self.matching(self.top, ())

    @cached_property
    def tracked_folders(self) -> set[str]:
        return _folders_of(self.tracked)

    @cached_property
    def unignored(self) -> set[str]:
        """The files that git sees, and the folders above them."""
        return self.tracked | self.tracked_folders | self.changed | _folders_of(self.changed)

    def only_in(self, name: str, *kept: str) -> list[str]:
        """The commits that would be in no branch, tag or remote if this ref were gone."""
        if not (tip := self.head if name == "HEAD" else self.refs.get(name, "")):
            return []
        others = {ref: it for ref, it in (self.refs | self.moved).items() if ref != name}
        others.pop("refs/stash", None)
        lines = [tip, *(f"^{commit}" for commit in (*others.values(), *kept) if commit)]
        return self.objects.run("rev-list", "--stdin", lines=lines).decode().split()

    def is_applied(self, tip: str, onto: str) -> bool:
        """Whether a branch's changes are in another commit, as after a squash or a rebase."""
        if not (onto and (base := self.answer("merge-base", tip, onto))):
            return False
        own = self.objects.changes(base, tip)
        if own.keys().isdisjoint(self.objects.changes(onto, tip)):
            return bool(own)
        unpicked = ("--cherry-pick", "--right-only", "--no-merges", "-1", f"{onto}...{tip}")
        return not self.objects.run("rev-list", *unpicked)

    def described(self, commits: Sequence[str]) -> list[list[str]]:
        """Each commit's id, author's address, author's time and subject."""
        listing = ("rev-list", "--stdin", "--no-walk=unsorted", "--format=%H%x00%ae%x00%at%x00%s")
        output = self.objects.run(*listing, lines=commits) if commits else b""
        lines = output.decode(errors="replace").split("\n")
        return [line.split("\0", 3) for line in lines if "\0" in line]


def _folders_of(files: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in files:
        while (path := os.path.dirname(path)) not in folders:
            folders.add(path)
    return folders
