"""Frames to JSON values and back."""

import json
import re
from typing import Any, NoReturn

from pydantic_core import PydanticSerializationError, to_json

from shadowd.rpc.errors import Code, RpcError

MAX_NESTING = 200

_SURROGATE_HINT = re.compile(r"\\u[dD][89a-fA-F]")
# Escaped backslashes and whole pairs are matched too, so that only lone halves reach the group.
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def decode(frame: bytes) -> Any:
    """Invalid UTF-8 and lone surrogates become U+FFFD: one bad character costs no message."""
    text = frame.decode("utf-8", "replace").removeprefix("\ufeff")
    if _SURROGATE_HINT.search(text):
        text = _ESCAPES.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise too_deep() from None
    except MemoryError:
        raise RpcError(Code.OVER_LIMIT, "This message does not fit in memory.") from None
    except ValueError as error:
        raise RpcError(Code.PARSE_ERROR, "Parse error", str(error)) from None


def encode(value: object) -> bytes:
    """ASCII, since some line readers also split at U+2028."""
    try:
        return to_json(value, ensure_ascii=True, inf_nan_mode="null")
    except PydanticSerializationError:
        # A file name that is not UTF-8, or very deep data, which only the slower encoder takes.
        finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
        return json.dumps(finite, separators=(",", ":")).encode()


def may_be_too_deep(frame: bytes) -> bool:
    return frame.count(b"[") + frame.count(b"{") > MAX_NESTING


def is_too_deep(value: object) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        if not level:
            return False
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def too_deep() -> RpcError:
    return RpcError(Code.OVER_LIMIT, f"Nesting may be at most {MAX_NESTING} levels deep.")
