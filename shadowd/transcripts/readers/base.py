"""The base class of the transcript readers, and the audit that detects a misread file."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.turns import Event, Turns

# A record of an unexpected shape raises one of these. `Reader.feed` catches them, so that each
# reader can assume that its format is well formed.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class UnknownRecordError(ValueError):
    """A record has a type that the reader does not know."""


class Reader(ABC):
    is_verbatim = False
    """Whether the records are protocol events already, and so cannot be misread."""
    needs_prompt = True
    """Whether a file without a prompt counts as misread. A sub-agent's file may have none."""
    note_can_be_task = True
    """Whether text from the host, such as a slash command, can take the place of a prompt."""

    def __init__(self) -> None:
        self.skipped = 0
        """How many records were malformed or of an unknown type."""
        self._turns = Turns()

    @staticmethod
    @abstractmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        """Whether a file that starts with these records is in this format."""

    def feed(self, record: JsonObject) -> list[Event]:
        """Read one record, and return the events of any turn or message that it completes."""
        try:
            self._read(record)
        except MISSHAPEN:
            self.skipped += 1
        return self._turns.take()

    def finish(self) -> list[Event]:
        """End the turn in progress and return its events. More records may be fed afterwards."""
        self._turns.end_turn()
        return self._turns.take()

    def _count_unknown_blocks(self, content: object, known: Container[str]) -> None:
        """Count a record as skipped if it has a content block of an unknown type."""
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
    """Detects a file that was misread, because hosts' formats look alike and change over time.

    A replay of a misread file would find nothing wrong, or wrongly report that no test ran.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._found: set[str] = set()
        """The kinds of message that the reader produced, such as "prompt", "call" and "tool"."""
        self._written_as: str | None = None
        """The type or key that marks the first tool call in the raw records."""

    @property
    def is_empty(self) -> bool:
        """Whether the agent seems to have done nothing at all."""
        return not (self._written_as or self._found & {"assistant", "tool"})

    def watch(self, record: JsonObject, events: Iterable[Event]) -> None:
        found = self._found
        if self._reader.is_verbatim or found >= {"prompt", "call"}:
            return
        self._written_as = self._written_as or _call_in(record)
        for method, params, _ in events:
            if method == "history" and params["messages"]:
                found.add("summary")
            elif method == "message":
                found.add("prompt" if params.get("origin") == "user" else params["role"])
                found.update(["call"] if params.get("tool_calls") else ())

    def fault(self) -> str | None:
        """After the whole file is read, return what the reader failed to find, if anything."""
        found, reader = self._found, self._reader
        if "call" not in found:
            if self._written_as:
                return f"its tool calls, written as `{self._written_as}`, could not be read"
            if "tool" in found and "summary" not in found:
                return "it has tool results, and none of their calls could be read"
        has_task = found & {"prompt", "summary"} or ("user" in found and reader.note_can_be_task)
        if not (has_task or reader.is_verbatim or (found and not reader.needs_prompt)):
            return "it holds no prompt and no reply" if self.is_empty else "it holds no prompt"
        return None


def _call_in(record: JsonObject) -> str | None:
    """Return the type or key that marks a tool call of the main agent in a raw record, if any."""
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
