"""Sessions, their reviews and their reports, running or long past, as a dashboard lists them."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import StrEnum, auto

from shadowd.domain.codes import Reaction, Trigger
from shadowd.domain.notices import RunEnded
from shadowd.domain.reports import InboxItem, Mark
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.store.rows import RUNS, item_of, run_of, usage_of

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
_USAGE = """
    SELECT sum(input) AS input, sum(output) AS output, sum(cache_read) AS cache_read,
        sum(cache_write) AS cache_write, sum(cost_usd) AS cost_usd,
        sum(estimated_tokens) AS estimated_tokens, total(estimated_usd) AS estimated_usd
    FROM costs WHERE session = ?
"""
_REPORTS = """
    SELECT reports.*, session_id, sessions.project, mark, why, fixes.at AS fixed_at FROM reports
    JOIN sessions ON sessions.id = reports.session
    LEFT JOIN feedback ON feedback.report_id = reports.id
    LEFT JOIN fixes ON fixes.report_id = reports.id
"""
# A check runs on every turn, so it is listed only when it has something to show.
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


class Kind(StrEnum):
    MODEL = auto()
    COMMAND = auto()
    CHECK = auto()


class Shelf(StrEnum):
    INBOX = auto()
    DISMISSED = auto()
    USEFUL = auto()
    WRONG = auto()


_SHELVED = {
    Shelf.INBOX: "SELECT rowid FROM reports WHERE state = 'inbox'",
    Shelf.DISMISSED: "SELECT rowid FROM reports WHERE state = 'dismissed'",
    **{
        shelf: "SELECT rowid FROM reports"
        f" WHERE id IN (SELECT report_id FROM feedback WHERE mark = '{shelf}')"
        for shelf in (Shelf.USEFUL, Shelf.WRONG)
    },
}


@frozen(kw_only=True)
class Session:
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
class Followed:
    """A report, and what has come of it."""

    item: InboxItem
    session: str
    reaction: Reaction | None
    mark: Mark | None
    why: str | None
    is_fixed: bool


@frozen(kw_only=True)
class Review:
    id: str
    session: Session
    name: str
    kind: Kind
    triggers: Sequence[Trigger]
    model: str | None
    started_at: float
    usage: Usage
    ended: RunEnded | None = None
    reports: Sequence[Followed] = ()

    @property
    def is_running(self) -> bool:
        return self.ended is None and self.session.is_open


def sessions(db: sqlite3.Connection, limit: int, only: str | None = None) -> list[Session]:
    """All the open ones, in an order that activity does not change, and `limit` ended ones."""
    reports = "SELECT count(*) FROM reports WHERE session = ?"
    return [
        Session(
            **{**row, "is_open": bool(row["is_open"]), "paused": bool(row["paused"])},
            reports=db.execute(reports, (row["id"],)).fetchone()[0],
            usage=usage_of(db.execute(_USAGE, (row["id"],)).fetchone()),
        )
        for row in db.execute(_SESSIONS, {"only": only, "limit": limit}).fetchall()
    ]


def reviews(db: sqlite3.Connection, of: Sequence[Session], limit: int) -> list[Review]:
    """The newest first. Those that are running come on top of the limit."""
    by_id = {session.id: session for session in of}
    chosen = {"sessions": json.dumps(list(by_id)), "limit": limit}
    rows = db.execute(_ENDED, chosen).fetchall()
    reports = defaultdict(list)
    for row in db.execute(
        f"{_REPORTS} WHERE reports.session IN {_CHOSEN}"
        " AND reports.run_id IN (SELECT value FROM json_each(:runs)) ORDER BY reports.rowid",
        {**chosen, "runs": json.dumps([row["id"] for row in rows])},
    ):
        reports[row["run_id"]].append(_followed(row))
    found = [
        _review(row, row["id"], row["started_at"], by_id, run_of(row), reports[row["id"]])
        for row in rows
    ]
    found += [_review(row, row["run_id"], row["at"], by_id) for row in db.execute(_UNENDED, chosen)]
    found.sort(key=lambda review: review.started_at, reverse=True)
    return [review for place, review in enumerate(found) if place < limit or review.is_running]


def silent_checks(db: sqlite3.Connection, session: str) -> Counter[str]:
    """How often each check ran and found nothing, by name."""
    rows = db.execute(
        "SELECT name, count(*) FROM runs INDEXED BY runs_by_session"
        " WHERE session = :session AND is_check AND outcome = 'silent'"
        " AND id NOT IN (SELECT run_id FROM reviews WHERE session = :session) GROUP BY name",
        {"session": session},
    )
    return Counter(dict(rows.fetchall()))


def shelved(db: sqlite3.Connection, shelf: Shelf, limit: int, offset: int) -> list[Followed]:
    rows = db.execute(
        f"{_REPORTS} WHERE reports.rowid IN"
        f" ({_SHELVED[shelf]} ORDER BY rowid DESC LIMIT ? OFFSET ?) ORDER BY reports.rowid DESC",
        (limit, offset),
    )
    return [_followed(row) for row in rows]


def shelf_sizes(db: sqlite3.Connection) -> dict[Shelf, int]:
    return {
        shelf: db.execute(f"SELECT count(*) FROM ({select})").fetchone()[0]
        for shelf, select in _SHELVED.items()
    }


def unread(db: sqlite3.Connection) -> int:
    return int(
        db.execute(f"SELECT count(*) FROM ({_SHELVED[Shelf.INBOX]} AND NOT read)").fetchone()[0]
    )


def projects(db: sqlite3.Connection) -> list[str]:
    rows = db.execute("SELECT project FROM sessions UNION SELECT project FROM open_sessions")
    return [project for (project,) in rows if project]


def _followed(row: sqlite3.Row) -> Followed:
    return Followed(
        item=item_of(row),
        session=row["session"],
        reaction=row["reaction"] and Reaction(row["reaction"]),
        mark=row["mark"] and Mark(row["mark"]),
        why=row["why"],
        is_fixed=row["fixed_at"] is not None,
    )


def _review(
    row: sqlite3.Row,
    run_id: str,
    started_at: float,
    sessions: dict[str, Session],
    ended: RunEnded | None = None,
    reports: Sequence[Followed] = (),
) -> Review:
    is_check = ended is not None and ended.run.is_check
    return Review(
        id=run_id,
        session=sessions[row["session"]],
        name=row["name"],
        kind=Kind.COMMAND if row["is_command"] else Kind.CHECK if is_check else Kind.MODEL,
        triggers=tuple(map(Trigger, json.loads(row["triggers"]))),
        model=row["model"],
        started_at=started_at,
        usage=usage_of(row),
        ended=ended,
        reports=reports,
    )
