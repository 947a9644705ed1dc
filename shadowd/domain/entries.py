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
    """Consecutive entries and their text. A block never grows, so that providers can cache it."""

    entries: tuple[Entry, ...]
    text: str


@frozen
class Record:
    """The part of the session that a model Shadow sees, as its `capture` and `context` allow."""

    blocks: tuple[Block, ...]
    earlier_prompts: tuple[Entry, ...] = ()
    """With `capture: since-review`, the person's prompts from before the first block."""
    changes: Sequence[Change] = ()
    """The changes since the Shadow's last completed review, if it `sees` changes or rules."""
    has_snapshots: bool = False
    hints: tuple[GivenHint, ...] = ()
    pieces_read: tuple[str, ...] = ()
    """The pieces of these changes that the last review read before it had to stop."""


@frozen
class Facts:
    """What a check sees: the newest entries, including those from before a compaction."""

    entries: Sequence[Entry]
    since_seq: int
    """The entries after this one are new to the check."""
    complete: bool
    """Whether `entries` holds all that happened in the session."""
    changes: Sequence[Change] = ()
    """The file changes that were made during these entries, oldest first."""
    new_changes: Sequence[Change] = ()
    """The changes that were made since this check last ran."""
    has_snapshots: bool = False
