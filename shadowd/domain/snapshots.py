"""The core's requests for snapshots, and the answers. These hold no file contents."""

from collections.abc import Sequence
from enum import StrEnum, auto

from shadowd.domain.text import command_text
from shadowd.domain.types import frozen

_MOST_CHARS_OF_NAMES = 200


class Author(StrEnum):
    """Who made the changes between two snapshots."""

    AGENT = auto()
    OTHERS = auto()
    """The person, or a command Shadow."""


@frozen(kw_only=True)
class SnapshotRequest:
    author: Author
    then: Author
    """Who edits the files after this request. If that is not `author`, files that were written
    after the request are not counted as `author`'s."""
    opens_prompt: bool = False
    """True at a prompt. The uncommitted work in this snapshot is then protected from the agent."""
    edited: tuple[str, ...] = ()
    """The paths that this session's edit calls have named since the snapshot before."""


@frozen
class FileStep:
    """One change to one file. A version is an id in the snapshot store, or None for no file."""

    path: str
    before: str | None
    after: str | None
    known: bool = True
    """False if the file changed but its contents were not saved. The versions then mean nothing."""


class LossKind(StrEnum):
    REVERTED = auto()
    DELETED = auto()
    OVERWRITTEN = auto()


@frozen(kw_only=True)
class Loss:
    """Uncommitted work that is now in no file, commit or stash."""

    path: str
    kind: LossKind
    snapshot: str
    """The id of the snapshot that `shadowd restore` needs to bring the work back."""
    lines: int = 0
    is_agents: bool = False
    """True if the lost work was the agent's own, written since the prompt."""


@frozen(kw_only=True)
class Observation:
    steps: tuple[FileStep, ...] = ()
    """The changes that the agent made. Other people's changes are not included."""
    losses: tuple[Loss, ...] = ()
    """The losses that no earlier snapshot reported."""
    unseen: tuple[str, ...] = ()
    """The paths in the request's `edited` that the snapshot cannot see, such as ignored files."""
    by_others: tuple[str, ...] = ()
    """The paths that others changed."""


def restore_line(program: str, snapshot: str, names: Sequence[str] = ()) -> str:
    """The command that restores these files. For none, or a long list, it restores everything."""
    if not names or sum(len(name) + 1 for name in names) > _MOST_CHARS_OF_NAMES:
        return f"{program} {snapshot} --all"
    return f"{program} {command_text([snapshot, '--'], names)}"
