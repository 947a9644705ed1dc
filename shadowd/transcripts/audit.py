"""Whether a reader understood its file. Hosts' formats look alike, and they change.

A replay of a misread file would find nothing wrong, or tell the agent that no test ran.
"""

from collections.abc import Iterable

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader
from shadowd.transcripts.readers.turns import Event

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
