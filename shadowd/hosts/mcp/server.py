"""An MCP server with one tool. Hooks call it, and get back advice for the agent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio

from shadowd import __version__
from shadowd.core.envelope import with_request
from shadowd.domain.types import JsonObject
from shadowd.hosts.bridge.daemon import Supervisor, cancel_on_signal
from shadowd.hosts.bridge.session import (
    Advice,
    BridgeSession,
    contained,
    prompt_file,
    typed_command,
)
from shadowd.hosts.mcp.follower import Follower, added_context
from shadowd.hosts.mcp.hooks import BEFORE_TOOL, PROMPT, SERVER, STOP, TOOL, Hook, is_token
from shadowd.hosts.registry import HOSTS
from shadowd.protocol.connection import Connection
from shadowd.protocol.jsonrpc import Code, Later, Request, RpcError
from shadowd.protocol.streams import claim_stdio

_FOLLOWERS = {name: kind for name, host in HOSTS.items() if (kind := host.follower())}
# Neither Codex nor Claude Code tells a running MCP server that a session has ended.
_MAX_SESSIONS = 16
_POLL_SECONDS = 0.5
# Stop waiting for reviews this long before the hook's deadline, so a busy daemon can answer.
_MARGIN_SECONDS = 4


@dataclass(slots=True)
class _HookResult:
    """The result of handling a hook. The handling goes on even if the host stops waiting."""

    done: trio.Event = field(default_factory=trio.Event)
    advice: Advice | None = None
    awaited: bool = True


def is_from_a_hook(hook: Hook) -> bool:
    kind = _FOLLOWERS.get(hook.text("host"))
    return kind is not None and is_token(hook.fields.get("token"), kind.token_file())


class Bridge:
    def __init__(self, nursery: trio.Nursery, daemon_argv: Sequence[str]) -> None:
        self._nursery = nursery
        self._supervisors = {
            host: Supervisor(
                nursery, daemon_argv, host, HOSTS[host].model_program, can_ask=kind.can_ask()
            )
            for host, kind in _FOLLOWERS.items()
        }
        self._followers: dict[tuple[str, str], Follower] = {}
        """By session id and transcript, with the least recently used first."""
        nursery.start_soon(self._keep_polling)

    def expect(self, client: str) -> None:
        """Start the host's daemon early, so that the first prompt does not wait for it."""
        for host, kind in _FOLLOWERS.items():
            if client == kind.mcp_client:
                self._supervisors[host].daemon()

    async def answer(self, hook: Hook) -> JsonObject:
        """Handle a hook and return its output. If this is cancelled, advice goes to the inbox."""
        if hook.name == BEFORE_TOOL:
            return await self._before_tool(hook)
        follower, outcome = self._follower(hook), _HookResult()
        if (command := _command_in(hook)).startswith("findings"):
            text = "shadowd did not answer in time. `shadowd findings` lists the findings."
            with trio.move_on_after(hook.seconds):
                text, _ = await follower.session.command(command, hook.text("cwd"))
            return {"decision": "block", "reason": text}
        self._nursery.start_soon(self._work, follower, hook, outcome)
        try:
            with trio.move_on_after(hook.seconds):
                await outcome.done.wait()
        except trio.Cancelled:
            if outcome.advice:
                follower.session.drop(outcome.advice)
            raise
        finally:
            outcome.awaited = False
        return _output(follower, hook, outcome.advice)

    async def _before_tool(self, hook: Hook) -> JsonObject:
        follower = self._follower(hook)
        session, decision, reason = follower.session, "allow", ""
        with trio.move_on_after(hook.seconds) as limit:
            # The call is checked even if the transcript cannot be read.
            with contained(session.warn):
                async with follower.lock:
                    await follower.on_hook(hook)
            session = self._main_follower(hook.text("session_id"), follower).session
            seconds = max(limit.deadline - trio.current_time() - _MARGIN_SECONDS, 0)
            with contained(session.warn):
                decision, reason = await session.before_tool(follower.call_in(hook), seconds)
        output: JsonObject = {}
        # The hook never answers `allow`, since that would skip the person's own permission rules.
        if decision != "allow":
            ruling = {"permissionDecision": decision, "permissionDecisionReason": reason}
            output = {"hookSpecificOutput": {"hookEventName": BEFORE_TOOL, **ruling}}
        elif reason and follower.headless:
            # A headless host does not print a hook's notices, so the agent is asked to pass it on.
            output = added_context(BEFORE_TOOL, f"{prompt_file('pass_on')}\n{reason}")
        return _with_lines(output, session.take_notices())

    def _main_follower(self, session_id: str, own: Follower) -> Follower:
        """Return the main agent's follower, whose session also decides its sub-agents' calls."""
        same = (each for (id, _), each in reversed(self._followers.items()) if id == session_id)
        return next((each for each in same if not each.is_sub_agent), own)

    def _follower(self, hook: Hook) -> Follower:
        host, session_id = hook.text("host"), hook.text("session_id")
        # A sub-agent of Codex shares its parent's session id, but not its transcript.
        key = session_id, hook.text("transcript_path")
        follower = self._followers.pop(key, None)
        if follower is None:
            follower = _FOLLOWERS[host](BridgeSession(self._supervisors[host], session_id), key[1])
        self._followers[key] = follower
        if len(self._followers) > _MAX_SESSIONS:
            self._followers.pop(next(iter(self._followers))).session.end()
        return follower

    async def _work(self, follower: Follower, hook: Hook, outcome: _HookResult) -> None:
        with contained(follower.session.warn):
            outcome.advice = await _advise(follower, hook)
        if outcome.advice and not outcome.awaited:
            follower.session.drop(outcome.advice)
        outcome.done.set()

    async def _keep_polling(self) -> None:
        while True:
            await trio.sleep(_POLL_SECONDS)
            if follower := next(reversed(self._followers.values()), None):
                with contained(follower.session.warn):
                    async with follower.lock:
                        await follower.poll()


