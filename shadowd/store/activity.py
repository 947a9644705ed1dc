"""Queries on sessions, reviews and reports, for the dashboard and for `shadowd status`."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import StrEnum, auto
from pathlib import Path

from shadowd.domain.codes import Trigger
from shadowd.domain.notices import RunEnded
from shadowd.domain.reports import InboxItem, Mark
from shadowd.domain.shadow import ShadowKind
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.store.costs import Period
from shadowd.store.live import is_alive
from shadowd.store.rows import IS_FIXED, RUNS, SUM_OF_USAGE, item_of, run_of, usage_of
from shadowd.store.totals import TotalsQuery

_CHOSEN = "(SELECT value FROM json_each(:sessions))"
_SESSIONS = """
    SELECT * FROM (
        SELECT id, o.session_id, o.client, o.project, cwd, paused, 1 AS is_open, o.opened_at,
            coalesce(active_at, o.opened_at) AS active_at
        FROM open_sessions o LEFT JOIN sessions USING (id)
        UNION ALL
        SELECT id, session_id, client, project, NULL, 0, 0, opened_at, active_at
        FROM sessions WHERE id NOT IN (SELECT id FROM open_sessions)
    ) WHERE :only IS NULL OR id = :only
    ORDER BY is_open DESC, CASE WHEN is_open THEN opened_at ELSE active_at END DESC
    LIMIT :limit + (SELECT count(*) FROM open_sessions)
"""
_USAGE = f"SELECT {SUM_OF_USAGE} FROM costs WHERE session = ?"
_REPORTS = f"""
    SELECT reports.*, session_id, sessions.project, mark, why, {IS_FIXED} AS is_fixed FROM reports
    JOIN sessions ON sessions.id = reports.session
    LEFT JOIN feedback ON feedback.report_id = reports.id
"""
# A check runs on every turn, so its run is listed only if it failed or made a report.
_ENDED = f"""
    SELECT ended.*, is_command, coalesce(reviews.at, ended.at - duration_ms / 1000) AS started_at
    FROM ({RUNS}) ended
    LEFT JOIN reviews ON reviews.session = ended.session AND reviews.run_id = ended.id
    WHERE position IN (
        SELECT rowid FROM runs WHERE session IN {_CHOSEN} AND (
            NOT is_check OR outcome = 'failed'
            OR id IN (SELECT run_id FROM reviews WHERE session IN {_CHOSEN} AND is_command)
            OR outcome = 'report' AND id IN (SELECT run_id FROM reports WHERE session IN {_CHOSEN})
        ) ORDER BY rowid DESC LIMIT :limit
    )
"""
_UNENDED = f"""
    SELECT reviews.*, input, output, cache_read, cache_write, cost_usd, estimated_tokens,
        estimated_usd
    FROM reviews LEFT JOIN costs USING (session, run_id)
    WHERE session IN {_CHOSEN} AND run_id NOT IN (SELECT id FROM runs WHERE session IN {_CHOSEN})
"""


class ReportList(StrEnum):
    """A tab of the dashboard's inbox page."""

    INBOX = auto()
    DISMISSED = auto()
    USEFUL = auto()
    WRONG = auto()


_LISTS = {
    ReportList.INBOX: "SELECT rowid FROM reports WHERE state = 'inbox'",
    ReportList.DISMISSED: "SELECT rowid FROM reports WHERE state = 'dismissed'",
    **{
        which: "SELECT rowid FROM reports"
        f" WHERE id IN (SELECT report_id FROM feedback WHERE mark = '{which}')"
        for which in (ReportList.USEFUL, ReportList.WRONG)
    },
}


@frozen(kw_only=True)
class SessionSummary:
    id: str
    session_id: str
    client: str
    project: str
    cwd: str | None
    is_open: bool
    paused: bool
    opened_at: float
    active_at: float
    reports: int
    usage: Usage


@frozen(kw_only=True)
class ReportRecord:
    """A stored report, with any feedback and whether it was fixed."""

    item: InboxItem
    session: str
    mark: Mark | None
    why: str | None
    is_fixed: bool


@frozen(kw_only=True)
class ReviewRecord:
    """A run as the dashboard shows it. `ended` is None if the run has not finished."""

    id: str
    session: SessionSummary
    name: str
    kind: ShadowKind
    triggers: Sequence[Trigger]
    model: str | None
    started_at: float
    usage: Usage
    ended: RunEnded | None = None
    reports: Sequence[ReportRecord] = ()

    @property
    def is_running(self) -> bool:
        return self.ended is None and self.session.is_open


def sessions(db: sqlite3.Connection, limit: int, only: str | None = None) -> list[SessionSummary]:
    """Return all open sessions, newest first, and then the `limit` latest ended ones."""
    reports = "SELECT count(*) FROM reports WHERE session = ?"
    return [
        SessionSummary(
            **{**row, "is_open": bool(row["is_open"]), "paused": bool(row["paused"])},
            reports=db.execute(reports, (row["id"],)).fetchone()[0],
            usage=usage_of(db.execute(_USAGE, (row["id"],)).fetchone()),
        )
        for row in db.execute(_SESSIONS, {"only": only, "limit": limit}).fetchall()
    ]


