"""The little that `shadowd status` reads from the store."""

import sqlite3
from pathlib import Path

from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.store.liveness import is_alive

_RECENT_SESSIONS = 20
# `shadowd review` has its own model and environment, and says nothing of how an agent is set up.
_OF_AGENTS = "FROM sessions WHERE project = ? AND client != 'review' ORDER BY active_at DESC"


@frozen
class FailedRun:
    shadow_id: str
    reason: str
    error: str | None


@frozen
class LastSession:
    client: str
    active_at: float
    runs: int


def spent_since(db: sqlite3.Connection, since: float, project: str | None = None) -> Usage:
    """Only the dollars, as the daily budget counts them."""
    known, estimated = db.execute(
        "SELECT total(cost_usd), total(estimated_usd) FROM costs INDEXED BY costs_by_time"
        " JOIN sessions ON sessions.id = session WHERE at >= :since"
        " AND (:project IS NULL OR project = :project)",
        {"since": since, "project": project},
    ).fetchone()
    return Usage(cost_usd=known, estimated_usd=estimated)


def last_session(db: sqlite3.Connection, project: str) -> LastSession | None:
    session = db.execute(
        f"SELECT id, client, active_at {_OF_AGENTS} LIMIT 1", (project,)
    ).fetchone()
    if session is None:
        return None
    (runs,) = db.execute("SELECT count(*) FROM runs WHERE session = ?", (session["id"],)).fetchone()
    return LastSession(session["client"], session["active_at"], runs)


def failures(db: sqlite3.Connection, project: str) -> list[FailedRun]:
    """Of the Shadows whose latest run there failed or timed out. A cancelled one tells nothing."""
    # With max(), SQLite takes the other columns from the row that has it.
    latest = db.execute(
        "SELECT shadow_id, outcome, reason, error, max(rowid) FROM runs WHERE session IN"
        f" (SELECT id {_OF_AGENTS} LIMIT ?)"
        " AND (outcome != 'aborted' OR reason = 'SHADOW_TIMEOUT') GROUP BY shadow_id",
        (project, _RECENT_SESSIONS),
    )
    return [
        FailedRun(run["shadow_id"], run["reason"], run["error"])
        for run in latest
        if run["outcome"] in ("failed", "aborted")
    ]


def is_paused(db: sqlite3.Connection, state_dir: Path, project: str) -> bool:
    """In any session that is open there."""
    paused = db.execute("SELECT daemon FROM open_sessions WHERE paused AND project = ?", (project,))
    return any(is_alive(state_dir, daemon) for (daemon,) in paused.fetchall())


def inbox_count(db: sqlite3.Connection, project: str) -> int:
    count: int = db.execute(
        "SELECT count(*) FROM reports JOIN sessions ON sessions.id = session"
        " WHERE state = 'inbox' AND project = ?",
        (project,),
    ).fetchone()[0]
    return count
