"""One request to its handler, and the handler's outcome to a response.

jsonrpcserver does the routing. It gets one member at a time, since its own handling of batches
lets one bad member fail the rest.
"""

import inspect
import math
import sys
import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from jsonrpcserver import Result, Success, dispatch_to_serializable

from shadowd.rpc.errors import Code, RpcError


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    params: dict[str, Any] | list[Any]
    id: object = None
    answered: bool = True
    """False for a notification."""


@dataclass(frozen=True, slots=True)
class Later:
    """A handler's result that has to be waited for."""

    wait: Callable[[], Awaitable[object]]
    in_order: bool = False
    """Whether later messages wait too. Only for work that is bounded and brief."""


Handler: TypeAlias = Callable[[Request], object]


def read_request(member: object) -> Request:
    if isinstance(member, dict):
        method, params = member.get("method"), member.get("params")
        well_formed = isinstance(method, str) and isinstance(params, dict | list | None)
        if well_formed and member.get("jsonrpc") == "2.0" and _is_id(member.get("id")):
            return Request(str(method), params or {}, member.get("id"), "id" in member)
    problem = 'A request is an object with "jsonrpc": "2.0", a method, and an object as params.'
    raise RpcError(Code.INVALID_REQUEST, "Invalid Request", problem)


def id_of(member: object) -> object:
    """The id under which to refuse a member, as far as it can be made out."""
    found = member.get("id") if isinstance(member, dict) else None
    return found if _is_id(found) else None


class Router:
    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._methods = {name: _as_method(handler) for name, handler in handlers.items()}

    def route(self, request: Request) -> object:
        """The handler's result, a `Later`, or an `RpcError`."""
        member: Any = {"method": request.method, "id": 0}
        response: Any = dispatch_to_serializable(
            member, self._methods, context=request, deserializer=_same, validator=_same
        )
        if "result" in response:
            return response["result"]
        return RpcError(Code.METHOD_NOT_FOUND, "Method not found", request.method[:200])


def as_rpc_error(error: Exception) -> RpcError:
    """An unforeseen error's text may quote a message, so only its type and place are told."""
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


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (str, int)


def _same(value: Any) -> Any:
    return value
