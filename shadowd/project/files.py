"""Bounded reads and atomic writes of a file whose path has been vetted."""

import codecs
import os
import secrets
import shutil
import stat
from pathlib import Path

from shadowd.domain.errors import ToolError
from shadowd.domain.frozen import frozen

MAX_FILE_BYTES = 2_000_000
_SNIFFED_BYTES = 8192


@frozen
class Text:
    text: str
    whole: bool
    """False if the file goes on past the limit."""


def read_bytes(file: Path, limit: int) -> bytes:
    """Up to one byte past the limit, which tells the caller that there is more."""
    status = file.stat()
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{file.name} is a folder. List it with ls.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{file.name} is not a regular file.")
    with open(file, "rb", opener=_open_without_waiting) as stream:
        return stream.read(min(status.st_size, limit) + 1) or b""


def read_text(file: Path, limit: int = MAX_FILE_BYTES) -> Text:
    """With any BOM and carriage returns gone. A long file ends at its last whole line."""
    data = read_bytes(file, limit)
    text = data[:limit].decode(encoding_of(file, data), "replace")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if len(data) <= limit:
        return Text(text, whole=True)
    return Text(text.rpartition("\n")[0] or text, whole=False)


def encoding_of(file: Path, data: bytes) -> str:
    """A codec that keeps the BOM as a character, so that writing back restores it."""
    if data.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    if data.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    if b"\0" in data[:_SNIFFED_BYTES]:
        raise ToolError(f"{file.name} is a binary file.")
    return "utf-8"


def replace_file(file: Path, data: bytes) -> None:
    """The main agent, which may be reading it, sees the old file or the new one."""
    exists = file.exists()
    if exists and not file.is_file():
        raise ToolError(f"{file.name} is not a regular file.")
    if exists and not os.access(file, os.W_OK):
        raise ToolError(f"{file.name} is read-only.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".shadowd-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        draft.write_bytes(data)
        if exists:
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _open_without_waiting(path: str, flags: int) -> int:
    """In case the file has just been swapped for a FIFO."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
