"""What every reader is: an object that is fed records and gives back protocol events."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.turns import Event, Turns

# What reading a record of an unexpected shape raises. Catching these in one place lets each reader
# be written for the format as it should be.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class UnknownRecordError(ValueError):
    """A record of a type that the reader has never heard of."""


class Reader(ABC):
    is_verbatim = False
    """The records are protocol events already, so nothing in them can be misread."""
    needs_prompt = True
    """False for a stream that has none by nature, and for a sub-agent's file."""
    notes_give_tasks = True
    """Whether injected text can stand for the prompt, as a slash command does."""

    def __init__(self) -> None:
        self.skipped = 0
        """How many records were malformed or of an unknown type."""
        self._turns = Turns()

    @staticmethod
    @abstractmethod
    def claims(head: Sequence[JsonObject]) -> bool:
        """Whether a file that starts with these records is in this format."""

    def feed(self, record: JsonObject) -> list[Event]:
        """The events that this record completes. A turn comes out whole, once it is over."""
        try:
            self._read(record)
        except MISSHAPEN:
            self.skipped += 1
        return self._turns.take()

    def finish(self) -> list[Event]:
        """End the turn in progress. Whoever tails a live file may go on feeding afterwards."""
        self._turns.end_turn()
        return self._turns.take()

    def _count_unknown_blocks(self, content: object, known: Container[str]) -> None:
        """The rest of the record is read, but what such a block held is lost."""
        if isinstance(content, list):
            self.skipped += any(
                isinstance(block, dict) and block.get("type") not in known for block in content
            )

    @abstractmethod
    def _read(self, record: JsonObject) -> None: ...
