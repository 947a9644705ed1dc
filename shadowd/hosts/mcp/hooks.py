"""The hooks that call `shadowd mcp`: their settings, their payload and their token.

The agent may be able to call the same MCP tool, so a secret token proves that a hook called it.
"""

import hmac
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shadowd.domain.types import JsonObject, frozen

SERVER = "shadowd"
TOOL = "event"
PROMPT = "UserPromptSubmit"
BEFORE_TOOL = "PreToolUse"
STOP = "Stop"
CALL_FIELDS = ("tool_use_id", "tool_name", "tool_input")

# These time-outs, in seconds, limit how long a frozen bridge can delay the host. Codex allows
# Interrupt at most 3 seconds. A tool call gets longer, since a push may wait a minute for reviews.
_TIMEOUTS = {BEFORE_TOOL: 70, STOP: 45, "Interrupt": 3}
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
        """The time within which to answer, which is a little less than the host's time-out."""
        return _TIMEOUTS.get(self.name, _TIMEOUT) - 1

    def text(self, field: str) -> str:
        value = self.fields.get(field)
        return value if isinstance(value, str) else ""


def hook_groups(
    host: str, server: str, token: str, events: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, Any]]:
    """Return each event's entry for `hooks.json`. `events` lists the extra fields to send."""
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
        if event == BEFORE_TOOL:
            hook["statusMessage"] = "shadowd is checking this call. A push waits for its reviews."
        groups[event] = {"hooks": [hook]}
    return groups


_WELL_FORMED = re.compile(rb"[0-9a-f]{32}")


def stored_token(path: Path) -> str | None:
    try:
        token = path.read_bytes().strip()
    except OSError:
        return None
    return token.decode() if _WELL_FORMED.fullmatch(token) else None


def token_to_install(path: Path) -> str:
    """Reuse the stored token if there is one. Codex would ask to trust changed hooks again."""
    return stored_token(path) or secrets.token_hex(16)


def is_token(offered: object, path: Path) -> bool:
    token = stored_token(path)
    if token is None or not isinstance(offered, str):
        return False
    return hmac.compare_digest(offered.encode(), token.encode())
