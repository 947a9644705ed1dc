"""What every reader is: an object that is fed records and gives back protocol events."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence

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


_CALL_TYPES = (
    "tool_use",
    "toolCall",
    "tool_call",
    "tool-call",
    "function_call",
    "custom_tool_call",
)
_CALL_KEYS = ("tool_calls", "toolCalls", "toolRequests", "functionCall", "function_call", "toolUse")


class Audit:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._found: set[str] = set()
        """The kinds of thing that the reader gave."""
        self._written_as: str | None = None
        """How the file spells its first tool call."""

    @property
    def is_empty(self) -> bool:
        """Whether the agent seems to have done nothing at all."""
        return not (self._written_as or self._found & {"assistant", "tool"})

    def watch(self, records: Iterable[JsonObject], events: Iterable[Event]) -> None:
        found = self._found
        if self._reader.is_verbatim or found >= {"prompt", "call"}:
            return
        for record in records:
            self._written_as = self._written_as or _call_in(record)
        for method, params, _ in events:
            if method == "history" and params["messages"]:
                found.add("summary")
            elif method == "message":
                found.add("prompt" if params.get("origin") == "user" else params["role"])
                found.update(["call"] if params.get("tool_calls") else ())

    def fault(self) -> str | None:
        """What is missing, once the whole file has been read."""
        found, reader = self._found, self._reader
        if "call" not in found:
            if self._written_as:
                return f"its tool calls, written as `{self._written_as}`, could not be read"
            if "tool" in found and "summary" not in found:
                return "it has tool results, and none of their calls could be read"
        has_task = found & {"prompt", "summary"} or ("user" in found and reader.notes_give_tasks)
        if not (has_task or reader.is_verbatim or (found and not reader.needs_prompt)):
            return "it holds no prompt" + " and no reply" * self.is_empty
        return None


def _call_in(record: JsonObject) -> str | None:
    """Looks where hosts put the main agent's calls, and so not in a sub-agent's or in a copy."""
    if record.get("isSidechain") or record.get("agentId"):
        return None
    for holder in (record, *map(record.get, ("message", "payload", "data"))):
        if isinstance(holder, dict):
            blocks = holder.get("content") or holder.get("parts")
            for item in (holder, *(blocks if isinstance(blocks, list) else ())):
                if isinstance(item, dict):
                    if item.get("type") in _CALL_TYPES:
                        return str(item["type"])
                    if key := next(filter(item.get, _CALL_KEYS), None):
                        return key
    return None
