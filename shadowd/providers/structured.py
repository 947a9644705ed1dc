"""Tool calls over a connection that has only a prompt and a reply in a given JSON Schema.

The reply lists the calls under each tool's name. Nothing is kept between turns: each prompt holds
the exchanges so far, after a beginning that does not change and so can be cached.
"""

import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from typing import Any

from shadowd.domain.conversation import Exchange, ModelRequest, Reply, Stop, ToolSpec, ToolUse
from shadowd.domain.types import JsonObject
from shadowd.providers.api import parsed_arguments

_SAY = tomllib.loads((files("shadowd.providers") / "structured.toml").read_text(encoding="utf-8"))
_TEXT = "text"
_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL)
_SCALARS = ("string", "integer", "number", "boolean")
_KEPT_WHEN_STRICT = ("type", "description", "enum", "minimum", "maximum", "maxItems")


def without_tools(request: ModelRequest) -> ModelRequest:
    """The same conversation as a single message."""
    system = (*request.system, _SAY["calling"]) if request.tools else request.system
    task = request.task + "".join(map(_retold, request.exchanges))
    return replace(request, tools=(), system=system, task=task, exchanges=())


def reply_schema(tools: Sequence[ToolSpec], *, strict: bool = False) -> JsonObject | None:
    """None without tools, when the reply is plain text. `strict` is as OpenAI means it."""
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
    said = _loaded(reply.text) or (fenced and _loaded(fenced[1]))
    known = {_TEXT, *(_key(tool.name) for tool in request.tools)}
    if not (request.tools and isinstance(said, dict) and known & said.keys()):
        return reply
    uses: list[ToolUse] = []
    for tool in request.tools:
        calls = said.get(_key(tool.name)) or []
        for call in calls if isinstance(calls, list) else [calls]:
            arguments = json.dumps(_restored(call, tool.input_schema), ensure_ascii=False)
            uses.append(ToolUse(f"call_{len(request.exchanges)}_{len(uses)}", tool.name, arguments))
    stop = Stop.TOOL_USE if uses else reply.stop
    return replace(reply, text=str(said.get(_TEXT) or ""), tool_uses=tuple(uses), stop=stop)


def _key(tool: str) -> str:
    return f"{tool}_tool" if tool == _TEXT else tool


def _retold(exchange: Exchange) -> str:
    """As JSON, so that a file's text cannot pass for the next part of the conversation."""
    reply, response = exchange
    said: dict[str, Any] = {}
    for use in reply.tool_uses:
        said.setdefault(_key(use.name), []).append(parsed_arguments(use))
    told: str = _SAY["own_reply"].format(
        reply=json.dumps(said | {_TEXT: reply.text}, ensure_ascii=False)
    )
    names = {use.id: use.name for use in reply.tool_uses}
    if lines := [
        f"{names.get(id_)}{' failed' * out.is_error}: {json.dumps(out.content, ensure_ascii=False)}"
        for id_, out in response.outputs
    ]:
        told += _SAY["outputs"].format(outputs="\n".join(lines))
    return f"{told}\n\n{response.text}" if response.text else told


def _is_open(schema: Any) -> bool:
    """Whether it allows what a strict schema cannot describe, such as an object of any keys."""
    match schema:
        case {"type": "object", "properties": dict()} | {"type": "array", "items": dict()}:
            return False
        case {"type": str(kind)}:
            return kind not in _SCALARS
    return True


def _strict(schema: Any) -> dict[str, Any]:
    """Every property is required, so an optional one may be null. An open value is JSON text."""
    if _is_open(schema):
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
    """Undoes what `_strict` asked for."""
    if _is_open(schema):
        loaded = _loaded(value) if isinstance(value, str) else None
        return loaded if isinstance(loaded, dict | list) else value
    if isinstance(value, list):
        return [_restored(each, schema.get("items")) for each in value]
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {k: _restored(v, known.get(k)) for k, v in value.items() if v is not None}
    return value


def _loaded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=str)
    return None
