"""Notices when ignored files and nested repositories are destroyed. No snapshot copies them."""

import os
import stat
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from shadowd.domain.snapshots import LossKind
from shadowd.masking.credential_files import is_credential
from shadowd.project.copies import is_build_output

Listing: TypeAlias = Mapping[str, tuple[int, ...]]
"""Maps each file to its (size, mtime, inode). A folder that was not fully listed maps to ()."""

_MOST_LISTED = 2000
_MOST_IN_A_FOLDER = 200
_DATABASE_JOURNALS = ("-wal", "-shm", "-journal")


def list_ignored(top: Path, named: Iterable[str]) -> Listing:
    """Lists the files under the paths that `git status` named, apart from caches and builds."""
    paths = [PurePosixPath(path) for path in islice(named, 10 * _MOST_LISTED)]
    kept = (
        path
        for path in paths
        if is_credential(path) or not is_build_output(PurePosixPath(path.name), is_ignored=True)
    )
    waiting = deque(map(str, sorted(kept, key=lambda path: len(path.parts))))
    found: dict[str, tuple[int, ...]] = {}
    for _ in range(_MOST_LISTED):
        if not waiting:
            break
        path = waiting.popleft()
        with suppress(OSError):
            status = os.lstat(file := os.path.join(top, path))
            if stat.S_ISREG(status.st_mode):
                if status.st_size and not path.endswith(_DATABASE_JOURNALS):
                    found[path] = (status.st_size, status.st_mtime_ns, status.st_ino)
            elif not stat.S_ISDIR(status.st_mode):
                continue
            elif os.path.lexists(dot_git := os.path.join(file, ".git")):
                if os.path.isdir(dot_git):  # A linked work tree has no history of its own.
                    found[f"{path}/.git"] = ()
            else:
                with os.scandir(file) as entries:
                    names = [entry.name for entry in islice(entries, _MOST_IN_A_FOLDER)]
                if len(names) == _MOST_IN_A_FOLDER:
                    found[path] = ()
                waiting += (
                    f"{path}/{name}"
                    for name in names
                    if not is_build_output(PurePosixPath(name), is_ignored=False)
                )
    return found | dict.fromkeys(islice(waiting, _MOST_LISTED), ())


class IgnoredWatch:
    """Compares listings, and remembers which of the files are the agent's own."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._agents: dict[str, tuple[int, ...]] = {}

    def lost(
        self, old: Listing, new: Listing, changed: Collection[str], since: float
    ) -> dict[str, LossKind]:
        """Returns the ignored files that the agent destroyed after `since`. `changed` lists the
        other files that it wrote, which may be the targets of moves."""
        top = self._top
        own = {path for path, stamp in self._agents.items() if old.get(path) == stamp}
        self._agents = {
            path: stamp
            for path, stamp in new.items()
            if path in own or (path not in old and _is_newer(top / path, since))
        }
        missing = old.keys() - new.keys() - own
        gone = [path for path in sorted(missing) if not os.path.lexists(top / path)]
        # A file that was moved keeps its stamp.
        moved = {*new.values(), *(_stamp(top / path) for path in changed if gone)} - {()}
        lost = {path: LossKind.DELETED for path in gone if old[path] not in moved}
        # Programs often rewrite ignored files, so an overwrite counts as a loss only if a
        # credential file shrank to under half its size.
        for path in old.keys() - own:
            is_suspect = old[path] not in ((), new.get(path)) and is_credential(Path(path))
            if is_suspect and (now := _stamp(top / path)) and 2 * now[0] < old[path][0]:
                lost[path] = LossKind.OVERWRITTEN
        return lost


def outermost_gone(top: Path, path: str) -> str:
    """Returns the outermost folder that was deleted with the file, or else the file's own path."""
    folders = reversed(PurePosixPath(path).parents[:-1])
    return next((f"{folder}/" for folder in folders if not os.path.lexists(top / folder)), path)


def _is_newer(file: Path, moment: float) -> bool:
    return bool(stamp := _stamp(file)) and stamp[1] / 1e9 >= moment


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.lstat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ino
