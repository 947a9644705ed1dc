"""The host's own tools, which it runs for a Shadow under its own permission check."""

import json
import re

from shadowd.domain.errors import ToolError
from shadowd.domain.ports import HostLink
from shadowd.domain.types import JsonObject, frozen

# Hosts prefix the names of an extension's tools, as in `mcp__shadowd__create_shadow`.
_OWN = re.compile(
    r"(^|[_.:/-])(shadowd($|[_.:/-])|list_shadows$|(create|update|enable|disable|delete)_shadow$)"
    r"|^(shadow_)?(get|update)_(shadow_)?config$|^(shadow_)?tool_search$",
    re.IGNORECASE,
)
_DELEGATING = re.compile(
    r"(^|__|[.:/])(task|agents?|workflow|oracle|new_task)$"
    r"|sub_?-?agent|delegate|(spawn|dispatch|launch|run|resume|call)_?agent",
    re.IGNORECASE,
)


def comes_with_wildcard(name: str) -> bool:
    """No Shadow should manage Shadows, or start agents, without being told to by name."""
    return not _OWN.search(name) and not _DELEGATING.search(name)


@frozen
class RelayedTool:
    host: HostLink
    session_id: str
    run_id: str
    name: str

    async def call(self, arguments: JsonObject) -> str:
        params = {
            "session_id": self.session_id,
            "run_id": self.run_id,
            "name": self.name,
            "arguments": arguments,
        }
        try:
            result = await self.host.request("shadow-tool-call", params)
        except ConnectionError as error:
            raise ToolError(f"The host did not run {self.name}: {error}") from None
        if not isinstance(result, dict):
            raise ToolError(f"The host's answer to {self.name} was not {{content, is_error}}.")
        text = _text(result.get("content")) or "[No output.]"
        if result.get("is_error"):
            raise ToolError(text)
        return text


def _text(content: object) -> str:
    """Hosts answer with a string, or with the content blocks that they already hold."""
    match content:
        case None:
            return ""
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" as kind}:
            return f"[{kind}]"
        case list(blocks):
            return "\n".join(map(_text, blocks))
        case _:
            return json.dumps(content, ensure_ascii=False)
