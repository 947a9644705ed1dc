"""Reads text, calls and results from messages in our format, OpenAI's, Anthropic's or Pi's."""

import json
from collections.abc import Iterator
from typing import Any

from shadowd.domain.types import JsonObject, frozen

_CALL_BLOCKS = ("tool_use", "toolCall", "tool_call")
_PLACEHOLDERS = {
    "image": "[image]",
    "image_url": "[image]",
    "input_image": "[image]",
    "input_audio": "[audio]",
    "document": "[file]",
    "file": "[file]",
    "input_file": "[file]",
}
# Only the block types below are read. All others are dropped, so a new type of thinking block
# cannot leak.
_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


@frozen
class RawCall:
    id: str | None
    name: str
    arguments: object
    recorded: object


@frozen
class RawResult:
    call_id: str | None
    text: str
    is_error: bool
    exit_code: int | None
    recorded: object


def text_of(content: object) -> str:
    """Returns a message's visible text, without thinking, tool calls or tool results."""
    if isinstance(content, str):
        return content
    return "\n".join(text for block in _blocks(content) if (text := _block_text(block)))


def calls_of(message: JsonObject) -> list[RawCall]:
    blocks = [b for b in _blocks(message.get("content")) if b.get("type") in _CALL_BLOCKS]
    listed = message.get("tool_calls") or message.get("function_call")
    return [_call(block) for block in (*blocks, *_blocks(listed))]


def without_inline_thinking(text: str) -> str:
    """Removes the `<think>` block that some OpenAI-compatible servers put before the text."""
    for tag in ("think", "thinking") if "<think" in text else ():
        if text.lstrip().startswith(f"<{tag}>"):
            return text.partition(f"</{tag}>")[2]
    return text


def results_in(content: object) -> list[RawResult]:
    """Returns the tool results inside a user message, which is where Anthropic puts them."""
    return [result_of(block) for block in _blocks(content) if block.get("type") == "tool_result"]


def result_of(message: JsonObject) -> RawResult:
    content = message.get("content")
    # A host may pass a tool's structured output as it is.
    structured = isinstance(content, dict) and "type" not in content
    exit_code = _first(message, "exit_code", "exitCode")
    return RawResult(
        _id(_first(message, "tool_call_id", "tool_use_id", "toolCallId")),
        json.dumps(content, ensure_ascii=False) if structured else text_of(content),
        _first(message, "is_error", "isError") is True,
        exit_code if type(exit_code) is int else None,
        message.get("recorded"),
    )


def _blocks(content: object) -> Iterator[JsonObject]:
    for block in content if isinstance(content, list) else (content,):
        if isinstance(block, dict):
            yield block
        elif isinstance(block, str):
            yield {"type": "text", "text": block}


def _block_text(block: JsonObject) -> str:
    kind = str(block.get("type"))
    if kind in _TEXT_FIELDS:
        text = block.get(_TEXT_FIELDS[kind])
        return text if isinstance(text, str) else ""
    return _PLACEHOLDERS.get(kind, "")


def _call(block: JsonObject) -> RawCall:
    inner = _first(block, "function", "custom")
    body = inner if isinstance(inner, dict) else block
    arguments = _first(body, "arguments", "input")
    name = str(body.get("name") or "unknown")
    parsed = {} if arguments is None else _parsed(arguments)
    return RawCall(_id(block.get("id")), name, parsed, block.get("recorded"))


def _parsed(arguments: object) -> object:
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        try:
            parsed = json.loads(arguments)
            # This nested JSON may decode to lone surrogates, which the transport has not replaced.
            if "\\ud" in arguments or "\\uD" in arguments:
                return json.loads(well_formed(json.dumps(parsed, ensure_ascii=False)))
        except (ValueError, RecursionError):
            return arguments
        return parsed
    return arguments


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which no SDK can send, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _first(mapping: JsonObject, *keys: str) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def _id(value: object) -> str | None:
    return None if value is None or value == "" else str(value)[:200]
