"""Reads and writes definition and config files, and rereads only the files that changed."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Collection, Mapping
from dataclasses import field
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from shadowd.atomic import replace_file
from shadowd.domain.codes import Level
from shadowd.domain.errors import InvalidInputError, Problem, UnavailableError
from shadowd.domain.text import Decoded, decode
from shadowd.domain.types import frozen

MAX_BYTES = 256 * 1024

TOO_LARGE = f"the file is over {MAX_BYTES:,} bytes; shorten it"
# The lookbehind keeps the search linear on a long run of carriage returns.
_NEWLINE = re.compile(r"(?<!\r)\r*+\n|\r")
# Without `O_NONBLOCK`, opening a named pipe would wait for a writer.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class UnreadableError(InvalidInputError):
    """A file cannot be read or parsed at all. Such a file is never rewritten."""

    def __init__(self, path: str, message: str, line: int | None = None) -> None:
        self.problem = Problem(Level.ERROR, message, path, line)
        super().__init__(str(self.problem))


@frozen
class Source:
    """A file's content at one moment, or the reason that it could not be read."""

    path: str
    data: bytes = field(default=b"", repr=False)
    failure: str | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def text(self) -> str:
        """Return the text without a byte-order mark, and with `\\n` for every line ending."""
        return _NEWLINE.sub("\n", self._decoded().text)

    def rewritten(self, text: str) -> "Source":
        """Return a copy with new text, keeping this file's encoding and line endings."""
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
    """Read a file, or return None if it does not exist. Errors are returned in `failure`."""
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
    """Write a file atomically. A link stays a link, and a file keeps its mode."""
    try:
        replace_file(Path(source.path), source.data, private=private)
    except OSError as error:
        raise unwritable(source.path, error) from None


def unwritable(path: str, error: OSError) -> UnavailableError:
    return UnavailableError(
        f"{path} was not changed ({error.strerror}); check the folder's permissions and free space"
    )


CONFIG_FILE = "config.json"
_MAX_ENTRIES = 2000
_MAX_TOTAL_BYTES = 4 * 1024 * 1024
_TOO_MUCH = f"its definitions are over {_MAX_TOTAL_BYTES:,} bytes in all; remove some"

_Stamp: TypeAlias = tuple[int, int, int, int]


@frozen
class FolderContents:
    """The files of a folder that shadowd reads, by name."""

    path: str
    files: Mapping[str, Source] = field(default_factory=dict)
    failure: str | None = None

    @classmethod
    def of(cls, path: str, files: Mapping[str, bytes]) -> "FolderContents":
        """Build the contents of a `.shadowd/` folder from bytes in memory instead of from disk.

        `files` maps file names to their content, for example as read from a git commit.
        """
        sources = {
            name: Source(os.path.join(path, name), data)
            if len(data) <= MAX_BYTES
            else Source(os.path.join(path, name), failure=TOO_LARGE)
            for name, data in files.items()
            if is_layer_file(name)
        }
        if sum(len(source.data) for source in sources.values()) > _MAX_TOTAL_BYTES:
            return cls(path, failure=_TOO_MUCH)
        return cls(path, sources)

    @property
    def is_empty(self) -> bool:
        return not self.files and self.failure is None

    @property
    def problems(self) -> list[Problem]:
        return [Problem(Level.ERROR, self.failure, self.path)] if self.failure else []

    @property
    def definitions(self) -> list[Source]:
        return [self.files[name] for name in sorted(self.files) if is_definition(name)]

    @property
    def digest(self) -> str:
        total = hashlib.sha256(repr(self.failure).encode())
        for name, source in sorted(self.files.items()):
            total.update(repr((name, source.failure, len(source.data))).encode() + source.data)
        return total.hexdigest()

    def replacing(self, name: str, source: Source | None) -> "FolderContents":
        files = {other: kept for other, kept in self.files.items() if other != name}
        return FolderContents(self.path, files | ({name: source} if source else {}), self.failure)


class Folder:
    def __init__(self, path: str, sidecars: Collection[str] = (CONFIG_FILE,)) -> None:
        self._path = path
        self._sidecars = sidecars
        self._stamps: dict[str, _Stamp | None] = {}
        self._last = FolderContents(path)

    def snapshot(self) -> FolderContents:
        """Return the folder's files, reading only those that changed. Never raises."""
        try:
            with os.scandir(self._path) as listing:
                entries = list(islice(listing, _MAX_ENTRIES + 1))
        except FileNotFoundError:
            if os.path.islink(self._path):
                return FolderContents(
                    self._path, failure="this link leads nowhere; mend or remove it"
                )
            return FolderContents(self._path)
        except OSError as error:
            failure = f"cannot be listed ({error.strerror}); make it a folder that you can read"
            return FolderContents(self._path, failure=failure)
        if len(entries) > _MAX_ENTRIES:
            failure = f"holds over {_MAX_ENTRIES:,} files; give the Shadows a folder of their own"
            return FolderContents(self._path, failure=failure)
        now = time.time_ns()
        stamps = {
            entry.name: _settled_stamp(entry.path, now)
            for entry in entries
            if entry.name in self._sidecars or is_definition(entry.name)
        }
        if stamps != self._stamps or None in stamps.values():
            self._last = self._reread(stamps)
            # A read can fail temporarily, as when too many files are open. Clearing the stamps of
            # failed files makes the next call read them again.
            failed = [name for name, source in self._last.files.items() if source.failure]
            self._stamps = stamps | dict.fromkeys(failed)
        return self._last

    def _reread(self, stamps: Mapping[str, _Stamp | None]) -> FolderContents:
        files: dict[str, Source] = {}
        size = 0
        for name, stamp in stamps.items():
            source = self._last.files.get(name)
            if source is None or stamp is None or stamp != self._stamps.get(name):
                source = read_source(os.path.join(self._path, name))
            if source is not None:
                files[name] = source
                size += len(source.data)
            if size > _MAX_TOTAL_BYTES:
                return FolderContents(self._path, failure=_TOO_MUCH)
        return FolderContents(self._path, files)


def is_layer_file(name: str) -> bool:
    return name == CONFIG_FILE or ("/" not in name and is_definition(name))


def is_definition(name: str) -> bool:
    # Editors and macOS leave `.#name.md` and `._name.md` beside the real file.
    return name[-3:].lower() == ".md" and name[0] != "." and name.lower() != "readme.md"


def _settled_stamp(path: str, now: int) -> _Stamp | None:
    """Return values that change when the file does. Return None if it was written so recently that
    another write could get the same timestamp."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 50_000_000 if changed % 1_000_000_000 else 2_000_000_000
    if now - changed < tick:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