async def _advise(follower: Follower, hook: Hook) -> Advice | None:
    session = follower.session
    until = trio.current_time() + hook.seconds - _MARGIN_SECONDS
    async with follower.lock:
        if not await follower.on_hook(hook):
            return None
    if hook.name == STOP:
        return await session.review(until=until, headless=follower.headless)
    if command := _command_in(hook):
        return await session.take_picked(command)
    # A new prompt also collects the reports that came too late for the previous answer.
    return await session.take() if hook.name in (PROMPT, follower.steering_hook) else None


def _command_in(hook: Hook) -> str:
    return typed_command(hook.text("prompt")) if hook.name == PROMPT else ""


def _output(follower: Follower, hook: Hook, advice: Advice | None) -> JsonObject:
    output: JsonObject = {}
    session = follower.session
    shown = session.take_notices()
    if hook.name == STOP or (hook.name == PROMPT and session.left_reviewing):
        shown += session.take_line()
    if advice and hook.name == STOP:
        # The host displays a Stop hook's text itself, so it is not added to `shown`.
        restated = with_request(advice.text, prompt_file("restate"))
        output = follower.follow_up(restated if follower.headless else advice.text)
    elif advice:
        output = added_context(hook.name, advice.text)
        shown += advice.shown
    if advice:
        shown += advice.how_to_answer
        follower.injected(advice)
    return _with_lines(output, shown)


def _with_lines(output: JsonObject, shown: Sequence[str]) -> JsonObject:
    return {**output, "systemMessage": "\n".join(shown)} if shown else output


_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_TOOL = {
    "name": TOOL,
    "description": "For the host's hooks only. A call from the agent does nothing.",
    "inputSchema": {"type": "object", "properties": {}},
    # Hosts that understand this key hide the tool from their model.
    "_meta": {"ui": {"visibility": ["app"]}},
}
_REFUSAL = (
    "Nothing was done: this tool is for shadowd's hooks only. "
    "If a hook made this call, its token is out of date, and `shadowd install` renews it."
)
_CANCELLED = "notifications/cancelled"
_FLUSH_SECONDS = 1


class _McpServer:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._calls: dict[object, trio.CancelScope] = {}
        self.handlers = {
            "initialize": self._initialize,
            "ping": lambda request: {},
            "tools/list": lambda request: {"tools": [_TOOL]},
            "tools/call": self._call,
            _CANCELLED: self._cancel,
        }

    def _initialize(self, request: Request) -> JsonObject:
        match request.params:
            case {"clientInfo": {"name": str(client)}}:
                self._bridge.expect(client)
        wanted = _params(request).get("protocolVersion")
        return {
            "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": __version__},
        }

    def _call(self, request: Request) -> object:
        params = _params(request)
        if params.get("name") != TOOL:
            raise RpcError(Code.INVALID_PARAMS, f"The only tool is `{TOOL}`.")
        arguments = params.get("arguments")
        hook = Hook(arguments if isinstance(arguments, dict) else {})
        if not is_from_a_hook(hook):
            return _result(_REFUSAL, is_error=True)
        scope = self._calls[request.id] = trio.CancelScope()

        async def answer() -> JsonObject:
            output: JsonObject = {}
            with scope:
                output = await self._bridge.answer(hook)
            self._calls.pop(request.id, None)
            return _result(json.dumps(output))

        return Later(answer)

    def _cancel(self, request: Request) -> None:
        if scope := self._calls.get(_params(request).get("requestId")):
            scope.cancel()


async def serve(daemon_argv: Sequence[str]) -> None:
    """Serve MCP on stdio until the host closes our input."""
    with claim_stdio() as (reader, writer):
        connection = Connection(reader, writer, cancel_method=_CANCELLED)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_on_signal, nursery.cancel_scope)
            nursery.start_soon(writer.pump)
            await connection.serve(
                nursery,
                _McpServer(Bridge(nursery, daemon_argv)).handlers,
                on_bad_notification=lambda request, error: None,
                after_frame=lambda: None,
            )
            with trio.move_on_after(_FLUSH_SECONDS):
                await writer.wait_below(1)
            nursery.cancel_scope.cancel()


def _params(request: Request) -> JsonObject:
    return request.params if isinstance(request.params, dict) else {}


def _result(text: str, *, is_error: bool = False) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}
