"""Every method of the protocol, and the JSON Schema and OpenRPC documents derived from them."""

from functools import cache
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from shadowd.domain.types import frozen
from shadowd.protocol import discovery as d
from shadowd.protocol import management as m
from shadowd.protocol import params as p
from shadowd.protocol import results as r
from shadowd.protocol.events import ShadowEvent
from shadowd.protocol.params import PROTOCOL_VERSION, NoParams, Params, SessionParams
from shadowd.protocol.reports import BatchData, InboxData


@frozen
class Method:
    params: type[Params]
    result: object
    summary: str


@frozen
class Callback:
    """A message that the daemon sends to the host. If it has no result, it is a notification."""

    params: object
    result: object
    summary: str


_PROPOSES = "Nothing is written until the person confirms the diff."

METHODS = {
    "initialize": Method(p.InitializeParams, r.InitializeResult, "Optional, but first if sent."),
    "session_start": Method(p.SettingParams, r.EpochResult, "Describe a session."),
    "session_update": Method(p.SettingParams, r.EpochResult, "Change a session's description."),
    "message": Method(p.MessageParams, r.SeqResult, "One message of the conversation."),
    "before_tool": Method(p.BeforeToolParams, r.BeforeToolResult, "May this tool call run?"),
    "turn_end": Method(p.TurnEndParams, r.TurnEndResult, "A model call and its tools are done."),
    "abort": Method(SessionParams, r.AbortResult, "The person interrupted the agent."),
    "history": Method(p.HistoryParams, r.SeqResult, "Replace the visible context."),
    "drain": Method(p.DrainParams, r.DrainResult, "Wait until no run is active or queued."),
    "report_ack": Method(p.AckParams, r.Empty, "Say what became of a batch."),
    "pause": Method(SessionParams, r.PausedResult, "Stop automatic runs."),
    "resume": Method(SessionParams, r.PausedResult, "Allow automatic runs again."),
    "run": Method(p.RunParams, r.RunIdResult, "Run one Shadow now."),
    "cancel": Method(p.RunIdParams, r.RunIdResult, "Cancel a run."),
    "retry": Method(p.RunIdParams, r.RunIdResult, "Run a finished run's Shadow again."),
    "status": Method(SessionParams, r.StatusResult, "A session's runs, Shadows and problems."),
    "findings_list": Method(p.FindingsListParams, r.FindingsResult, "The project's findings."),
    "inbox_list": Method(p.InboxListParams, r.InboxResult, "The reports that were held back."),
    "inbox_update": Method(p.InboxUpdateParams, InboxData, "Read, dismiss or delete a report."),
    "inbox_send": Method(p.InboxSendParams, BatchData, "Hand over a report, past all limits."),
    "list_shadows": Method(
        SessionParams, m.ShadowsResult, "List the Shadows (background reviewers) and any problems."
    ),
    "get_config": Method(SessionParams, m.ConfigResult, "Show the config of the Shadows."),
    "create_shadow": Method(
        m.CreateShadowParams, m.ChangeResult, f"Propose a new Shadow. {_PROPOSES}"
    ),
    "update_shadow": Method(
        m.UpdateShadowParams, m.ChangeResult, f"Propose a change to a Shadow. {_PROPOSES}"
    ),
    "enable_shadow": Method(
        m.ShadowIdParams, m.ChangeResult, f"Propose to switch a Shadow on. {_PROPOSES}"
    ),
    "disable_shadow": Method(
        m.ShadowIdParams, m.ChangeResult, f"Propose to switch a Shadow off. {_PROPOSES}"
    ),
    "delete_shadow": Method(
        m.ShadowIdParams, m.ChangeResult, f"Propose to delete a Shadow. {_PROPOSES}"
    ),
    "update_config": Method(
        m.UpdateConfigParams, m.ChangeResult, f"Propose a change to Shadows' config. {_PROPOSES}"
    ),
    "confirm_change": Method(m.ConfirmParams, m.ConfirmResult, "Apply or refuse a proposal."),
    "management_tools": Method(NoParams, m.ToolsResult, "The management methods, as tools."),
    "command": Method(m.CommandParams, m.CommandResult, "Carry out a `/shadow` command."),
    "prepare": Method(d.PrepareParams, d.PrepareResult, "Gather what a prompt is likely to need."),
    "tool_search": Method(d.ToolSearchParams, d.ToolSearchResult, "Look up skills and tools."),
    "session_end": Method(SessionParams, r.Empty, "End a session. Only `carry` reviews go on."),
    "shutdown": Method(p.ShutdownParams, r.Empty, "Reply, then exit."),
    "rpc.discover": Method(NoParams, dict[str, Any], "The OpenRPC document."),
}

MANAGEMENT_TOOLS = (
    "list_shadows",
    "get_config",
    "create_shadow",
    "update_shadow",
    "enable_shadow",
    "disable_shadow",
    "delete_shadow",
    "update_config",
)

CALLBACKS = {
    "shadow-report": Callback(BatchData, None, "Advice for the agent."),
    "shadow-event": Callback(ShadowEvent, None, "For the person and for logs, never the agent."),
    "shadow-tool-call": Callback(
        r.ToolCallRequest, r.ToolCallResponse, "Run a host tool for a Shadow."
    ),
    "shadow-model-call": Callback(
        r.ModelCallRequest, r.ModelCallResponse, "Get one reply from the model."
    ),
    "shadow-cancel": Callback(r.CancelNotice, None, "Withdraws either request."),
}


_ALL: dict[str, Method | Callback] = {**METHODS, **CALLBACKS}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@cache
def json_schema() -> dict[str, Any]:
    """Build the JSON Schema. Its `$defs` has `NAME.params` and `NAME.result` for each method."""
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
        # OpenRPC cannot describe messages that the server starts, so they go in an extension.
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
def management_tools() -> list[m.ToolData]:
    """Describe the management methods as tools. They omit `session_id`, which the adapter adds."""
    tools: list[m.ToolData] = []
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
    roots, shared = pydantic.TypeAdapter.json_schemas(
        [(key, "validation", pydantic.TypeAdapter(model)) for key, model in parts.items()],
        ref_template=ref_template,
        schema_generator=_Untitled,
    )
    return {key: schema for (key, _), schema in roots.items()}, shared["$defs"]
