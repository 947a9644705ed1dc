"""Which reports were fixed: the lines that they quote have changed, or their command has passed."""

import sqlite3
import time
from collections.abc import Iterable

from shadowd.domain.reports import Report
from shadowd.store.rows import report_of

# SQLite's JSON functions fail the whole query for one damaged row.
_FINDING = "CASE WHEN json_valid(finding) THEN finding ELSE '{}' END"
QUOTES_FILE = (
    f"EXISTS (SELECT 1 FROM json_each({_FINDING}, '$.evidence')"
    " WHERE json_extract(value, '$.path') IS NOT NULL)"
)
IS_OF_COMMAND = f"(ifnull(json_extract({_FINDING}, '$.key'), '') GLOB 'command:*')"
# After this long, a change to those lines says little about the report.
_WATCHED_SECONDS = 7 * 24 * 3600
_MOST_WATCHED = 200
_RECENT = """
    FROM reports WHERE at >= :since
    AND (SELECT project FROM sessions WHERE sessions.id = session) = :project
"""


def recent_quotes(db: sqlite3.Connection, project: str) -> list[tuple[str, Report]]:
    """The recent reports that quote a file, each after its session."""
    rows = db.execute(
        f"SELECT * {_RECENT} AND {QUOTES_FILE} ORDER BY at DESC LIMIT {_MOST_WATCHED}",
        _recent(project),
    )
    return [(row["session"], report_of(row)) for row in rows]


def note_fixed(db: sqlite3.Connection, report_ids: Iterable[str]) -> None:
    for report_id in report_ids:
        db.execute(
            "INSERT OR IGNORE INTO fixes SELECT id, session, ? FROM reports WHERE id = ?",
            (time.time(), report_id),
        )


def note_not_fixed(db: sqlite3.Connection, report_id: str) -> None:
    db.execute("DELETE FROM fixes WHERE report_id = ?", (report_id,))


def note_command_passed(db: sqlite3.Connection, project: str, shadow_id: str) -> None:
    rows = db.execute(
        f"SELECT id {_RECENT} AND shadow_id = :shadow_id AND {IS_OF_COMMAND}",
        {**_recent(project), "shadow_id": shadow_id},
    )
    note_fixed(db, [row["id"] for row in rows])


def _recent(project: str) -> dict[str, object]:
    return {"project": project, "since": time.time() - _WATCHED_SECONDS}
