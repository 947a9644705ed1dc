"""Stores snapshots in the state folder, in one bare git repository for each work tree.

File contents are loose git objects. A snapshot that can be restored is a small JSON file that lists
them. Every write is atomic, so daemons share the store without a lock. There are no refs: `prune`
goes by each file's mtime.

The JSON is format 2. Format 1 has no `format`, `marks`, `refs` or `left_out`, and only git's modes.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import stat
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum, auto
from pathlib import Path
from typing import BinaryIO, TypeAlias

from shadowd.atomic import replacing
from shadowd.domain.types import frozen
from shadowd.project.git import config_file, marks_of

FORMAT = 2
KEPT_DAYS = 7
MAX_STORE_BYTES = 1_000_000_000
"""The size limit for the copies that routine snapshots make."""
MAX_PROMISED_BYTES = 2_000_000_000
"""A separate size limit for copies that someone has been told how to restore."""
MAX_FILE_BYTES = 5_000_000
LINK, EXECUTABLE, PLAIN = "120000", "100755", "100644"
_DAY = 86_400
_PRUNE_SECONDS = 600
_BLOCK_BYTES = 4096
_CHUNK_BYTES = 2**20
_NO_WAITING = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)

SavedFile: TypeAlias = tuple[str, str]
"""A (mode, version). The mode is git's, or four octal digits if the exact permissions are known.

