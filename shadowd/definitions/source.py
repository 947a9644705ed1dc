"""One file's bytes: read without blocking, decoded as it was saved, replaced atomically."""

import os
import re
import stat
from dataclasses import field
from pathlib import Path

from shadowd.atomic import replace_file
from shadowd.domain.codes import Level
from shadowd.domain.errors import InvalidInputError, Problem, UnavailableError
from shadowd.domain.text import Decoded, decode
from shadowd.domain.types import frozen

MAX_BYTES = 256 * 1024

TOO_LARGE = f"the file is over {MAX_BYTES:,} bytes; shorten it"
# Without the lookbehind, each of a long run of carriage returns would search the rest of it.
_NEWLINE = re.compile(r"(?<!\r)\r*+\n|\r")
# Opening a named pipe would otherwise wait for a writer.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class UnreadableError(InvalidInputError):
    """A file of which nothing can be used, and which is therefore never rewritten."""

    def __init__(self, path: str, message: str, line: int | None = None) -> None:
        self.problem = Problem(Level.ERROR, message, path, line)
        super().__init__(str(self.problem))


@frozen
class Source:
    """A file's content at one moment, or why it could not be had."""

    path: str
    data: bytes = field(default=b"", repr=False)
    failure: str | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def text(self) -> str:
        """Without a byte-order mark, and with `\\n` for every line ending."""
        return _NEWLINE.sub("\n", self._decoded().text)

    def rewritten(self, text: str) -> "Source":
        """Other text, in this file's encoding and line endings."""
        old = self._decoded()
        ending = _NEWLINE.search(old.text)
        text = _NEWLINE.sub(ending[0] if ending else "\n", text)
        data = old.encode(text, "replace")
        if len(data) > MAX_BYTES:
            raise InvalidInputError(f"the file would be over {MAX_BYTES:,} bytes; shorten it")
        return Source(self.path, data)

    def _decoded(self) -> Decoded:
        if self.failure:
            raise UnreadableError(self.path, self.failure)
        advice = "this is not UTF-8 text; save the file as UTF-8"
        try:
            decoded = decode(self.data, "strict")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UnreadableError(self.path, advice, line) from None
        if "\0" in (text := decoded.text):
            raise UnreadableError(self.path, advice, text.count("\n", 0, text.index("\0")) + 1)
        return decoded


def read_source(path: str) -> Source | None:
    """None if nothing is there. Never raises."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return Source(path, failure="this is a folder; name a file, or put one in its place")
        if not stat.S_ISREG(status.st_mode):
            return Source(path, failure="this is not a regular file; remove or rename it")
        if status.st_size > MAX_BYTES:
            return Source(path, failure=TOO_LARGE)
        with open(os.open(path, _READ_FLAGS), "rb") as file:
            data = file.read(MAX_BYTES + 1) or b""
    except (FileNotFoundError, NotADirectoryError, ValueError):
        if os.path.islink(path):
            return Source(path, failure="this link leads nowhere; mend or remove it")
        return None
    except OSError as error:
        return Source(path, failure=f"cannot be read ({error.strerror}); check its permissions")
    return Source(path, data) if len(data) <= MAX_BYTES else Source(path, failure=TOO_LARGE)


def write_source(source: Source, *, private: bool = False) -> None:
    """Readers see the old content or the new. A link stays a link, and a file keeps its mode."""
    try:
        replace_file(Path(source.path), source.data, private=private)
    except OSError as error:
        raise unwritable(source.path, error) from None


def unwritable(path: str, error: OSError) -> UnavailableError:
    return UnavailableError(
        f"{path} was not changed ({error.strerror}); check the folder's permissions and free space"
    )
