"""Reads files up to a size limit, and writes them atomically. Check the path first."""

import os
import stat
from pathlib import Path

from shadowd.atomic import replace_file
from shadowd.domain.errors import ToolError
from shadowd.domain.text import Decoded, decode
from shadowd.domain.types import frozen

MAX_FILE_BYTES = 2_000_000
_SNIFFED_CHARS = 8192


@frozen
class Text:
    text: str
    whole: bool
    """False if the file goes on past the limit."""


def read_bytes(file: Path, limit: int) -> bytes:
    """Reads up to `limit + 1` bytes. The extra byte tells the caller that the file is longer."""
    status = file.stat()
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{file.name} is a folder. List it with ls.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{file.name} is not a regular file.")
    with open(file, "rb", opener=_open_without_waiting) as stream:
        return stream.read(min(status.st_size, limit) + 1) or b""


def read_text(file: Path, limit: int = MAX_FILE_BYTES) -> Text:
    """Reads text without a BOM or CRLF. A file over the limit is cut at its last whole line."""
    data = read_bytes(file, limit)
    text = as_text(file, data[:limit], "backslashreplace").text.replace("\r\n", "\n")
    if len(data) <= limit:
        return Text(text, whole=True)
    return Text(text.rpartition("\n")[0] or text, whole=False)


def as_text(file: Path, data: bytes, errors: str) -> Decoded:
    decoded = decode(data, errors)
    if "\0" in decoded.text[:_SNIFFED_CHARS]:
        raise ToolError(f"{file.name} is a binary file.")
    return decoded


def write_bytes(file: Path, data: bytes) -> None:
    if file.exists() and not file.is_file():
        raise ToolError(f"{file.name} is not a regular file.")
    if file.exists() and not os.access(file, os.W_OK):
        raise ToolError(f"{file.name} is read-only.")
    replace_file(file, data)


def _open_without_waiting(path: str, flags: int) -> int:
    """Opens without blocking, in case the file was replaced by a FIFO since it was checked."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
