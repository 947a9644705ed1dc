"""The methods that start and end the daemon and its sessions."""

import os
from dataclasses import replace
from typing import Any

import trio

from shadowd import __version__
from shadowd.daemon.daemon import Daemon
from shadowd.domain.codes import Level
from shadowd.domain.conversation import ToolSpec
from shadowd.domain.errors import ConflictError, Problem
from shadowd.domain.host import AgentEnvironment, Capability
from shadowd.domain.text import one_line
from shadowd.intake.intake import clean_text
from shadowd.masking.text import scrubbed
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.methods import METHODS
from shadowd.protocol.params import (
    DEFAULT_SESSION,
    PROTOCOL_VERSION,
    InitializeParams,
    NoParams,
    SessionParams,
    SettingParams,
    ShutdownParams,
)
from shadowd.protocol.results import Empty, EpochResult, InitializeResult

_COPIED_ADAPTERS = ("claude-code", "opencode", "pi")
"""`shadowd install` copies these clients into the host, so an upgrade does not update them."""


def initialize(daemon: Daemon, params: InitializeParams) -> InitializeResult:
    if daemon.initialized or daemon.sessions:
        raise ConflictError("initialize must come first, and only once.")
    daemon.initialized = True
    daemon.client = (params.client and params.client.name) or daemon.client
    daemon.traits = replace(
        daemon.traits,
        pulls=params.delivery == "pull",
        confirms_reports=params.confirms_reports,
        can_wake=params.can_wake,
        can_ask=params.can_ask,
        serves_models=params.serves_models,
        structured_replies=params.structured_replies,
        model_program=params.model_program,
    )
    version = params.client and params.client.version
    if daemon.client in _COPIED_ADAPTERS and version and version != __version__:
        message = (
            f"The adapter is from shadowd {one_line(version, 20)}, so the guard and your rules may "
            f"stop nothing. Run `shadowd install {daemon.client}`, and restart the agent."
        )
        daemon.diagnose(Problem(Level.WARNING, message), DEFAULT_SESSION)
    return {
        "protocol_version": min(params.protocol_version, PROTOCOL_VERSION),
        "server": {"name": "shadowd", "version": __version__},
        "methods": list(METHODS),
    }


def describe(daemon: Daemon, params: SettingParams) -> EpochResult:
    default = AgentEnvironment(cwd=daemon.resources.default_cwd)
    changes = {name: getattr(default, name) for name in params.unset} | _named(params, default)
    live = daemon.session(params.session_id, changes.get("cwd"))
    live.describe(replace(live.view.setting, **changes))
    return {"epoch": live.view.epoch}


def session_end(daemon: Daemon, params: SessionParams) -> Empty:
    daemon.end_session(params.session_id)
    return {}


def shutdown(daemon: Daemon, params: ShutdownParams) -> Empty | Later:
    if not params.drain_seconds:
        daemon.close()
        return {}

    async def drain_first() -> Empty:
        await daemon.drain_and_close(params.drain_seconds)
        return {}

    return Later(drain_first)


def discover(_daemon: Daemon, _params: NoParams) -> Later:
    def build() -> dict[str, Any]:
        from shadowd.protocol.methods import openrpc

        return openrpc()

    return Later(lambda: trio.to_thread.run_sync(build), in_order=True)


def _named(params: SettingParams, default: AgentEnvironment) -> dict[str, Any]:
    named: dict[str, Any] = {"model": params.model, "thinking_level": params.thinking_level}
    if params.cwd is not None:
        cwd = os.path.join(default.cwd or "", os.path.expanduser(params.cwd))
        named["cwd"] = os.path.normpath(cwd)
    if params.system_prompt is not None:
        named["system_prompt"] = clean_text(params.system_prompt)
    if params.tools is not None:
        named["tools"] = tuple(
            ToolSpec(
                t.name,
                clean_text(t.description or ""),
                scrubbed(t.input_schema or {"type": "object"}),
            )
            for t in params.tools
        )
    if params.capabilities is not None:
        named["capabilities"] = tuple(
            Capability(c.id, c.kind, clean_text(c.description or ""), c.path)
            for c in params.capabilities
        )
    return {name: value for name, value in named.items() if value is not None}
