"""The items of OpenAI's Responses API, which Codex, mini-swe-agent and plain lists all hold."""

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.values import tool_call

CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "tool_search_output",
)


def call_of(item: JsonObject) -> JsonObject:
    call_id = item.get("call_id") or item["id"]
    if item["type"] == "local_shell_call":
        return tool_call(call_id, "shell", {"command": item["action"]["command"]})
    name = "tool_search" if item["type"] == "tool_search_call" else item["name"]
    return tool_call(call_id, name, item.get("arguments", item.get("input")))
