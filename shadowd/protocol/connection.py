"""One JSON-RPC peer: serving its requests in order, and sending it ours.

jsonrpcserver does the routing. It gets one request at a time, since its own handling of batches
lets one bad member fail the rest.
"""

import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import trio
from jsonrpcserver import Result, Success, dispatch_to_serializable

from shadowd.protocol import framing
from shadowd.protocol.framing import Framer
from shadowd.protocol.jsonrpc import Code, Handler, Later, Request, RpcError, id_of, read_request
from shadowd.protocol.streams import Input, Output


class Router:
    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._methods = {name: _as_method(handler) for name, handler in handlers.items()}

    def route(self, request: Request) -> object:
        """Call the request's handler. Return its result, a `Later`, or an `RpcError`."""
        member: Any = {"method": request.method, "id": 0}
        response: Any = dispatch_to_serializable(
            member, self._methods, context=request, deserializer=_same, validator=_same
        )
        if "result" in response:
            return response["result"]
        return RpcError(Code.METHOD_NOT_FOUND, "Method not found", request.method[:200])


def as_rpc_error(error: Exception) -> RpcError:
    """Convert an error for the peer, and log only the type and traceback of an unexpected one.

    The text of an unexpected error is left out because it could quote the session.
    """
    if isinstance(error, RpcError):
        return error
    place = "".join(traceback.format_tb(error.__traceback__))
    sys.stderr.write(f"Internal error: {type(error).__name__}\n{place}")
    return RpcError(Code.INTERNAL_ERROR, "Internal error")


def _as_method(handler: Handler) -> Callable[[Request], Result]:
    def method(request: Request) -> Result:
        try:
            return Success(handler(request))
        except Exception as error:
            return Success(as_rpc_error(error))

    # jsonrpcserver inspects the signature on every call, unless it is already known.
    vars(method)["__signature__"] = inspect.signature(method)
    return method


def _same(value: Any) -> Any:
    return value


# If the peer stops reading, droppable notifications are dropped above the first limit. Above the
# second, we stop reading its input, which bounds the responses that cannot be dropped.
DROP_ABOVE_BYTES = 1024 * 1024
PAUSE_ABOVE_BYTES = 16 * 1024 * 1024
MAX_BATCH = 100_000
# A flood of messages yields to other tasks at least this often.
_FAIR_SECONDS = 0.005


@dataclass(slots=True)
class _FrameReply:
    """The responses to one message or batch, which are sent together once all are ready."""

    is_batch: bool
    responses: list[object] = field(default_factory=list)
    outstanding: int = 1


@dataclass(slots=True)
class _RequestToHost:
    done: trio.Event = field(default_factory=trio.Event)
    response: Mapping[str, Any] | None = None