A folder has its permissions and an empty version.
"""


class Occasion(StrEnum):
    """Why a snapshot was saved."""

    PROMPT = auto()
    LOSS = auto()
    RESTORE = auto()
    GUARD = auto()
    STAGED = auto()
    REMOVED = auto()
    """A whole work tree was deleted."""


@frozen
class SavedRef:
    """A branch, tag, stash or detached HEAD. Its commits are in a pack among the saved files."""

    git_dir: str
    name: str
    commit: str
    message: str = ""

    @property
    def is_stash(self) -> bool:
        return self.name == "refs/stash"

    @property
    def label(self) -> str:
        return f"stash-{self.commit[:7]}" if self.is_stash else self.name.split("/", 2)[-1]


@frozen(kw_only=True)
class Saved:
    """What `shadowd restore` can bring back. A path is relative to `top`, or else absolute."""

    name: str
    time: float
    occasion: Occasion
    top: str
    prefix: str
    object_format: str
    files: Mapping[str, SavedFile | None]
    """A file that did not exist has None."""
    refs: Sequence[SavedRef] = ()
    left_out: Sequence[str] = ()
    """The paths and commits that the person was told could not be copied."""
    marks: Sequence[str] = ()
    """Values that identify the work tree even after it is moved. See `marks_of`."""


class SnapshotStore:
    def __init__(self, state_dir: Path, top: Path, object_format: str) -> None:
        key = hashlib.sha256(os.fsencode(top) + object_format.encode()).hexdigest()[:16]
        self.state_dir = state_dir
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
        if not (self.mark_used(version) and self.has(version)):
            self._file(version).parent.mkdir(0o700, exist_ok=True)
            self.write(self._file(version), zlib.compress(blob, 1))
        return version

    def put_file(self, file: Path, check_time: Callable[[], None] = lambda: None) -> SavedFile:
        """Copies a file or link of any size, and verifies the copy. Raises `OSError` on failure."""
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode):
            mode, version = LINK, self.put(os.fsencode(os.readlink(file)))
        else:
            mode = exact_mode(status.st_mode)
            with open(file, "rb", opener=lambda name, how: os.open(name, how | _NO_WAITING)) as it:
                version = self._put_stream(it, status.st_size, check_time)
        if not self.has(version):
            raise OSError(f"the copy of {file} is not the same as the file")
        return mode, version

    def _put_stream(self, source: BinaryIO, size: int, check_time: Callable[[], None]) -> str:
        header, draft = b"blob %d\0" % size, self.scratch / secrets.token_hex(8)
        digest = hashlib.new(self._format, header)
        # Compressing a large file would take longer than the agent may be kept waiting.
        packer = zlib.compressobj(1 if size <= MAX_FILE_BYTES else 0)
        try:
            with open(draft, "xb", opener=lambda name, how: os.open(name, how, 0o600)) as copy:
                copy.write(packer.compress(header))
                while size:
                    check_time()
                    if not (chunk := source.read(min(size, _CHUNK_BYTES))):
                        raise OSError(f"{source.name} changed while it was being copied")
                    size -= len(chunk)
                    digest.update(chunk)
                    copy.write(packer.compress(chunk))
                copy.write(packer.flush())
            version = digest.hexdigest()
            self._file(version).parent.mkdir(0o700, exist_ok=True)
            draft.replace(self._file(version))
        finally:
            draft.unlink(missing_ok=True)
        return version

    def mark_used(self, version: str) -> bool:
        """Marks a version as just used, which delays its pruning. False if it is not stored."""
        try:
            os.utime(self._file(version))
        except FileNotFoundError:
            return False
        return self.lists(version)

    def lists(self, version: str) -> bool:
        """Whether a copy exists. Unlike `has`, this does not verify its content."""
        try:
            return self._file(version).stat().st_size > 0
        except FileNotFoundError:
            return False

    def has(self, version: str) -> bool:
        """Whether there is a copy, and it has the right hash. A damaged copy is deleted."""
        digest = hashlib.new(self._format)
        try:
            for chunk in self._blob(version):
                digest.update(chunk)
        except FileNotFoundError:
            return False
        except (zlib.error, EOFError):
            digest = hashlib.new(self._format)
        if digest.hexdigest() != version:
            self._file(version).unlink(missing_ok=True)
        return digest.hexdigest() == version

    def content(self, version: str) -> Iterator[bytes]:
        """Reads a version in pieces. Check it with `has` first."""
        chunks = self._blob(version)
        yield next(chunks).partition(b"\0")[2]
        yield from chunks

    def _blob(self, version: str) -> Iterator[bytes]:
        unpacker = zlib.decompressobj()
        with self._file(version).open("rb") as stream:
            while not unpacker.eof:
                packed = unpacker.unconsumed_tail or stream.read(_CHUNK_BYTES)
                if not (chunk := unpacker.decompress(packed, _CHUNK_BYTES)) and not packed:
                    raise EOFError
                yield chunk

    def save(
        self,
        occasion: Occasion,
        prefix: str,
        files: Mapping[str, SavedFile | None],
        refs: Sequence[SavedRef] = (),
        left_out: Sequence[str] = (),
    ) -> str:
        """Records the files as a snapshot that can be restored, and returns its name."""
        fields = {
            "format": FORMAT,
            "occasion": occasion,
            "top": str(self._top),
            "prefix": prefix,
            "object_format": self._format,
            "files": files,
            "refs": [asdict(ref) for ref in refs],
            "left_out": left_out,
            "marks": marks_of(self._top),
        }
        data = json.dumps(fields, sort_keys=True).encode()
        name = hashlib.sha256(data).hexdigest()[:10]
        self.write(self.folder / "saved" / f"{name}.json", data)
        return name

    def flush(self, name: str, versions: Iterable[str]) -> None:
        """Syncs a snapshot and its copies to disk, so that they survive a power cut."""
        for file in (self.folder / "saved" / f"{name}.json", *map(self._file, versions)):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())

    def _file(self, version: str) -> Path:
        return self.objects / version[:2] / version[2:]


def exact_mode(st_mode: int) -> str:
    return f"{stat.S_IMODE(st_mode):04o}"


def saved_snapshots(state_dir: Path, name: str | None = None, since: float = 0) -> Iterator[Saved]:
    if name is not None and not re.fullmatch("[0-9a-f]+", name):
        return
    for file in (state_dir / "snapshots").glob(f"*/saved/{name or '*'}.json"):
        with suppress(OSError, ValueError):
            if (written := file.stat().st_mtime) < since:
                continue
            fields = json.loads(file.read_bytes())
            if fields.pop("format", 1) > FORMAT:
                continue
            fields["occasion"] = Occasion(fields["occasion"])
            fields["files"] = {path: it and tuple(it) for path, it in fields["files"].items()}
            fields["refs"] = [SavedRef(**ref) for ref in fields.get("refs", ())]
            yield Saved(name=file.stem, time=written, **fields)


def store_of(state_dir: Path, saved: Saved) -> SnapshotStore:
    return SnapshotStore(state_dir, Path(saved.top), saved.object_format)


def prune(state_dir: Path) -> None:
    """Deletes old snapshots of all projects, unless some daemon has done so recently."""
    stores, started = state_dir.absolute() / "snapshots", time.time()
    stamp = stores / "pruned"
    if stamp.exists() and 0 <= started - stamp.stat().st_mtime < _PRUNE_SECONDS:
        return
    stamp.touch(0o600)
    oldest = started - KEPT_DAYS * _DAY
    _remove_older(stores.glob("*/scratch/*"), started - _DAY)
    _remove_older(stores.glob("*/edits/*"), started - _DAY)
    _remove_older(stores.glob("*/"), oldest)
    promised = _promised_files(state_dir, oldest)
    rooms: dict[bool, dict[Path, list[_Stored]]] = defaultdict(lambda: defaultdict(list))
    for store in stores.glob("*/"):
        for file in (*store.glob("objects/??/*"), *store.glob("saved/*")):
            with suppress(FileNotFoundError):
                status = file.stat()
                size = max(status.st_size, _BLOCK_BYTES)
                rooms[file in promised][store].append((status.st_mtime, size, file))
    _make_room(list(rooms[False].values()), MAX_STORE_BYTES, oldest)
    _make_room(list(rooms[True].values()), MAX_PROMISED_BYTES, 0)


_Stored: TypeAlias = tuple[float, int, Path]
"""A file in a store: (when it was last used, its size, its path)."""


def _promised_files(state_dir: Path, since: float) -> set[Path]:
    """Returns the stored files of every snapshot that someone has been told how to restore."""
    files = set()
    for saved in saved_snapshots(state_dir, since=since):
        if saved.occasion is not Occasion.PROMPT:
            store = store_of(state_dir, saved)
            files.add(store.folder / "saved" / f"{saved.name}.json")
            files.update(store.objects / it[1][:2] / it[1][2:] for it in saved.files.values() if it)
    return files


def _make_room(projects: list[list[_Stored]], room: int, oldest: float) -> None:
    """Splits `room` evenly among the projects, and deletes each one's oldest excess files."""
    projects.sort(key=lambda files: sum(size for _, size, _ in files))
    for number, files in enumerate(projects):
        # The small projects come first, and leave what they do not need to the larger ones.
        share, total = room // (len(projects) - number), 0
        for used, size, file in sorted(files, reverse=True):
            total += size
            if used >= oldest and total <= share:
                room -= size
                continue
            with suppress(FileNotFoundError):
                if file.stat().st_mtime == used:
                    file.unlink()


def _remove_older(paths: Iterable[Path], oldest: float) -> None:
    for path in list(paths):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime >= oldest:
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