def reviews(db: sqlite3.Connection, of: Sequence[SessionSummary], limit: int) -> list[ReviewRecord]:
    """Return the newest `limit` reviews of these sessions, and any older ones that are still
    running.
    """
    by_id = {session.id: session for session in of}
    chosen = {"sessions": json.dumps(list(by_id)), "limit": limit}
    rows = db.execute(_ENDED, chosen).fetchall()
    reports = defaultdict(list)
    for row in db.execute(
        f"{_REPORTS} WHERE reports.session IN {_CHOSEN}"
        " AND reports.run_id IN (SELECT value FROM json_each(:runs)) ORDER BY reports.rowid",
        {**chosen, "runs": json.dumps([row["id"] for row in rows])},
    ):
        reports[row["run_id"]].append(_report_record(row))
    found = [
        _review(row, row["id"], row["started_at"], by_id, run_of(row), reports[row["id"]])
        for row in rows
    ]
    found += [_review(row, row["run_id"], row["at"], by_id) for row in db.execute(_UNENDED, chosen)]
    found.sort(key=lambda review: review.started_at, reverse=True)
    return [review for place, review in enumerate(found) if place < limit or review.is_running]


def silent_checks(db: sqlite3.Connection, session: str) -> Counter[str]:
    """Count how often each check ran and found nothing, by the check's name."""
    rows = db.execute(
        "SELECT name, count(*) FROM runs INDEXED BY runs_by_session"
        " WHERE session = :session AND is_check AND outcome = 'silent'"
        " AND id NOT IN (SELECT run_id FROM reviews WHERE session = :session) GROUP BY name",
        {"session": session},
    )
    return Counter(dict(rows.fetchall()))


def reports_in(
    db: sqlite3.Connection, which: ReportList, limit: int, offset: int
) -> list[ReportRecord]:
    rows = db.execute(
        f"{_REPORTS} WHERE reports.rowid IN"
        f" ({_LISTS[which]} ORDER BY rowid DESC LIMIT ? OFFSET ?) ORDER BY reports.rowid DESC",
        (limit, offset),
    )
    return [_report_record(row) for row in rows]


def list_sizes(db: sqlite3.Connection) -> dict[ReportList, int]:
    return {
        which: db.execute(f"SELECT count(*) FROM ({select})").fetchone()[0]
        for which, select in _LISTS.items()
    }


def unread(db: sqlite3.Connection) -> int:
    return int(
        db.execute(f"SELECT count(*) FROM ({_LISTS[ReportList.INBOX]} AND NOT read)").fetchone()[0]
    )


def projects(db: sqlite3.Connection) -> list[str]:
    rows = db.execute("SELECT project FROM sessions UNION SELECT project FROM open_sessions")
    return [project for (project,) in rows if project]


def _report_record(row: sqlite3.Row) -> ReportRecord:
    return ReportRecord(
        item=item_of(row),
        session=row["session"],
        mark=row["mark"] and Mark(row["mark"]),
        why=row["why"],
        is_fixed=bool(row["is_fixed"]),
    )


def _review(
    row: sqlite3.Row,
    run_id: str,
    started_at: float,
    sessions: dict[str, SessionSummary],
    ended: RunEnded | None = None,
    reports: Sequence[ReportRecord] = (),
) -> ReviewRecord:
    kind = ended.run.kind if ended else ShadowKind.MODEL
    return ReviewRecord(
        id=run_id,
        session=sessions[row["session"]],
        name=row["name"],
        kind=ShadowKind.COMMAND if row["is_command"] else kind,
        triggers=tuple(map(Trigger, json.loads(row["triggers"]))),
        model=row["model"],
        started_at=started_at,
        usage=usage_of(row),
        ended=ended,
        reports=reports,
    )


_RECENT_SESSIONS = 20
# Sessions of `shadowd review` are left out, because they do not show how an agent is set up.
_AGENT_SESSIONS = "FROM sessions WHERE project = ? AND client != 'review' ORDER BY active_at DESC"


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


def spent_today(db: sqlite3.Connection, project: str | None = None) -> Usage:
    """Return the dollars spent today, as the daily budget counts them, without the tokens."""
    usage = TotalsQuery(db, Period.last_days(1), project).spending().usage
    return Usage(cost_usd=usage.cost_usd or 0.0, estimated_usd=usage.estimated_usd)


def last_session(db: sqlite3.Connection, project: str) -> LastSession | None:
    session = db.execute(
        f"SELECT id, client, active_at {_AGENT_SESSIONS} LIMIT 1", (project,)
    ).fetchone()
    if session is None:
        return None
    (runs,) = db.execute("SELECT count(*) FROM runs WHERE session = ?", (session["id"],)).fetchone()
    return LastSession(session["client"], session["active_at"], runs)


def failures(db: sqlite3.Connection, project: str) -> list[FailedRun]:
    """Return the latest run of each Shadow in the project, if that run failed or timed out.

    Cancelled runs are skipped, because they do not show whether the Shadow works.
    """
    # With max(rowid), SQLite takes the other columns from the newest row of each group.
    latest = db.execute(
        "SELECT shadow_id, outcome, reason, error, max(rowid) FROM runs WHERE session IN"
        f" (SELECT id {_AGENT_SESSIONS} LIMIT ?)"
        " AND (outcome != 'aborted' OR reason = 'SHADOW_TIMEOUT') GROUP BY shadow_id",
        (project, _RECENT_SESSIONS),
    )
    return [
        FailedRun(run["shadow_id"], run["reason"], run["error"])
        for run in latest
        if run["outcome"] in ("failed", "aborted")
    ]


def is_paused(db: sqlite3.Connection, state_dir: Path, project: str) -> bool:
    """Say whether any open session in the project is paused."""
    paused = db.execute("SELECT daemon FROM open_sessions WHERE paused AND project = ?", (project,))
    return any(is_alive(state_dir, daemon) for (daemon,) in paused.fetchall())


def inbox_count(db: sqlite3.Connection, project: str) -> int:
    count: int = db.execute(
        "SELECT count(*) FROM reports JOIN sessions ON sessions.id = session"
        " WHERE state = 'inbox' AND project = ?",
        (project,),
    ).fetchone()[0]
    return count
