"""The core's requests for snapshots, and the answers. These hold no file contents."""

from collections.abc import Sequence
from enum import StrEnum, auto

from shadowd.domain.text import command_text
from shadowd.domain.types import frozen

_MOST_CHARS_OF_NAMES = 200


class Author(StrEnum):
    """Who made the changes between two snapshots."""

    AGENT = auto()
    """A call, sub-agent or background job of the agent's ran, which could change any file."""
    OTHERS = auto()
    """The person, another session or a command Shadow, except in files that edit calls named."""


@frozen
class AuthorPeriod:
    """The time between two requests for a snapshot."""

    author: Author
    then: Author
    end: float


@frozen(kw_only=True)
class SnapshotRequest:
    """Paths are relative to the project's root, or else absolute."""

    author: Author
    then: Author
    """Who writes next. It is `AGENT` if the agent may start before this snapshot has been taken."""
    opens_prompt: bool = False
    """True at a prompt. All uncommitted work in this snapshot then counts as earlier work."""
    agent_has_stopped: bool = False
    edited: tuple[str, ...] = ()
    """The files that this session's calls have named since the snapshot before."""
    about_to_edit: tuple[str, ...] = ()
    """The files that are named by the call that waits for this snapshot."""
    folders: tuple[str, ...] = ()
    """The folders in which the calls behind `edited` and `about_to_edit` work."""
    makes_work_tree: bool = False
    """Whether one of the calls may have made a git work tree."""
    skipped: tuple[AuthorPeriod, ...] = ()
    """The earlier requests that were merged into this one, with times relative to it."""


ON_ANOTHER_BRANCH = "another branch"
"""The value of `tree` for a change that the agent committed on a branch that it has since left."""


@frozen
class FileStep:
    """One change to one file. A version is an id in the snapshot store, or None for no file."""

    path: str
    before: str | None
    after: str | None
    known: bool = True
    """False if the file changed but its contents were not saved. The versions then mean nothing."""
    tree: str = ""
    """For a file in another work tree, the project's root in that tree.

    `path` is relative to it.
    """


class LossKind(StrEnum):
    REVERTED = auto()
    DELETED = auto()
    OVERWRITTEN = auto()
    MOVED = auto()
    """The work is only in a file that no snapshot protects, such as a patch outside the project."""
    STAGED = auto()
    """The version in git's index is gone, and the file on disk had other content."""
    COMMITS = auto()
    """A branch was deleted or reset. The loss has the branch's name in place of a path."""


@frozen(kw_only=True)
class Loss:
    """Work that is now in no file, commit or stash."""

    path: str
    kind: LossKind
    snapshot: str
    """The id of the snapshot that `shadowd restore` needs to bring the work back.

    It is empty if there is no copy.
    """
    lines: int = 0
    is_agents: bool = False
    """True if the lost work was the agent's own, written since the prompt."""
    folder: str = ""
    """The work tree or repository that `path` is in, if that is not the session's own."""


@frozen(kw_only=True)
class Observation:
    steps: tuple[FileStep, ...] = ()
    """The changes that the agent made. Other people's changes are not included."""
    losses: tuple[Loss, ...] = ()
    """The losses that no earlier snapshot reported."""
    unseen: tuple[str, ...] = ()
    """The paths in the request's `edited` that the snapshot cannot see, such as ignored files."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of a path in `edited` that lies in another work tree, and the same path in `steps`."""
    by_others: tuple[str, ...] = ()
    """The paths that others changed."""
    trouble: str = ""
    """Why the snapshot of another work tree or repository failed, if one did."""


def restore_line(program: str, snapshot: str, names: Sequence[str] = ()) -> str:
    """The command that restores these files. With no names or too many, it restores everything."""
    if not names or sum(len(name) + 1 for name in names) > _MOST_CHARS_OF_NAMES:
        return f"{program} {snapshot} --all"
    return f"{program} {command_text([snapshot, '--'], names)}"
