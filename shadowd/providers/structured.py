"""Emulates tool calls for connections that only take a prompt and a JSON Schema for the reply.

The reply lists the calls under each tool's name. The connection keeps no state, so each prompt
repeats the conversation so far, after a fixed beginning that the provider can cache.
"""

import json
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

from shadowd.domain.conversation import Exchange, ModelRequest, Reply, Stop, ToolSpec, ToolUse
from shadowd.domain.types import JsonObject
from shadowd.providers.api import json_or_none, parsed_arguments

_SAY = tomllib.loads((files("shadowd.providers") / "structured.toml").read_text(encoding="utf-8"))
_TEXT = "text"
_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL)
_SCALARS = ("string", "integer", "number", "boolean")
_KEPT_WHEN_STRICT = ("type", "description", "enum", "minimum", "maximum", "maxItems")


def without_tools(request: ModelRequest) -> ModelRequest:
    """Flatten a conversation with tool calls into a single message."""
    system = (*request.system, _SAY["calling"]) if request.tools else request.system
    task = request.task + "".join(map(_exchange_text, request.exchanges))
    return replace(request, tools=(), system=system, task=task, exchanges=())


def reply_schema(tools: Sequence[ToolSpec], *, strict: bool = False) -> JsonObject | None:
    """The reply's schema, or None if there are no tools. `strict` suits OpenAI's strict mode."""
    if not tools:
        return None
    calls = {
        _key(tool.name): {
            "type": "array",
            "description": tool.description,
            "items": tool.input_schema,
        }
        for tool in tools
    }
    schema = {"type": "object", "properties": {**calls, _TEXT: {"type": "string"}}}
    return _strict({**schema, "required": [*calls, _TEXT]}) if strict else schema


def with_calls(reply: Reply, request: ModelRequest) -> Reply:
    """Reads the calls out of a reply's text. Text that is not in the schema stays as it is."""
    fenced = _FENCED.search(reply.text)
    fields = json_or_none(reply.text) or (fenced and json_or_none(fenced[1]))
    known = {_TEXT, *(_key(tool.name) for tool in request.tools)}
    if not (request.tools and isinstance(fields, dict) and known & fields.keys()):
        return reply
    uses: list[ToolUse] = []
    for tool in request.tools:
        calls = fields.get(_key(tool.name)) or []
        for call in calls if isinstance(calls, list) else [calls]:
            arguments = json.dumps(_restored(call, tool.input_schema), ensure_ascii=False)
            uses.append(ToolUse(f"call_{len(request.exchanges)}_{len(uses)}", tool.name, arguments))
    stop = Stop.TOOL_USE if uses else reply.stop
    return replace(reply, text=str(fields.get(_TEXT) or ""), tool_uses=tuple(uses), stop=stop)


def _key(tool: str) -> str:
    return f"{tool}_tool" if tool == _TEXT else tool


def _exchange_text(exchange: Exchange) -> str:
    """Render a past exchange. It is JSON, so a file's text cannot pose as the next message."""
    reply, response = exchange
    fields: dict[str, Any] = {}
    for use in reply.tool_uses:
        fields.setdefault(_key(use.name), []).append(parsed_arguments(use))
    text: str = _SAY["own_reply"].format(
        reply=json.dumps(fields | {_TEXT: reply.text}, ensure_ascii=False)
    )
    names = {use.id: use.name for use in reply.tool_uses}
    lines = []
    for use_id, output in response.outputs:
        label = f"{names.get(use_id)} failed" if output.is_error else names.get(use_id)
        lines.append(f"{label}: {json.dumps(output.content, ensure_ascii=False)}")
    if lines:
        text += _SAY["outputs"].format(outputs="\n".join(lines))
    return f"{text}\n\n{response.text}" if response.text else text


def _is_free_form(schema: Any) -> bool:
    """Whether a schema allows values that strict mode cannot describe, such as any object."""
    match schema:
        case {"type": "object", "properties": dict()} | {"type": "array", "items": dict()}:
            return False
        case {"type": str(kind)}:
            return kind not in _SCALARS
    return True


def _strict(schema: Any) -> dict[str, Any]:
    """Convert to strict mode: optional properties become nullable, and free-form ones JSON text."""
    if _is_free_form(schema):
        about = schema.get("description", "") if isinstance(schema, dict) else ""
        return {"type": "string", "description": f"{about} ({_SAY['as_json']})".lstrip()}
    strict = {key: schema[key] for key in _KEPT_WHEN_STRICT if key in schema}
    if schema["type"] == "array":
        strict["items"] = _strict(schema["items"])
    elif schema["type"] == "object":
        required = schema.get("required", ())
        properties = {
            name: _strict(each)
            if name in required
            else {"anyOf": [_strict(each), {"type": "null"}]}
            for name, each in schema["properties"].items()
        }
        strict |= {
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
    return strict


def _restored(value: Any, schema: Any) -> Any:
    """Undo `_strict` in a reply: drop null properties, and parse free-form values."""
    if _is_free_form(schema):
        loaded = json_or_none(value) if isinstance(value, str) else None
        return loaded if isinstance(loaded, dict | list) else value
    if isinstance(value, list):
        return [_restored(each, schema.get("items")) for each in value]
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {k: _restored(v, known.get(k)) for k, v in value.items() if v is not None}
    return value
