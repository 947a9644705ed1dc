"""Stores snapshots in the state folder, in one bare git repository for each work tree.

File contents are loose git objects. A snapshot that can be restored is a small JSON file that lists
them. Every write is atomic, so daemons share the store without a lock. There are no refs: `prune`
removes whatever has an mtime older than `KEPT_DAYS`.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path

from shadowd.atomic import replacing
from shadowd.domain.types import frozen
from shadowd.project.git import config_file

KEPT_DAYS = 7
MAX_STORE_BYTES = 1_000_000_000
MAX_FILE_BYTES = 5_000_000
LINK, EXECUTABLE, PLAIN = "120000", "100755", "100644"
_DAY = 86_400
_PRUNE_SECONDS = 600
_BLOCK_BYTES = 4096


class Occasion(StrEnum):
    """Why a snapshot was saved."""

    PROMPT = auto()
    LOSS = auto()
    RESTORE = auto()


@frozen(kw_only=True)
class Saved:
    """Files that `shadowd restore` can bring back."""

    name: str
    time: float
    occasion: Occasion
    top: str
    prefix: str
    object_format: str
    files: Mapping[str, tuple[str, str] | None]
    """Maps each path, relative to `top`, to its (mode, version), or None if it did not exist."""


class SnapshotStore:
    def __init__(self, state_dir: Path, top: Path, object_format: str) -> None:
        key = hashlib.sha256(os.fsencode(top) + object_format.encode()).hexdigest()[:16]
        self.folder = state_dir.absolute() / "snapshots" / key
        self.objects = self.folder / "objects"
        self.scratch = self.folder / "scratch"
        self._top = top
        self._format = object_format

    def prepare(self) -> None:
        """Creates the store's folders. Call it before each use, as they may have been deleted."""
        for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        for name in ("objects", "scratch", "saved", "edits"):
            (self.folder / name).mkdir(0o700, exist_ok=True)
        if not (self.folder / "HEAD").exists():
            self.make_git_folder(self.folder, {})
        os.utime(self.folder)

    def make_git_folder(self, folder: Path, settings: Mapping[str, str]) -> None:
        (folder / "refs").mkdir(0o700, exist_ok=True)
        self.write(folder / "config", config_file(self._format, settings))
        self.write(folder / "HEAD", b"ref: refs/heads/none\n")

    def write(self, file: Path, data: bytes) -> None:
        with replacing(file, drafts=self.scratch) as draft:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(data)

    def put(self, content: bytes) -> str:
        """Stores the content as a git blob, and returns its id."""
        # `git hash-object` is not used, because it fails for all files if one has just been
        # deleted.
        blob = b"blob %d\0%b" % (len(content), content)
        version = hashlib.new(self._format, blob).hexdigest()
        if not self.mark_used(version):
            self._file(version).parent.mkdir(0o700, exist_ok=True)
            self.write(self._file(version), zlib.compress(blob, 1))
        return version

    def mark_used(self, version: str) -> bool:
        """Marks a version as just used, which delays its pruning. False if it is not stored."""
        try:
            os.utime(self._file(version))
        except FileNotFoundError:
            return False
        return True

    def has(self, version: str) -> bool:
        return self._file(version).exists()

    def get(self, version: str) -> bytes | None:
        try:
            return zlib.decompress(self._file(version).read_bytes()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error):
            return None

    def save(
        self, occasion: Occasion, prefix: str, files: Mapping[str, tuple[str, str] | None]
    ) -> str:
        """Records the files as a snapshot that can be restored, and returns its name."""
        fields = {
            "occasion": occasion,
            "top": str(self._top),
            "prefix": prefix,
            "object_format": self._format,
            "files": files,
        }
        data = json.dumps(fields, sort_keys=True).encode()
        name = hashlib.sha256(data).hexdigest()[:10]
        self.write(self.folder / "saved" / f"{name}.json", data)
        return name

    def _file(self, version: str) -> Path:
        return self.objects / version[:2] / version[2:]


class SharedEditLog:
    """Lets the sessions in one work tree tell each other which files their edit calls named.

    Each session appends paths to a file of its own, and reads the files of the others.
    """

    def __init__(self, store: SnapshotStore) -> None:
        self._own = store.folder / "edits" / secrets.token_hex(8)
        self._read: dict[str, int] = {}

    def publish(self, paths: Iterable[str]) -> None:
        if lines := "".join(f"{json.dumps(path)}\n" for path in paths):
            with open(self._own, "a", opener=lambda name, how: os.open(name, how, 0o600)) as file:
                file.write(lines)

    def read_new(self) -> set[str]:
        """The paths that other sessions have published since the last call."""
        paths = set()
        for file in list(os.scandir(self._own.parent)):
            with suppress(FileNotFoundError):
                start, size = self._read.get(file.name, 0), file.stat().st_size
                if file.name == self._own.name or size == start:
                    continue
                if size < start:  # The file was pruned and then started again.
                    start = 0
                whole = Path(file).read_bytes()[start:].rpartition(b"\n")
                self._read[file.name] = start + len(whole[0]) + len(whole[1])
                for line in whole[0].splitlines():
                    with suppress(ValueError):  # A full disk may have cut the line short.
                        paths.add(json.loads(line))
        return paths


def saved_snapshots(state_dir: Path, name: str | None = None) -> Iterator[Saved]:
    if name is not None and not re.fullmatch("[0-9a-f]+", name):
        return
    for file in (state_dir / "snapshots").glob(f"*/saved/{name or '*'}.json"):
        with suppress(OSError, ValueError):
            fields = json.loads(file.read_bytes())
            fields["occasion"] = Occasion(fields["occasion"])
            fields["files"] = {path: it and tuple(it) for path, it in fields["files"].items()}
            yield Saved(name=file.stem, time=file.stat().st_mtime, **fields)


def prune(state_dir: Path) -> None:
    """Deletes old snapshots of all projects, unless some daemon has done so recently."""
    stores, started = state_dir / "snapshots", time.time()
    stamp = stores / "pruned"
    if stamp.exists() and started - stamp.stat().st_mtime < _PRUNE_SECONDS:
        return
    stamp.touch(0o600)
    oldest = started - KEPT_DAYS * _DAY
    _remove_older(stores.glob("*/scratch/*"), started - _DAY)
    _remove_older(stores.glob("*/edits/*"), started - _DAY)
    _remove_older(stores.glob("*/"), oldest)
    files = []
    for folder in (*stores.glob("*/objects/??"), *stores.glob("*/saved")):
        with suppress(FileNotFoundError):
            for file in list(os.scandir(folder)):
                status = file.stat()
                files.append((status.st_mtime, max(status.st_size, _BLOCK_BYTES), file.path))
    total = 0
    for used, size, path in sorted(files, reverse=True):
        total += size
        if used < oldest or total > MAX_STORE_BYTES:
            with suppress(FileNotFoundError):
                if os.stat(path).st_mtime == used:
                    os.unlink(path)


def _remove_older(paths: Iterable[Path], oldest: float) -> None:
    for path in list(paths):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime >= oldest:
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
