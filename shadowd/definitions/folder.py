"""A home or a project layer, looked at again and again for the price of one `stat` a file."""

import hashlib
import os
import time
from collections.abc import Collection, Mapping
from dataclasses import field
from itertools import islice
from typing import TypeAlias

from shadowd.definitions.source import MAX_BYTES, TOO_LARGE, Source, read_source
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.types import frozen

CONFIG_FILE = "config.json"
_MAX_ENTRIES = 2000
_MAX_TOTAL_BYTES = 4 * 1024 * 1024
_TOO_MUCH = f"its definitions are over {_MAX_TOTAL_BYTES:,} bytes in all; remove some"

_Stamp: TypeAlias = tuple[int, int, int, int]


@frozen
class Snapshot:
    """The files of a folder that shadowd reads, by name."""

    path: str
    files: Mapping[str, Source] = field(default_factory=dict)
    failure: str | None = None

    @classmethod
    def of(cls, path: str, files: Mapping[str, bytes]) -> "Snapshot":
        """A layer held in memory, such as one from a git ref. Other files than its own are left."""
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

    def replacing(self, name: str, source: Source | None) -> "Snapshot":
        files = {other: kept for other, kept in self.files.items() if other != name}
        return Snapshot(self.path, files | ({name: source} if source else {}), self.failure)


class Folder:
    def __init__(self, path: str, sidecars: Collection[str] = (CONFIG_FILE,)) -> None:
        self._path = path
        self._sidecars = sidecars
        self._stamps: dict[str, _Stamp | None] = {}
        self._last = Snapshot(path)

    def snapshot(self) -> Snapshot:
        """Never raises."""
        try:
            with os.scandir(self._path) as listing:
                entries = list(islice(listing, _MAX_ENTRIES + 1))
        except FileNotFoundError:
            if os.path.islink(self._path):
                return Snapshot(self._path, failure="this link leads nowhere; mend or remove it")
            return Snapshot(self._path)
        except OSError as error:
            failure = f"cannot be listed ({error.strerror}); make it a folder that you can read"
            return Snapshot(self._path, failure=failure)
        if len(entries) > _MAX_ENTRIES:
            failure = f"holds over {_MAX_ENTRIES:,} files; give the Shadows a folder of their own"
            return Snapshot(self._path, failure=failure)
        now = time.time_ns()
        stamps = {
            entry.name: _settled_stamp(entry.path, now)
            for entry in entries
            if entry.name in self._sidecars or is_definition(entry.name)
        }
        if stamps != self._stamps or None in stamps.values():
            self._last = self._reread(stamps)
            # A read can fail for a passing reason, such as too many open files: try it again.
            failed = [name for name, source in self._last.files.items() if source.failure]
            self._stamps = stamps | dict.fromkeys(failed)
        return self._last

    def _reread(self, stamps: Mapping[str, _Stamp | None]) -> Snapshot:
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
                return Snapshot(self._path, failure=_TOO_MUCH)
        return Snapshot(self._path, files)


def is_layer_file(name: str) -> bool:
    return name == CONFIG_FILE or ("/" not in name and is_definition(name))


def is_definition(name: str) -> bool:
    # Editors and macOS leave `.#name.md` and `._name.md` beside the real file.
    return name[-3:].lower() == ".md" and name[0] != "." and name.lower() != "readme.md"


def _settled_stamp(path: str, now: int) -> _Stamp | None:
    """None while a second write could still land in the same tick of the file system's clock."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 50_000_000 if changed % 1_000_000_000 else 2_000_000_000
    if now - changed < tick:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
