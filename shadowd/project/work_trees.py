"""Finds the repositories and work trees that an agent may work in, without running git."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from shadowd.definitions.repository import is_top, main_tree_of

_DEEPEST = 3
_MOST_FOLDERS = 200
_MOST_ENTRIES = 2000


def is_too_wide(folder: Path) -> bool:
    """Whether this is a home folder or a whole disk."""
    return folder in (folder.parent, Path(os.path.expanduser("~")).resolve())


def repositories_below(root: Path) -> list[Path]:
    """The repositories in the folders near the top of `root`, the nearest first."""
    found: list[Path] = []
    waiting = deque([] if is_too_wide(root) else [(root, 1)])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            break
        folder, depth = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for _, entry in zip(range(_MOST_ENTRIES), entries, strict=False):
                is_skipped = entry.name.startswith(".") or entry.name == "node_modules"
                if is_skipped or not entry.is_dir(follow_symlinks=False):
                    continue
                if is_top(entry.path):
                    found.append(Path(entry.path))
                elif depth < _DEEPEST:
                    waiting.append((Path(entry.path), depth + 1))
    return sorted(found, key=lambda top: (len(top.parts), top))


def linked_work_trees(common_dir: Path) -> list[Path]:
    """The work trees that `git worktree add` made for a repository, the newest first."""
    tops = []
    for file in common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError, ValueError):
            tops.append((file.parent / os.fsdecode(file.read_bytes()).strip()).parent.resolve())
    return sorted(filter(made_at, tops), key=made_at, reverse=True)


def made_at(top: Path) -> float:
    """When a linked work tree was made. It is 0 for any other folder."""
    with suppress(OSError):
        if (top / ".git").is_file():
            return (top / ".git").stat().st_mtime
    return 0


def share_repository(one: Path, other: Path) -> bool:
    """Whether git lists both folders as work trees of the same repository."""
    first, second = main_tree_of(str(one)), main_tree_of(str(other))
    return first == second and first.is_proven
