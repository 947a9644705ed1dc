"""The trajectory's numbered entries, and the views of them that runs receive."""

from collections.abc import Sequence
from enum import StrEnum, auto

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.change_log import Change
from shadowd.domain.reports import GivenHint
from shadowd.domain.types import frozen


class EntryKind(StrEnum):
    PROMPT = auto()
    AGENT = auto()
    TOOL = auto()
    SUMMARY = auto()
    NOTE = auto()
    REPORT = auto()


@frozen
class Entry:
    """A `TOOL` entry has a `call`, and a `result` once that arrives. The others have `text`."""

    seq: int
    kind: EntryKind
    text: str = ""
    call: ToolCall | None = None
    result: ToolResult | None = None


@frozen
class Block:
    """Consecutive entries with their rendering. Never extended, so that providers can cache it."""

    entries: tuple[Entry, ...]
    text: str


@frozen
class Record:
    """What a model Shadow sees: the visible trajectory, narrowed by `capture` and `context`."""

    blocks: tuple[Block, ...]
    earlier_prompts: tuple[Entry, ...] = ()
    """With `since-review`, those from before the blocks."""
    changes: Sequence[Change] = ()
    """If it sees changes or rules, those since its last completed review."""
    has_snapshots: bool = False
    hints: tuple[GivenHint, ...] = ()


@frozen
class Facts:
    """What a check sees: the newest entries, also from before a compaction."""

    entries: Sequence[Entry]
    since_seq: int
    """The entries after this one are new to the check."""
    complete: bool
    """Whether `entries` holds all that happened in the session."""
    changes: Sequence[Change] = ()
    """Those that the entries brought about, oldest first."""
    new_changes: Sequence[Change] = ()
    """The last of them, which are new to the check."""
    has_snapshots: bool = False
