"""Puts saved files back in a work tree. It needs neither git nor the project's repository."""

import os
import stat
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from shadowd.atomic import replacing
from shadowd.domain.errors import ConflictError, NotFoundError, UnavailableError
from shadowd.domain.text import plain, spelt_out, visible
from shadowd.domain.types import frozen
from shadowd.project.git import name_from
from shadowd.project.snapshot import read_file
from shadowd.project.snapshot_store import (
    EXECUTABLE,
    KEPT_DAYS,
    LINK,
    Occasion,
    Saved,
    SnapshotStore,
    saved_snapshots,
)

_MOST_BYTES_OVERWRITTEN = 100_000_000


@frozen
class Restored:
    paths: list[str]
    undo: str
    """The name of a snapshot of the replaced files, which undoes this restore."""


def restorable(state_dir: Path, cwd: Path) -> list[Saved]:
    """The snapshots of the work tree around `cwd`, newest first."""
    folders = (cwd.resolve(), *cwd.resolve().parents)
    around = [saved for saved in saved_snapshots(state_dir) if Path(saved.top) in folders]
    nearest = max((saved.top for saved in around), key=len, default=None)
    return sorted((it for it in around if it.top == nearest), key=lambda it: -it.time)


def find_saved(state_dir: Path, name: str) -> Saved:
    for saved in saved_snapshots(state_dir, name):
        return saved
    raise NotFoundError(
        f"There is no snapshot {name} in {state_dir}. Snapshots are kept for {KEPT_DAYS} days. "
        "`shadowd restore` lists them, and `--home` chooses another home."
    )


def files_in(state_dir: Path, saved: Saved) -> list[str]:
    """The snapshot's files that have not been pruned, relative to the project's root."""
    store = _store(state_dir, saved)
    kept = (path for path, it in saved.files.items() if it is None or store.has(it[1]))
    return [name_from(saved.prefix, path) for path in kept]


def restore(state_dir: Path, saved: Saved, names: Sequence[str]) -> Restored:
    """Restores the named files or folders from a saved snapshot.

    Nothing is written until every file has been found and the files to be replaced have been saved.
    """
    store, top = _store(state_dir, saved), Path(saved.top)
    if not top.is_dir():
        raise UnavailableError(f"{top} is gone. Make that folder again, and retry.")
    by_name = {name_from(saved.prefix, path): path for path in saved.files}
    # Reports escape unprintable characters in a name, so the escaped forms are accepted too.
    by_name = {
        show(it): path for it, path in by_name.items() for show in (plain, visible, spelt_out)
    } | by_name
    named = ([by_name[name]] if name in by_name else _from_cwd(saved, name) for name in names)
    paths = list(dict.fromkeys(chain.from_iterable(named)))
    wanted = {path: _content(store, path, saved.files[path]) for path in paths}
    try:
        store.prepare()
        before = {path: _back_up(store, top, path) for path in paths}
        undo = store.save(Occasion.RESTORE, saved.prefix, before)
    except OSError as error:
        raise UnavailableError(
            f"Nothing was restored, since what it would replace could not be saved: {error}."
        ) from error
    for path, file in wanted.items():
        try:
            _put(top / path, file)
        except OSError as error:
            raise UnavailableError(
                f"{path} could not be written: {error.strerror}. Put that right, and retry. "
                f"Snapshot {undo} holds the files as they were before."
            ) from error
    return Restored([name_from(saved.prefix, path) for path in paths], undo)


def _store(state_dir: Path, saved: Saved) -> SnapshotStore:
    return SnapshotStore(state_dir, Path(saved.top), saved.object_format)


def _from_cwd(saved: Saved, name: str) -> list[str]:
    """The snapshot's paths for a file or folder that is named relative to the current folder."""
    folder, last = os.path.split(os.path.abspath(name))
    file = Path(os.path.realpath(folder), last)
    if name and file.is_relative_to(saved.top):
        found = [path for path in saved.files if Path(saved.top, path).is_relative_to(file)]
        if found:
            return found
    raise NotFoundError(
        f"Snapshot {saved.name} does not hold {name}, so nothing was restored. "
        f"`shadowd restore {saved.name}` lists its files."
    )


def _content(
    store: SnapshotStore, path: str, file: tuple[str, str] | None
) -> tuple[str, bytes] | None:
    if file is None:
        return None
    if (content := store.get(file[1])) is None:
        raise NotFoundError(f"The copy of {path} has been pruned, so nothing was restored.")
    return file[0], content


def _back_up(store: SnapshotStore, top: Path, path: str) -> tuple[str, str] | None:
    """Checks that the file can be replaced, and copies it into the store. None if it is absent."""
    file = top / path
    if not file.is_relative_to(top) or {"..", ".git"} & set(path.lower().split("/")):
        raise ConflictError(f"{path} is not a file of the project, so nothing was restored.")
    for folder in file.parents[: path.count("/") + 1]:
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            raise ConflictError(f"{folder} is no longer a real folder. Move it away, and retry.")
    try:
        status = file.lstat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
        raise ConflictError(f"{file} is no longer a file. Move it away, and retry.")
    if status.st_size > _MOST_BYTES_OVERWRITTEN:
        raise ConflictError(f"{file} is too large to be saved first. Move it away, and retry.")
    mode, content = read_file(file, status)
    return mode, store.put(content)


def _put(file: Path, wanted: tuple[str, bytes] | None) -> None:
    """Writes the file, or deletes it for None. An existing link is replaced, not followed."""
    if wanted is None:
        file.unlink(missing_ok=True)
        return
    mode, content = wanted
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        if mode == LINK:
            draft.symlink_to(os.fsdecode(content))
        else:
            draft.touch(exist_ok=False)
            template = file if file.is_file() and not file.is_symlink() else draft
            permissions = template.stat().st_mode & 0o666
            with draft.open("wb") as stream:
                # An executable file gets the execute bit wherever it has the read bit.
                draft.chmod(permissions | ((permissions & 0o444) >> 2 if mode == EXECUTABLE else 0))
                stream.write(content)