class Connection:
    def __init__(self, reader: Input, writer: Output, *, cancel_method: str) -> None:
        self._reader = reader
        self._writer = writer
        self._cancel_method = cancel_method
        self._framer = Framer()
        self._pending: dict[str, _RequestToHost] = {}
        self._ids = itertools.count(1)
        self._ended = False
        self.dropped = 0

    def notify(self, method: str, params: Mapping[str, Any], *, droppable: bool = False) -> None:
        if droppable and self._writer.backlog > DROP_ABOVE_BYTES:
            self.dropped += 1
        else:
            self._send({"jsonrpc": "2.0", "method": method, "params": params})

    async def request(self, method: str, params: Mapping[str, Any]) -> object:
        request_id = f"q{next(self._ids)}"
        pending = self._pending[request_id] = _RequestToHost()
        try:
            if not self._ended:
                self._send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
                await pending.done.wait()
        except trio.Cancelled:
            self.notify(self._cancel_method, {"id": request_id})
            raise
        finally:
            del self._pending[request_id]
        if pending.response is None:
            raise ConnectionError("the host has closed its input to shadowd")
        if (error := pending.response.get("error")) is not None:
            raise ConnectionError(str(error.get("message") if isinstance(error, dict) else error))
        return pending.response.get("result")

    async def serve(
        self,
        nursery: trio.Nursery,
        handlers: Mapping[str, Handler],
        *,
        on_bad_notification: Callable[[Request, RpcError], None],
        after_frame: Callable[[], None],
    ) -> None:
        """Handle messages until the input ends. Requests that must wait continue in `nursery`."""
        self._nursery = nursery
        self._router = Router(handlers)
        self._on_bad_notification = on_bad_notification
        try:
            while not self._ended:
                data = await self._reader.read()
                await self._take_all(
                    self._framer.feed(data) if data else self._framer.finish(), after_frame
                )
                self._ended = not data
        finally:
            self._ended = True
            for pending in self._pending.values():
                pending.done.set()

    async def _take_all(self, frames: list[bytes | RpcError], after: Callable[[], None]) -> None:
        writer = self._writer
        yield_at = trio.current_time() + _FAIR_SECONDS
        for frame in frames:
            writer.corked = True
            await self._take(frame)
            writer.flush()
            after()
            writer.corked = False
            writer.flush()
            if writer.backlog > PAUSE_ABOVE_BYTES:
                await writer.wait_below(PAUSE_ABOVE_BYTES)
            elif trio.current_time() > yield_at:
                await trio.lowlevel.checkpoint()
                yield_at = trio.current_time() + _FAIR_SECONDS

    async def _take(self, frame: bytes | RpcError) -> None:
        try:
            if isinstance(frame, RpcError):
                raise frame
            value = framing.decode(frame)
            members = _members(value)
        except RpcError as error:
            self._send(error.response())
            return
        reply = _FrameReply(is_batch=isinstance(value, list))
        maybe_deep = framing.may_be_too_deep(frame)
        for member in members:
            await self._take_member(member, reply, maybe_deep=maybe_deep)
        self._finish(reply)

    async def _take_member(self, member: object, reply: _FrameReply, *, maybe_deep: bool) -> None:
        if isinstance(member, dict) and "method" not in member and {"result", "error"} & {*member}:
            # This is a response. It is ignored if we have already cancelled the request.
            if pending := self._pending.get(str(member.get("id"))):
                pending.response = member
                pending.done.set()
            return
        try:
            request = read_request(member)
        except RpcError as error:
            reply.responses.append(error.response(id_of(member)))
            return
        too_deep = maybe_deep and framing.is_too_deep(member)
        outcome = framing.too_deep() if too_deep else self._router.route(request)
        if not isinstance(outcome, Later):
            self._answer(request, outcome, reply)
            return
        # A notification gets no response, so the reply to its batch does not wait for it.
        reply = reply if request.answered else _FrameReply(is_batch=False, outstanding=0)
        reply.outstanding += 1
        if outcome.in_order:
            self._writer.corked = False
            self._writer.flush()
            await self._answer_later(request, outcome, reply)
        else:
            self._nursery.start_soon(self._answer_later, request, outcome, reply)

    async def _answer_later(self, request: Request, later: Later, reply: _FrameReply) -> None:
        try:
            outcome = await later.wait()
        except Exception as error:
            outcome = as_rpc_error(error)
        self._answer(request, outcome, reply)
        self._finish(reply)

    def _answer(self, request: Request, outcome: object, reply: _FrameReply) -> None:
        if not request.answered:
            if isinstance(outcome, RpcError):
                self._on_bad_notification(request, outcome)
        elif isinstance(outcome, RpcError):
            reply.responses.append(outcome.response(request.id))
        else:
            reply.responses.append({"jsonrpc": "2.0", "result": outcome, "id": request.id})

    def _finish(self, reply: _FrameReply) -> None:
        reply.outstanding -= 1
        if reply.responses and not reply.outstanding:
            self._send(reply.responses if reply.is_batch else reply.responses[0])

    def _send(self, message: object) -> None:
        self._writer.write(self._framer.frame(framing.encode(message)))


def _members(value: object) -> list[object]:
    if not isinstance(value, list):
        return [value]
    if not value:
        raise RpcError(Code.INVALID_REQUEST, "Invalid Request", "A batch may not be empty.")
    if len(value) > MAX_BATCH:
        raise RpcError(Code.OVER_LIMIT, f"A batch may hold at most {MAX_BATCH:,} messages.")
    return value
