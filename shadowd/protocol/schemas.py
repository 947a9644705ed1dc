"""The OpenRPC document and the JSON Schema, derived from the wire models."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from shadowd.protocol.management import ToolData
from shadowd.protocol.methods import CALLBACKS, MANAGEMENT_TOOLS, METHODS, Callback, Method
from shadowd.protocol.params import PROTOCOL_VERSION

_ALL: dict[str, Method | Callback] = {**METHODS, **CALLBACKS}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@cache
def json_schema() -> dict[str, Any]:
    """`$defs` has `NAME.params` and `NAME.result` for each method."""
    roots, types = _schemas("#/$defs/{model}")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The shadowd protocol, version {PROTOCOL_VERSION}",
        "$defs": roots | types,
    }


@cache
def openrpc() -> dict[str, Any]:
    roots, types = _schemas("#/components/schemas/{model}")

    def describe(name: str) -> dict[str, Any]:
        root = roots[f"{name}.params"]
        params = types[root["$ref"].rpartition("/")[2]]
        descriptors = [
            {"name": field, "required": field in params.get("required", ()), "schema": schema}
            for field, schema in params["properties"].items()
        ]
        return {
            "name": name,
            "summary": METHODS[name].summary,
            "paramStructure": "by-name",
            "params": sorted(descriptors, key=lambda descriptor: not descriptor["required"]),
            "result": {"name": "result", "schema": roots[f"{name}.result"]},
        }

    return {
        "openrpc": "1.3.2",
        "info": {"title": "shadowd", "version": str(PROTOCOL_VERSION)},
        "methods": [describe(name) for name in METHODS],
        # OpenRPC has no place for what a server sends unasked.
        "x-daemon-to-host": [
            {
                "name": name,
                "summary": callback.summary,
                "params": roots[f"{name}.params"],
                "result": roots.get(f"{name}.result"),
            }
            for name, callback in CALLBACKS.items()
        ],
        "components": {"schemas": types},
    }


@cache
def management_tools() -> list[ToolData]:
    """The adapter, and not the agent, says which session a call belongs to."""
    tools: list[ToolData] = []
    for name in MANAGEMENT_TOOLS:
        schema = METHODS[name].params.model_json_schema(schema_generator=_Untitled)
        del schema["properties"]["session_id"]
        kept: dict[str, Any] = {
            key: schema[key] for key in ("type", "properties", "required") if key in schema
        }
        tools.append({"name": name, "description": METHODS[name].summary, "input_schema": kept})
    return tools


def _schemas(ref_template: str) -> tuple[dict[str, Any], dict[str, Any]]:
    parts: dict[str, Any] = {
        f"{name}.{part}": model
        for name, method in _ALL.items()
        for part, model in (("params", method.params), ("result", method.result))
        if model is not None
    }
    roots, shared = TypeAdapter.json_schemas(
        [(key, "validation", TypeAdapter(model)) for key, model in parts.items()],
        ref_template=ref_template,
        schema_generator=_Untitled,
    )
    return {key: schema for (key, _), schema in roots.items()}, shared["$defs"]
