"""As much of the Model Context Protocol as it takes to offer one tool."""

import json
from collections.abc import Sequence

import trio

from shadowd import __version__
from shadowd.domain.types import JsonObject
from shadowd.hosts.bridge.signals import cancel_on_signal
from shadowd.hosts.mcp.bridge import Bridge, is_from_a_hook
from shadowd.hosts.mcp.hooks import SERVER, TOOL, Hook
from shadowd.protocol.connection import Connection
from shadowd.protocol.jsonrpc import Code, Later, Request, RpcError
from shadowd.protocol.streams import claim_stdio

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_TOOL = {
    "name": TOOL,
    "description": "For the host's hooks only. A call from the agent does nothing.",
    "inputSchema": {"type": "object", "properties": {}},
    # Hosts that know this key keep the tool from their model.
    "_meta": {"ui": {"visibility": ["app"]}},
}
_REFUSAL = (
    "Nothing was done: this tool is for shadowd's hooks only. "
    "If a hook made this call, its token is out of date, and `shadowd install` renews it."
)
_CANCELLED = "notifications/cancelled"
_FLUSH_SECONDS = 1


class _Server:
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
    """Until the host closes our input."""
    with claim_stdio() as (reader, writer):
        connection = Connection(reader, writer, cancel_method=_CANCELLED)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_on_signal, nursery.cancel_scope)
            nursery.start_soon(writer.pump)
            await connection.serve(
                nursery,
                _Server(Bridge(nursery, daemon_argv)).handlers,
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
