"""What the core asks of a snapshot, and what it learns. Contents stay in the snapshot store."""

from enum import StrEnum, auto

from shadowd.domain.types import frozen


class Author(StrEnum):
    """Who has had the files since the snapshot before."""

    AGENT = auto()
    OTHERS = auto()
    """The person, or a command Shadow."""


@frozen(kw_only=True)
class SnapshotRequest:
    author: Author
    then: Author
    """Who has them from now on. If that is someone else, later writes are not `author`'s."""
    opens_prompt: bool = False
    """What is uncommitted in this snapshot is the work that the agent must not lose."""
    edited: tuple[str, ...] = ()
    """The paths that this session's edit calls have named since the snapshot before."""


@frozen
class FileStep:
    """One change to one file. A version is an id in the snapshot store, or None for no file."""

    path: str
    before: str | None
    after: str | None
    known: bool = True
    """False if the file changed but no snapshot holds both versions, which are then ignored."""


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
    """The name by which `shadowd restore` brings it back."""
    lines: int = 0
    is_agents: bool = False
    """The agent wrote it after the prompt."""


@frozen(kw_only=True)
class Observation:
    steps: tuple[FileStep, ...] = ()
    """The agent's, and nobody else's."""
    losses: tuple[Loss, ...] = ()
    """Each is told once."""
    unseen: tuple[str, ...] = ()
    """Those of the request's `edited` for which the edit calls remain the only witness."""
    by_others: tuple[str, ...] = ()
    """The paths that others changed."""
