"""A request as its handler gets it, and what a handler may give back."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import NoneType
from typing import Any, TypeAlias

from shadowd.rpc.errors import Code, RpcError


@dataclass(slots=True)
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
        well_formed = isinstance(method, str) and isinstance(params, (dict, list, NoneType))
        if well_formed and member.get("jsonrpc") == "2.0" and _is_id(member.get("id")):
            return Request(str(method), params or {}, member.get("id"), "id" in member)
    problem = 'A request is an object with "jsonrpc": "2.0", a method, and an object as params.'
    raise RpcError(Code.INVALID_REQUEST, "Invalid Request", problem)


def id_of(member: object) -> object:
    """The id under which to refuse a member, as far as it can be made out."""
    found = member.get("id") if isinstance(member, dict) else None
    return found if _is_id(found) else None


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (str, int)
