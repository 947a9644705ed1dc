"""Reads JSON records from a JSON Lines file or a single JSON document, compressed or not."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject

MAX_LINE_CHARS = 64 * 1024 * 1024
MAX_PACKED_DOCUMENT_MI = 256
_SHORT_LINE_CHARS = 1 << 20
_NOT_JSON = (ValueError, RecursionError, MemoryError)
_DECODER = json.JSONDecoder(strict=False)


class Records:
    """The records of one file. A document yields itself without its list, then the list's items."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.damaged = 0
        """How many lines were not one whole record."""
        self.syntax_error: str | None = None
        """The first syntax error, which may explain why no format was recognized."""
        self._stream = stream
        self._unpacked: Unpacked | None = None

    @property
    def fault(self) -> str | None:
        """Why a compressed file ended early."""
        return self._unpacked.fault if self._unpacked else None

    def read(self) -> Generator[JsonObject, None, None]:
        try:
            with self._open_text() as text:
                yield from self._read(text)
        except OSError:
            self.damaged += 1
        if self.fault:
            self.damaged = max(self.damaged, 1)

    def _open_text(self) -> io.TextIOWrapper:
        stream = self._stream
        if is_packed(stream):
            self._unpacked = Unpacked(stream)
            stream = io.BufferedReader(self._unpacked)
        encoding = json.detect_encoding(stream.peek(4)[:4])
        return io.TextIOWrapper(stream, encoding, errors="replace")

    def _read(self, text: io.TextIOWrapper) -> Iterator[JsonObject]:
        lines = self._lines(text)
        head = [next(lines, "")]
        if head[0].lstrip().startswith(("{", "[")) and not _is_whole(head[0]):
            head.append(next(lines, ""))
            if not _is_whole(head[1]):
                document = "".join(head) + self._rest(text)
                try:
                    value = _DECODER.decode(document.strip().rstrip("\x1a"))
                except _NOT_JSON as error:
                    self.syntax_error = str(error)
                    # The file may be JSON Lines with damaged first lines, so keep the lines that
                    # start a record.
                    head = [line for line in document.split("\n") if line.strip()]
                    self.damaged += sum(not line.startswith("{") for line in head)
                    head = [line for line in head if line.startswith("{")]
                else:
                    del document
                    yield from self._unpack(value)
                    return
        for source in (filter(None, head), lines):
            for line in source:
                try:
                    value = _parse(line)
                except _NOT_JSON:
                    self.damaged += 1
                    self.syntax_error = (
                        self.syntax_error or "neither one document nor one record a line"
                    )
                    value = _salvage(line)
                yield from self._unpack(value)

    def _rest(self, text: io.TextIOWrapper) -> str:
        if not self._unpacked:
            return text.read()
        pieces = list(islice(iter(lambda: text.read(1 << 20), ""), MAX_PACKED_DOCUMENT_MI))
        if text.read(1):
            raise InvalidInputError(
                f"it unpacks to one document of over {MAX_PACKED_DOCUMENT_MI} Mi characters, "
                "the most that a compressed session may hold; if you trust it, unpack it first"
            )
        return "".join(pieces)

    def _lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        while line := text.readline(MAX_LINE_CHARS + 1):
            if len(line) > MAX_LINE_CHARS and not line.endswith("\n"):
                self.damaged += 1
                while line and not line.endswith("\n"):
                    line = text.readline(1 << 20)
            elif not line.isspace():
                # Files that were joined with `cat` have a BOM in the middle.
                yield line.removeprefix("\ufeff")

    def _unpack(self, value: Any) -> Iterator[JsonObject]:
        for record in value if isinstance(value, list) else (value,):
            if not isinstance(record, dict):
                self.damaged += 1
                continue
            items = None
            if "type" not in record and "role" not in record:
                items = record.get("messages") or record.get("steps") or record.get("input")
            if isinstance(items, list):
                yield {**record, "messages": [], "steps": [], "input": []}
                self.damaged += sum(not isinstance(item, dict) for item in items)
                yield from (item for item in items if isinstance(item, dict))
            else:
                yield record


def _parse(line: str) -> Any:
    """Parse one line with pydantic's fast decoder if possible, or else with the standard one.

    Only the standard decoder accepts raw tabs and lone surrogates. It also gets long lines, because
    it raises when memory runs out, where the fast one may abort the process.
    """
    if len(line) < _SHORT_LINE_CHARS:
        try:
            return from_json(line, cache_strings="keys")
        except ValueError:
            pass
    return _DECODER.decode(line)


def _is_whole(line: str) -> bool:
    try:
        return isinstance(_DECODER.decode(line), dict | list)
    except _NOT_JSON:
        return False


def _salvage(line: str) -> list[Any]:
    """Return the complete JSON objects at the start of a damaged line."""
    found = []
    start = line.find("{") if line.lstrip(" \t\0").startswith("{") else -1
    while start >= 0:
        try:
            value, end = _DECODER.raw_decode(line, start)
        except _NOT_JSON:
            break
        found.append(value)
        start = line.find("{", end)
    return found


if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = (".gz", ".zst")
# A file is refused as a decompression bomb if it exceeds this ratio and one of these sizes.
MAX_RATIO = 200
FREE_BYTES, FREE_LINES = 256 * 1024 * 1024, 1_000_000
_GZIP = b"\x1f\x8b"
# This matches a Zstandard frame, or the skippable frame that `pzstd` writes first.
_ZSTANDARD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")


def is_packed(stream: io.BufferedReader) -> bool:
    head = stream.peek(4)
    return head.startswith(_GZIP) or bool(_ZSTANDARD.match(head))


def has_plain_sibling(path: Path) -> bool:
    """Whether a compressed file also exists uncompressed. Codex briefly keeps both copies."""
    return path.suffix.lower() in SUFFIXES and path.with_suffix("").is_file()


class Unpacked(io.RawIOBase):
    """Decompresses a stream as far as it is intact, and refuses a decompression bomb."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.fault: str | None = None
        """Why the stream ended early, if it did."""
        self._packed = _Counted(stream)
        is_gzip = stream.peek(2).startswith(_GZIP)
        self._kind = "gzip" if is_gzip else "Zstandard"
        self._file = gzip.GzipFile(fileobj=self._packed) if is_gzip else zstd.ZstdFile(self._packed)
        self._bytes = self._lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b"" if self.fault else self._unpack(len(buffer))
        self._bytes += len(data)
        self._lines += max(data.count(b"\n"), data.count(b"\r"))
        is_large = self._bytes > FREE_BYTES or self._lines > FREE_LINES
        if is_large and self._bytes > MAX_RATIO * self._packed.count:
            raise InvalidInputError(
                f"it unpacks to over {MAX_RATIO} times its size, which is past the limit for a "
                "compressed session; if you trust it, unpack it first"
            )
        buffer[: len(data)] = data
        return len(data)

    def _unpack(self, size: int) -> bytes:
        try:
            return self._file.read1(size)
        except EOFError:
            self.fault = f"the {self._kind} file is truncated"
        except (zlib.error, gzip.BadGzipFile, zstd.ZstdError) as error:
            self.fault = f"the {self._kind} file is damaged ({error})"
        return b""


class _Counted(io.RawIOBase):
    """Counts the bytes read from a stream, because a pipe does not support `tell`."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.count = 0
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        self.count += size
        return size
