"""Files that are packed with gzip or Zstandard, unpacked as they are read."""

import gzip
import io
import re
import sys
import zlib
from pathlib import Path
from typing import Any

from shadowd.domain.errors import InvalidInputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = (".gz", ".zst")
# A bomb is both dense and large. Below these sizes, any ratio is allowed.
MAX_RATIO = 200
FREE_BYTES, FREE_LINES = 256 * 1024 * 1024, 1_000_000
_GZIP = b"\x1f\x8b"
# A frame, or the skippable one with which `pzstd` starts.
_ZSTANDARD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")


def is_packed(stream: io.BufferedReader) -> bool:
    head = stream.peek(4)
    return head.startswith(_GZIP) or bool(_ZSTANDARD.match(head))


def has_plain_sibling(path: Path) -> bool:
    """Codex leaves both for a while when it packs a session or resumes one."""
    return path.suffix.lower() in SUFFIXES and path.with_suffix("").is_file()


class Unpacked(io.RawIOBase):
    """Ends where the file is cut or damaged. Raises `InvalidInputError` for a bomb."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.fault: str | None = None
        """Why it ended early."""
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
    """A pipe cannot tell its position."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.count = 0
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        self.count += size
        return size
