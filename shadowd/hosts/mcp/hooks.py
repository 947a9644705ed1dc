"""A hook: how it is written into a host's settings, and how it arrives."""

from collections.abc import Mapping, Sequence
from typing import Any

from shadowd.domain.types import JsonObject, frozen

SERVER = "shadowd"
TOOL = "event"
PROMPT = "UserPromptSubmit"
STOP = "Stop"

# All that a frozen bridge can cost the agent. Codex allows an interrupt's hook no more than 3 s.
_TIMEOUTS = {STOP: 45, "Interrupt": 3}
_TIMEOUT = 5
_COMMON_FIELDS = ("hook_event_name", "session_id", "transcript_path", "cwd")


@frozen
class Hook:
    fields: JsonObject

    @property
    def name(self) -> str:
        return self.text("hook_event_name")

    @property
    def seconds(self) -> float:
        """How long we may take to answer, with a margin before the host gives up."""
        return _TIMEOUTS.get(self.name, _TIMEOUT) - 1

    def text(self, field: str) -> str:
        value = self.fields.get(field)
        return value if isinstance(value, str) else ""


def hook_groups(
    host: str, server: str, token: str, events: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, Any]]:
    """For each event, its entry in a `hooks.json`. `events` names the fields that each adds."""
    groups = {}
    for event, fields in events.items():
        given = {field: f"${{{field}}}" for field in (*_COMMON_FIELDS, *fields)}
        hook = {
            "type": "mcp_tool",
            "server": server,
            "tool": TOOL,
            "input": {"host": host, "token": token, **given},
            "timeout": _TIMEOUTS.get(event, _TIMEOUT),
        }
        groups[event] = {"hooks": [hook]}
    return groups
