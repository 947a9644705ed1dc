"""Bytes to JSON values and back: one message a line, or LSP's `Content-Length` headers."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from pydantic_core import PydanticSerializationError, to_json

from shadowd.protocol.jsonrpc import Code, RpcError

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_HEADER_STARTS = (b"content-length:", b"content-type:")
_MAX_HEADER_BYTES = 8192
_LENGTH = re.compile(rb"content-length:[ \t]*(\d{1,15})[ \t]*\r?\n", re.IGNORECASE)
_HEADER_END = re.compile(rb"\r?\n\r?\n")


class Framer:
    """Splits bytes into messages. It does no I/O, and turns invalid input into an `RpcError`."""

    def __init__(self, max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._buffer = bytearray()
        self._headers: bool | None = None
        self._searched = 0
        self._skipping_line = False
        self._body_length: int | None = None
        self._bytes_to_skip = 0

    def frame(self, payload: bytes) -> bytes:
        if self._headers:
            return b"Content-Length: %d\r\n\r\n%b" % (len(payload), payload)
        return payload + b"\n"

    def feed(self, data: bytes) -> list[bytes | RpcError]:
        self._buffer += data
        if self._headers is None:
            self._headers = self._detect()
        if self._headers is None:
            return []
        return list(self._bodies() if self._headers else self._lines())

    def finish(self) -> list[bytes | RpcError]:
        """Return what is left at the end of input, where the last line may lack its newline."""
        if not self._headers:
            self._headers = False
            return self.feed(b"\n")
        if self._buffer.strip() or self._body_length is not None:
            return [RpcError(Code.PARSE_ERROR, "The input ended in the middle of a message.")]
        return []

    def _detect(self) -> bool | None:
        """Say whether the input uses headers, or return None if it is too early to tell."""
        if codecs.BOM_UTF8.startswith(self._buffer):
            return None
        self._buffer = self._buffer.removeprefix(codecs.BOM_UTF8).lstrip()
        start = bytes(self._buffer[:16]).lower()
        if start.startswith(_HEADER_STARTS):
            return True
        return None if any(header.startswith(start) for header in _HEADER_STARTS) else False

    def _lines(self) -> Iterator[bytes | RpcError]:
        buffer, start = self._buffer, 0
        while (end := buffer.find(b"\n", max(start, self._searched))) >= 0:
            line, start = bytes(buffer[start:end]).removesuffix(b"\r"), end + 1
            if self._skipping_line:
                self._skipping_line = False
            elif len(line) > self._max_bytes:
                yield self._too_large()
            elif line and not line.isspace():
                yield line
        del buffer[:start]
        if len(buffer) > self._max_bytes + len(b"\r") and not self._skipping_line:
            self._skipping_line = True
            yield self._too_large()
        if self._skipping_line:
            buffer.clear()
        self._searched = len(buffer)

    def _bodies(self) -> Iterator[bytes | RpcError]:
        buffer = self._buffer
        while buffer:
            if self._bytes_to_skip:
                skipped = min(self._bytes_to_skip, len(buffer))
                del buffer[:skipped]
                self._bytes_to_skip -= skipped
            elif self._body_length is None:
                before = len(buffer)
                yield from self._read_header()
                if len(buffer) == before:
                    return
            elif len(buffer) >= self._body_length:
                yield bytes(buffer[: self._body_length])
                del buffer[: self._body_length]
                self._body_length = None
            else:
                return

    def _read_header(self) -> Iterator[bytes | RpcError]:
        buffer = self._buffer
        end = _HEADER_END.search(buffer, 0, _MAX_HEADER_BYTES)
        if end is None:
            if len(buffer) >= _MAX_HEADER_BYTES:
                # Keep the last bytes, since they may be the start of the next valid header.
                del buffer[: _MAX_HEADER_BYTES - 256]
                yield _no_length()
            return
        header = bytes(buffer[: end.end()])
        del buffer[: end.end()]
        # If the previous length was too small, the rest of that body comes first. Search past it.
        if (found := _LENGTH.search(header)) is None:
            if header.strip():
                yield _no_length()
        elif (length := int(found[1])) > self._max_bytes:
            self._bytes_to_skip = length
            yield self._too_large()
        elif length:
            self._body_length = length
        else:
            yield b""

    def _too_large(self) -> RpcError:
        limit = f"{self._max_bytes / 2**20:g} MiB"
        return RpcError(Code.OVER_LIMIT, f"A message may be at most {limit}. Shorten its content.")


def _no_length() -> RpcError:
    return RpcError(Code.PARSE_ERROR, "Each message needs a valid Content-Length header.")


MAX_NESTING = 200

_SURROGATE_HINT = re.compile(r"\\u[dD][89a-fA-F]")
# This also matches escaped backslashes and surrogate pairs, so that group 1 is a lone surrogate.
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def decode(frame: bytes) -> Any:
    """Parse a message. Invalid UTF-8 and lone surrogates become U+FFFD, so it is not lost."""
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
    """Encode a message as ASCII JSON, because some line readers also split lines at U+2028."""
    try:
        return to_json(value, ensure_ascii=True, inf_nan_mode="null")
    except PydanticSerializationError:
        # Only the slower standard encoder accepts a non-UTF-8 file name or very deep nesting.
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
