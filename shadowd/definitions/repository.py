"""Which repository a folder belongs to, read from its `.git` without running git."""

import os
from collections.abc import Iterator

from shadowd.definitions.source import read_source
from shadowd.domain.frozen import frozen


@frozen
class Repository:
    main: str
    """The main work tree. Where there is none to find, the git folder that all share."""
    is_proven: bool = True
    """The repository lists this work tree. Any folder can hold a `.git` that says it does."""


def repository_of(top: str) -> Repository:
    """`top` holds a `.git`, and has its links resolved. Never raises."""
    dot_git = os.path.join(top, ".git")
    private = None if os.path.isdir(dot_git) else _named_in(dot_git, "gitdir:")
    if private is None:
        return Repository(top)
    private = os.path.realpath(private)
    shared = os.path.realpath(_named_in(os.path.join(private, "commondir")) or private)
    way_back = _named_in(os.path.join(private, "gitdir"))
    is_proven = (
        os.path.dirname(private) == os.path.join(shared, "worktrees")
        and way_back is not None
        and os.path.realpath(os.path.dirname(way_back)) == top
    )
    parent, name = os.path.split(shared)
    return Repository(parent if name == ".git" else shared, is_proven)


def in_main_tree(path: str, *, needs_proof: bool) -> str:
    """The same place in the main work tree: one name for it in all worktrees of a repository."""
    for top in ancestry(path):
        if os.path.lexists(os.path.join(top, ".git")):
            repository = repository_of(top)
            if repository.is_proven or not needs_proof:
                return os.path.normpath(os.path.join(repository.main, os.path.relpath(path, top)))
            break
    return path


def ancestry(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def _named_in(file: str, prefix: str = "") -> str | None:
    """The path that one of git's one-line files holds. A relative one starts beside the file."""
    source = read_source(file)
    line = os.fsdecode(source.data).strip() if source else ""
    if not line or not line.startswith(prefix) or "\0" in line:
        return None
    return os.path.join(os.path.dirname(file), line.removeprefix(prefix).strip())
