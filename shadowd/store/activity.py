"""Queries on sessions, reviews and reports, for the dashboard and for `shadowd status`."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from pathlib import Path

from shadowd.domain.codes import BUDGET_REFUSALS, Decision, ReviewState, Trigger
from shadowd.domain.findings import Finding
from shadowd.domain.notices import RunEnded
from shadowd.domain.reports import InboxItem, Mark
from shadowd.domain.shadow import ShadowKind
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.store.costs import Period
from shadowd.store.findings import named
from shadowd.store.live import SessionState, is_alive, state_of
from shadowd.store.rows import RUNS, SUM_OF_USAGE, item_of, run_of, usage_of
from shadowd.store.totals import TotalsQuery

_CHOSEN = "(SELECT value FROM json_each(:sessions))"
_SESSIONS = """
    SELECT * FROM (
        SELECT id, o.client, o.project, cwd, paused, 1 AS is_open, o.opened_at,
            coalesce(active_at, o.opened_at) AS active_at
        FROM open_sessions o LEFT JOIN sessions USING (id)
        UNION ALL
        SELECT id, client, project, NULL, 0, 0, opened_at, active_at
        FROM sessions WHERE id NOT IN (SELECT id FROM open_sessions)
    ) LEFT JOIN session_states ON session = id
    WHERE is_open OR id IN (SELECT value FROM json_each(:also)) OR id IN (
        SELECT id FROM sessions WHERE id NOT IN (SELECT id FROM open_sessions)
        ORDER BY active_at DESC LIMIT :limit
    ) ORDER BY is_open DESC, CASE WHEN is_open THEN opened_at ELSE active_at END DESC
"""
_USAGE = f"SELECT {SUM_OF_USAGE} FROM costs WHERE session = ?"
_REPORTS = """
    SELECT reports.*, session_id, sessions.project, mark, why FROM reports
    JOIN sessions ON sessions.id = reports.session
    LEFT JOIN feedback ON feedback.report_id = reports.id
"""
# A check runs on every turn, so its run counts as a review only if it failed or made a report.
_IS_REVIEW = f"""session IN {_CHOSEN} AND (
    NOT is_check OR outcome = 'failed'
    OR id IN (SELECT run_id FROM reviews WHERE session IN {_CHOSEN} AND is_command)
    OR outcome = 'report' AND id IN (SELECT run_id FROM reports WHERE session IN {_CHOSEN})
)"""
_IS_CLEAN = "(outcome IN ('silent', 'not_relevant') AND reason IS NULL)"
_ENDED = f"""
    SELECT ended.*, is_command, coalesce(reviews.at, ended.at - duration_ms / 1000) AS started_at
    FROM ({RUNS}) ended
    LEFT JOIN reviews ON reviews.session = ended.session AND reviews.run_id = ended.id
    WHERE position IN (
        SELECT rowid FROM runs INDEXED BY runs_by_session
        WHERE {_IS_REVIEW} AND {_IS_CLEAN} = :clean ORDER BY rowid DESC LIMIT :limit
    ) ORDER BY started_at DESC
"""
_REFUSED = """
    SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') AS decision, count(*)
    FROM turns, json_each(rulings)
    WHERE session = ? AND decision IN (SELECT value FROM json_each(?)) GROUP BY 1, 2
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
    client: str
    project: str
    cwd: str | None
    is_open: bool
    paused: bool
    opened_at: float
    active_at: float
    state: SessionState
    branch: str
    findings: Counter[str]
    """The findings that this session was the first to make, by their present state."""
    reports: int
    stops: int
    usage: Usage

    @property
    def has_gap(self) -> bool:
        """Whether some work should have been reviewed and was not."""
        gaps = (ReviewState.NOT_REVIEWED, ReviewState.PARTLY_REVIEWED)
        return self.paused or self.state.review_state in gaps


@frozen(kw_only=True)
class ReportRecord:
    """A stored report, with any feedback and its findings as they are now."""

    item: InboxItem
    session: str
    mark: Mark | None
    why: str | None
    findings: Sequence[Finding]


@frozen(kw_only=True)
class ReviewRecord:
    """A run as the dashboard shows it. `ended` is None if the run has not finished."""

    id: str
    session: SessionSummary
    shadow_id: str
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


def sessions(db: sqlite3.Connection, limit: int, also: Iterable[str] = ()) -> list[SessionSummary]:
    """Return all open sessions, the `limit` latest ended ones, and those listed in `also`."""
    rows = db.execute(_SESSIONS, {"also": json.dumps(list(also)), "limit": limit}).fetchall()
    return [_session(db, row) for row in rows]


