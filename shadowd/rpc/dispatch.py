"""One request to its handler, and the handler's outcome to a response.

jsonrpcserver does the routing. It gets one member at a time, since its own handling of batches
lets one bad member fail the rest.
"""

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from jsonrpcserver import Result, Success, dispatch_to_serializable

from shadowd.rpc.errors import Code, RpcError
from shadowd.rpc.requests import Handler, Request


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


def _same(value: Any) -> Any:
    return value
