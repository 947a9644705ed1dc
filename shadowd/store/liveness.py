"""Telling a dead daemon from a live one, and rescuing what the dead left waiting.

Each daemon holds an exclusive SQLite lock on a file of its own. The operating system releases that
however the process ends, and SQLite makes it work alike on every platform.
"""

import contextlib
import sqlite3
import time
from pathlib import Path

from shadowd.domain.codes import Reason
from shadowd.store.database import create_private, is_busy, transaction
from shadowd.store.writes import NEXT_REVISION

_STRANDED = """
    SELECT reports.id, reports.state, sessions.daemon
    FROM reports JOIN sessions ON sessions.id = reports.holder
    WHERE state = 'waiting' OR (state = 'sent' AND confirms_reports)
"""
_LOCKING_SECONDS = 60


class DaemonLock:
    def __init__(self, state_dir: Path, daemon: str) -> None:
        self._path = _lock_path(state_dir, daemon)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        create_private(self._path)
        self._db = _lock(self._path)

    def release(self) -> None:
        self._db.close()
        with contextlib.suppress(OSError):
            self._path.unlink()


def recover(db: sqlite3.Connection, state_dir: Path) -> None:
    rows = db.execute(_STRANDED).fetchall()
    daemons = {row["daemon"] for row in rows}
    dead = {daemon for daemon in daemons if not is_alive(state_dir, daemon)}
    if not dead:
        return
    with transaction(db):
        db.executemany(
            f"UPDATE reports SET state = 'inbox', reason = ?, revision = {NEXT_REVISION}"
            " WHERE id = ? AND state = ?",
            [
                (Reason.RECOVERED if state == "waiting" else Reason.UNCONFIRMED, report_id, state)
                for report_id, state, daemon in rows
                if daemon in dead
            ],
        )


def is_alive(state_dir: Path, daemon: str) -> bool:
    return _is_held(_lock_path(state_dir, daemon))


def remove_dead_locks(state_dir: Path) -> None:
    for path in (state_dir / "daemons").glob("*.lock"):
        with contextlib.suppress(OSError):
            # A new one may belong to a daemon that is just about to lock it.
            if path.stat().st_mtime < time.time() - _LOCKING_SECONDS and not _is_held(path):
                path.unlink()


def _lock_path(state_dir: Path, daemon: str) -> Path:
    return state_dir / "daemons" / f"{daemon}.lock"


def _lock(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=0, isolation_level=None)
    try:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _is_held(path: Path) -> bool:
    try:
        _lock(path).close()
    except sqlite3.Error as error:
        return is_busy(error)
    return False
