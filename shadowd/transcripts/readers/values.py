"""Reads the text, times, model names and tool calls that several transcript formats share."""

import json
import math
import re
from datetime import datetime
from typing import Any

from shadowd.domain.types import JsonObject

_IMAGES = ("image", "image_url", "input_image", "local_image")
_THINKING = ("thinking", "reasoning")
BLOCKS = {
    *("text", "input_text", "output_text", "refusal", "document", "file", *_IMAGES, *_THINKING),
    *("redacted_thinking", "tool_use", "tool_result", "toolCall"),
    *("server_tool_use", "web_search_tool_result"),
}
"""The types of content block that are read, or are known to hold nothing for a Shadow."""
ANTHROPIC_BLOCKS = BLOCKS - {"toolCall"}
PI_BLOCKS = BLOCKS - {"tool_use", "tool_result"}
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code:? (-?\d{1,10})\b")
_MILLISECONDS_FROM = 1e11  # As seconds, this would be the year 5138.


def text_of(content: Any) -> str:
    """Return the text of a string or a list of blocks, without thinking or image data."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, dict):
        content = [content]
    parts = []
    for block in content:
        if isinstance(block, str):
            parts.append(block)
        elif block.get("type") in _IMAGES:
            parts.append("[image]")
        elif block.get("type") == "text" or (
            block.get("text") and block.get("type") not in _THINKING
        ):
            parts.append(block["text"])
    return "\n".join(parts)


def blocks_of(content: Any, kind: str) -> list[JsonObject]:
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") == kind]


def tool_call(call_id: object, name: object, arguments: Any) -> JsonObject:
    """Build a tool call. Arguments that are not a JSON object go under the key `input`."""
    if not isinstance(name, str):
        raise TypeError("a tool call has no name")
    if isinstance(arguments, str):
        arguments = json_object(arguments) or ({"input": arguments} if arguments != "{}" else {})
    elif not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"input": arguments}
    return {"id": str(call_id), "name": name, "arguments": arguments}


def json_object(text: str) -> JsonObject | None:
    if not text.lstrip().startswith("{"):
        return None
    try:
        parsed: JsonObject = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed


def leading_exit_code(text: str) -> int | None:
    found = _EXIT_CODE.match(text)
    return int(found[1]) if found else None


def model_name(provider: object, model: object) -> str | None:
    if not model or not isinstance(model, str):
        return None
    return f"{provider}/{model}" if provider else model


def seconds(moment: object) -> float | None:
    """Unix time, from ISO 8601 or from a count of seconds or milliseconds."""
    try:
        if isinstance(moment, str):
            return datetime.fromisoformat(moment).timestamp()
        if isinstance(moment, int | float) and math.isfinite(moment):
            return moment / 1000 if moment > _MILLISECONDS_FROM else moment
    except (ValueError, OverflowError, OSError):
        pass  # Times only set the pace of a replay, so the record is still read.
    return None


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