def sessions_with_open_findings(db: sqlite3.Connection) -> list[str]:
    rows = db.execute("SELECT DISTINCT session FROM findings WHERE state = 'open'")
    return [session for (session,) in rows]


def unended_reviews(db: sqlite3.Connection, of: Sequence[SessionSummary]) -> list[ReviewRecord]:
    """Return the reviews that are running, or whose daemon was killed, newest first."""
    by_id = {session.id: session for session in of}
    rows = db.execute(f"{_UNENDED} ORDER BY reviews.at DESC", {"sessions": json.dumps(list(by_id))})
    return [_review(row, row["run_id"], row["at"], by_id[row["session"]]) for row in rows]


def ended_reviews(
    db: sqlite3.Connection, session: SessionSummary, limit: int, *, clean: bool
) -> list[ReviewRecord]:
    """Return the session's newest reviews: those that found nothing, or all the others."""
    chosen = {"sessions": json.dumps([session.id]), "limit": limit, "clean": clean}
    rows = db.execute(_ENDED, chosen).fetchall()
    reports = defaultdict(list)
    for row in db.execute(
        f"{_REPORTS} WHERE reports.session = ?"
        " AND reports.run_id IN (SELECT value FROM json_each(?)) ORDER BY reports.rowid",
        (session.id, json.dumps([row["id"] for row in rows])),
    ).fetchall():
        reports[row["run_id"]].append(_report_record(db, row))
    return [
        _review(row, row["id"], row["started_at"], session, run_of(row), reports[row["id"]])
        for row in rows
    ]


def clean_reviews(db: sqlite3.Connection, since: float = 0, session: str | None = None) -> int:
    """Count the reviews that found nothing, in one session or in all."""
    active = db.execute("SELECT id FROM sessions WHERE active_at >= ?", (since,))
    chosen = [session] if session else [each for (each,) in active]
    count: int = db.execute(
        "SELECT count(*) FROM runs INDEXED BY runs_by_session"
        f" WHERE at >= :since AND {_IS_CLEAN} AND {_IS_REVIEW}",
        {"since": since, "sessions": json.dumps(chosen)},
    ).fetchone()[0]
    return count


def refused_runs(db: sqlite3.Connection, session: str) -> list[tuple[str, Decision, int]]:
    """Return each Shadow that was due and did not start, with the reason and how often."""
    rows = db.execute(_REFUSED, (session, json.dumps([*BUDGET_REFUSALS, Decision.QUEUE_FULL])))
    return [(shadow_id, Decision(decision), times) for shadow_id, decision, times in rows]


def stops(db: sqlite3.Connection, session: str, limit: int) -> list[sqlite3.Row]:
    """Return what the guard and the rules did about the session's calls, newest first."""
    query = "SELECT rowid, * FROM stops WHERE session = ? ORDER BY rowid DESC LIMIT ?"
    return db.execute(query, (session, limit)).fetchall()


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
    return [_report_record(db, row) for row in rows.fetchall()]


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


def _session(db: sqlite3.Connection, row: sqlite3.Row) -> SessionSummary:
    def select(query: str) -> sqlite3.Cursor:
        return db.execute(query, (row["id"],))

    findings = select("SELECT state, count(*) FROM findings WHERE session = ? GROUP BY state")
    stopped = select("SELECT count(*) FROM stops WHERE session = ? AND decision != 'allow'")
    return SessionSummary(
        **{name: row[name] for name in ("id", "client", "project", "cwd")},
        is_open=bool(row["is_open"]),
        paused=bool(row["paused"]),
        opened_at=row["opened_at"],
        active_at=row["active_at"],
        state=state_of(row) if row["session"] else SessionState(row["project"]),
        branch=row["branch"] or "",
        findings=Counter(dict(findings.fetchall())),
        reports=select("SELECT count(*) FROM reports WHERE session = ?").fetchone()[0],
        stops=stopped.fetchone()[0],
        usage=usage_of(select(_USAGE).fetchone()),
    )


def _report_record(db: sqlite3.Connection, row: sqlite3.Row) -> ReportRecord:
    item = item_of(row)
    current = {it.id: it for it in named(db, row["id"])} if item.report.findings else {}
    return ReportRecord(
        item=item,
        session=row["session"],
        mark=row["mark"] and Mark(row["mark"]),
        why=row["why"],
        findings=[current[it.id] for it in item.report.findings if it.id in current],
    )


def _review(
    row: sqlite3.Row,
    run_id: str,
    started_at: float,
    session: SessionSummary,
    ended: RunEnded | None = None,
    reports: Sequence[ReportRecord] = (),
) -> ReviewRecord:
    kind = ended.run.kind if ended else ShadowKind.MODEL
    return ReviewRecord(
        id=run_id,
        session=session,
        shadow_id=row["shadow_id"],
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
