"""What is running now: live daemons, their open sessions, and the dashboard's requests to them.

Each daemon holds an exclusive SQLite lock on a file of its own. The operating system releases the
lock however the process ends, so a free lock means a dead daemon.

A dashboard never connects to a daemon. It writes a request to the store and touches the bell file.
Daemons poll that file's modification time, and read the store only when it has changed.
"""

import contextlib
import json
import os
import sqlite3
import time
from enum import StrEnum, auto
from pathlib import Path

from shadowd.definitions.repository import branch_of
from shadowd.domain.codes import Reason
from shadowd.domain.host import SessionLabel
from shadowd.domain.runs import RunLabel
from shadowd.domain.text import plain
from shadowd.domain.types import frozen
from shadowd.store.database import create_private, is_busy, transaction
from shadowd.store.writes import NEXT_REVISION, write_session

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
    """Move the unsent and unconfirmed reports of dead daemons to the inbox."""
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
            # A new file may belong to a daemon that is just about to lock it.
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


BELL = "dashboard.bell"
RING_SECONDS = 5
"""How often a dashboard touches the bell while a page is visible, so that daemons poll quickly."""
REQUEST_SECONDS = 5
"""A daemon ignores a request older than this, because the dashboard has reported a time-out."""


class DashboardAction(StrEnum):
    PAUSE = auto()
    RESUME = auto()
    RUN = auto()
    CANCEL = auto()
    RETRY = auto()
    FIX = auto()


@frozen
class OpenSession:
    label: SessionLabel
    cwd: str | None
    paused: bool


@frozen
class SessionState:
    """A session's work tree, changed files and reviews, for the dashboard. It holds no prompt."""

    tree: str
    """The work tree in which the agent last changed a file."""
    files: tuple[str, ...] = ()
    """The files that the agent changed most recently.

    `file_count` says how many there are in all.
    """
    file_count: int = 0
    review_state: str = ""
    status_line: str = ""
    queued: tuple[tuple[str, str | None], ...] = ()
    """The Shadow of each waiting run, and the run's id if a person asked for it."""


@frozen
class DashboardRequest:
    id: int
    session: str
    action: DashboardAction
    subject: str
    """The id of the Shadow or the run that the action applies to, if it needs one.

    For `FIX` it is the findings' ids, with spaces between them, or empty for all that are open.
    """


def ring(state_dir: Path) -> None:
    """Touch the bell file, so that daemons look for requests and count their findings again."""
    with contextlib.suppress(OSError):
        create_private(state_dir / BELL)
        os.utime(state_dir / BELL)


def write_open(db: sqlite3.Connection, daemon: str, session: OpenSession) -> None:
    label = session.label
    db.execute(
        "INSERT INTO open_sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET project = excluded.project, cwd = excluded.cwd, paused = excluded.paused",
        (
            *(label.id, daemon, label.session_id, label.client, label.project),
            *(session.cwd, session.paused, time.time()),
        ),
    )


def write_state(db: sqlite3.Connection, session: str, state: SessionState) -> None:
    branch = plain(branch_of(state.tree)) if state.tree else ""
    db.execute(
        "REPLACE INTO session_states VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(session, state.tree, branch, json.dumps(state.files), state.file_count),
            *(state.review_state, state.status_line, json.dumps(state.queued)),
        ),
    )


def state_of(row: sqlite3.Row) -> SessionState:
    return SessionState(
        row["tree"],
        tuple(json.loads(row["files"])),
        row["file_count"],
        row["review_state"],
        row["status_line"],
        tuple(map(tuple, json.loads(row["queued"]))),
    )


def write_closed(db: sqlite3.Connection, session: str) -> None:
    db.execute("DELETE FROM open_sessions WHERE id = ?", (session,))


def write_review(
    db: sqlite3.Connection, daemon: str, session: SessionLabel, at: float, run: RunLabel
) -> None:
    with transaction(db):
        write_session(db, session, daemon, at)
        db.execute(
            "REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(session.id, run.id, at, run.shadow_id, run.name),
                *(json.dumps(run.triggers), run.model, not run.needs_model),
            ),
        )


def close_dead_sessions(db: sqlite3.Connection, state_dir: Path) -> bool:
    """Close the sessions of daemons that were killed. Return whether there were any."""
    daemons = db.execute("SELECT DISTINCT daemon FROM open_sessions").fetchall()
    dead = [(daemon,) for (daemon,) in daemons if not is_alive(state_dir, daemon)]
    if dead:
        with transaction(db):
            db.executemany("DELETE FROM open_sessions WHERE daemon = ?", dead)
    return bool(dead)


def leave_request(
    db: sqlite3.Connection, session: str, action: DashboardAction, subject: str
) -> int | None:
    """Store a request for a session's daemon. Return its id, or None if the session is not open."""
    now = time.time()
    db.execute("DELETE FROM requests WHERE at < ?", (now - 10 * REQUEST_SECONDS,))
    added = db.execute(
        "INSERT INTO requests (daemon, session, action, subject, at)"
        " SELECT daemon, id, ?, ?, ? FROM open_sessions WHERE id = ?",
        (action, subject, now, session),
    )
    return added.lastrowid if added.rowcount else None


def take_requests(db: sqlite3.Connection, daemon: str) -> list[DashboardRequest]:
    """Return a daemon's waiting requests, and mark them so that none is returned twice."""
    waiting = "FROM requests WHERE daemon = ? AND NOT taken AND at > ?"
    match = (daemon, time.time() - REQUEST_SECONDS)
    if not db.execute(f"SELECT 1 {waiting}", match).fetchone():
        return []
    with transaction(db):
        rows = db.execute(f"SELECT * {waiting} ORDER BY id", match).fetchall()
        db.execute("UPDATE requests SET taken = 1 WHERE daemon = ?", (daemon,))
    return [
        DashboardRequest(r["id"], r["session"], DashboardAction(r["action"]), r["subject"])
        for r in rows
    ]


def answer_request(db: sqlite3.Connection, request: int, refusal: str) -> None:
    db.execute("UPDATE requests SET refusal = ? WHERE id = ?", (refusal, request))


def refusal_of(db: sqlite3.Connection, request: int) -> str | None:
    """Return why a request was refused, "" if it was carried out, or None until it is answered."""
    row = db.execute("SELECT refusal FROM requests WHERE id = ?", (request,)).fetchone()
    return row["refusal"] if row else None
