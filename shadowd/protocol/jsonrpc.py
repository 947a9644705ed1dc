"""JSON-RPC's requests and error codes, as a method's handler sees them."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import IntEnum
from types import NoneType
from typing import Any, TypeAlias


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    NOT_FOUND = -32001
    CONFLICT = -32002
    OVER_LIMIT = -32003
    UNAVAILABLE = -32004


class RpcError(Exception):
    def __init__(self, code: Code, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def response(self, request_id: object = None) -> dict[str, object]:
        error: dict[str, object] = {"code": int(self.code), "message": str(self)}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "error": error, "id": request_id}


@dataclass(slots=True)
class Request:
    method: str
    params: dict[str, Any] | list[Any]
    id: object = None
    answered: bool = True
    """Whether the request gets a response. It is false for a notification."""


@dataclass(frozen=True, slots=True)
class Later:
    """What a handler returns when its result has to be awaited."""

    wait: Callable[[], Awaitable[object]]
    in_order: bool = False
    """Whether later messages wait for this result. Use it only for work that is always brief."""


Handler: TypeAlias = Callable[[Request], object]


def read_request(member: object) -> Request:
    if isinstance(member, dict):
        method, params = member.get("method"), member.get("params")
        well_formed = isinstance(method, str) and isinstance(params, (dict, list, NoneType))
        if well_formed and member.get("jsonrpc") == "2.0" and _is_id(member.get("id")):
            return Request(str(method), params or {}, member.get("id"), "id" in member)
    problem = 'A request is an object with "jsonrpc": "2.0", a method, and an object as params.'
    raise RpcError(Code.INVALID_REQUEST, "Invalid Request", problem)


def id_of(member: object) -> object:
    """Return the id for the error response to an invalid request, or None if it has no valid id."""
    found = member.get("id") if isinstance(member, dict) else None
    return found if _is_id(found) else None


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (str, int)
