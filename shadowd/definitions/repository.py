"""Finds a folder's git repository and its `.shadowd/` folders, without running git."""

import os
from collections.abc import Iterator
from pathlib import Path

from shadowd.definitions.source import read_source
from shadowd.domain.types import frozen


@frozen
class MainTree:
    path: str
    """The main work tree, or the shared git folder if the repository has no main work tree."""
    is_proven: bool = True
    """Whether the repository lists this worktree. If it does not, the `.git` file may be forged."""


def main_tree_of(top: str) -> MainTree:
    """Find the main work tree. `top` must hold a `.git` and have its links resolved."""
    dot_git = os.path.join(top, ".git")
    private = None if os.path.isdir(dot_git) else _named_in(dot_git, "gitdir:")
    if private is None:
        return MainTree(top)
    private = os.path.realpath(private)
    shared = os.path.realpath(_named_in(os.path.join(private, "commondir")) or private)
    way_back = _named_in(os.path.join(private, "gitdir"))
    is_proven = (
        os.path.dirname(private) == os.path.join(shared, "worktrees")
        and way_back is not None
        and os.path.realpath(os.path.dirname(way_back)) == top
    )
    parent, name = os.path.split(shared)
    return MainTree(parent if name == ".git" else shared, is_proven)


def in_main_tree(path: str, *, needs_proof: bool) -> str:
    """Map a path to the same place in the main work tree, so that all worktrees share one name."""
    if top := top_of(path):
        main = main_tree_of(top)
        if main.is_proven or not needs_proof:
            return os.path.normpath(os.path.join(main.path, os.path.relpath(path, top)))
    return path


def branch_of(folder: str) -> str:
    """Return the branch checked out in a folder, or "" for a detached HEAD or no repository."""
    if (top := top_of(folder)) is None:
        return ""
    dot_git = os.path.join(top, ".git")
    git_dir = dot_git if os.path.isdir(dot_git) else _named_in(dot_git, "gitdir:") or dot_git
    source = read_source(os.path.join(git_dir, "HEAD"))
    head = source.data.decode(errors="replace").strip() if source else ""
    return head.partition("ref: refs/heads/")[2]


def top_of(folder: str | Path) -> str | None:
    """The top of the work tree that a folder is in."""
    return next(filter(is_top, ancestry(str(folder))), None)


def is_top(folder: str | Path) -> bool:
    return is_there(os.path.join(folder, ".git"))


def is_there(path: str) -> bool:
    """Whether a path exists. A broken link counts, so that it is reported and not ignored."""
    if os.access in os.supports_follow_symlinks:
        # `access` reports absence without the cost of an exception.
        return os.access(path, os.F_OK, follow_symlinks=False)
    return os.path.lexists(path)


def ancestry(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def _named_in(file: str, prefix: str = "") -> str | None:
    """Read the path from one of git's one-line files, relative to the file's folder."""
    source = read_source(file)
    line = os.fsdecode(source.data).strip() if source else ""
    if not line or not line.startswith(prefix) or "\0" in line:
        return None
    return os.path.join(os.path.dirname(file), line.removeprefix(prefix).strip())


LAYER_FOLDER = ".shadowd"
LAYER_FOLDERS = (LAYER_FOLDER, os.path.join(".pi", "shadow-minds"))


@frozen
class ProjectFolders:
    """The folders of a project, with links resolved. They are strings because that is faster than
    `Path`, and they are looked up before every turn."""

    cwd: str
    root: str
    """The nearest folder that holds `.shadowd/` or `.git`, or else `cwd`."""
    layer: str | None
    layer_owner: str
    """The folder that holds `.shadowd/`, or where it would be created. It may be above `root`."""
    outer_layers: tuple[str, ...] = ()
    """The `.shadowd/` folders further up the tree, outermost first. Only their limits apply."""
    repository: MainTree | None = None

    @property
    def identity(self) -> str:
        """A path that is the same in every work tree of the repository."""
        return self.repository.path if self.repository and self.repository.is_proven else self.root


def find_project(cwd: Path, home: str | None = None) -> ProjectFolders:
    """Find the project that contains `cwd`, by looking upwards for `.shadowd/` and `.git`.

    `home` is shadowd's own config folder. It is skipped even if it is named `.shadowd`, because it
    belongs to no project. This function never raises.
    """
    try:
        start = os.path.realpath(cwd)
    except (OSError, ValueError):
        return ProjectFolders(str(cwd), str(cwd), None, str(cwd))
    root = owner = repository = None
    layers: list[str] = []
    for folder in ancestry(start):
        prefix = folder.rstrip(os.sep) + os.sep
        for name in LAYER_FOLDERS:
            if is_there(prefix + name) and not _same(prefix + name, home):
                layers.insert(0, prefix + name)
                root, owner = root or folder, owner or folder
        if repository is None and is_top(folder):
            root, repository = root or folder, main_tree_of(folder)
    layer = layers.pop() if layers else None
    root = root or start
    return ProjectFolders(start, root, layer, owner or root, tuple(layers), repository)


def _same(layer: str, home: str | None) -> bool:
    try:
        return home is not None and os.path.samefile(layer, home)
    except OSError:
        return False
