"""Shares information between the sessions in one work tree, through the snapshot store.

Each session appends its changes to a file of its own, so that the others are not blamed for them.
During a prompt it also saves its latest snapshot, so that a restarted daemon can resume.
"""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import astuple, fields, replace
from pathlib import Path
from typing import Any

from shadowd.domain.types import frozen
from shadowd.project.objects import Version
from shadowd.project.snapshot import SnapshotFile, TreeSnapshot
from shadowd.project.snapshot_store import SnapshotStore

_EDIT_SECONDS = 60
"""Another session's edit call is assumed to have ended after this long."""
_RESUME_SECONDS = 600
"""An older saved snapshot is not used, because the person has probably edited the files since."""
_FIELDS = [field.name for field in fields(SnapshotFile)]


@frozen
class SharedChange:
    path: str
    head: str | None
    before: Version
    after: SnapshotFile


class SharedChangeLog:
    def __init__(self, store: SnapshotStore) -> None:
        self._own = store.folder / "edits" / f"{secrets.token_hex(8)}.jsonl"
        self._published: list[str] = []
        self._read: dict[str, int] = {}
        self._editing: dict[str, tuple[float, list[str]]] = {}

    @property
    def being_edited(self) -> set[str]:
        """The files that other sessions' edit calls are writing, as of the last `read_new`."""
        recent = time.time() - _EDIT_SECONDS
        return {path for at, paths in self._editing.values() if at > recent for path in paths}

    def publish(self, editing: Iterable[str], changes: Collection[SharedChange] = ()) -> None:
        """Tells other sessions about this session's changes, and which files it is now editing."""
        if (paths := sorted(editing)) or changes or self._published:
            line = json.dumps([time.time(), paths, [astuple(change) for change in changes]])
            with open(self._own, "a", opener=lambda name, how: os.open(name, how, 0o600)) as file:
                file.write(f"{line}\n")
            self._published = paths

    def read_new(self) -> list[SharedChange]:
        """The changes that other sessions have published since the last call, oldest first."""
        found: list[tuple[float, SharedChange]] = []
        for file in self._own.parent.glob("*.jsonl"):
            for line in self._new_lines(file) if file != self._own else ():
                with suppress(ValueError, TypeError):  # A full disk may have cut the line short.
                    at, editing, changes = json.loads(line)
                    self._editing[file.name] = (at, editing)
                    found += [(at, SharedChange(p, h, b, _file(a))) for p, h, b, a in changes]
        return [change for _, change in sorted(found, key=lambda each: each[0])]

    def _new_lines(self, file: Path) -> list[bytes]:
        with suppress(FileNotFoundError), file.open("rb") as stream:
            start = self._read.get(file.name, 0)
            # A file that has shrunk was pruned and then started again.
            start = stream.seek(start if start <= file.stat().st_size else 0)
            whole, end, _ = stream.read().rpartition(b"\n")
            self._read[file.name] = start + len(whole) + len(end)
            return whole.splitlines()
        return []


class KeptSnapshot:
    def __init__(self, store: SnapshotStore, session_id: str) -> None:
        name = hashlib.sha256(session_id.encode(errors="replace")).hexdigest()[:16]
        self._store = store
        self._file = store.folder / "edits" / f"{name}.json"

    def keep(self, snapshot: TreeSnapshot, agents_files: Iterable[str]) -> None:
        files = {
            path: [getattr(it, name) for name in _FIELDS] for path, it in snapshot.files.items()
        }
        watched = (snapshot.branches, snapshot.ignored)
        kept = [snapshot.head, snapshot.stashes, files, sorted(agents_files), *watched]
        self._store.write(self._file, json.dumps(kept).encode())

    def forget(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    def load(self, new: TreeSnapshot) -> tuple[TreeSnapshot, list[str]] | None:
        """The kept snapshot and the agent's own files in it. `new` supplies what was not kept."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            if time.time() - self._file.stat().st_mtime < _RESUME_SECONDS:
                kept = json.loads(self._file.read_bytes())
                head, stashes, files, agents_files, branches, ignored = kept
                entries = {path: _file(values) for path, values in files.items()}
                old = replace(new, head=head, stashes=tuple(stashes), files=entries, index_stamp=())
                listing = {path: tuple(stamp) for path, stamp in ignored.items()}
                return replace(old, branches=branches, ignored=listing), agents_files
        return None


def _file(values: list[Any]) -> SnapshotFile:
    as_tuples: list[Any] = [tuple(it) if isinstance(it, list) else it for it in values]
    return SnapshotFile(**dict(zip(_FIELDS, as_tuples, strict=True)))
