"""Which reports were fixed: the lines that they quote have changed, or their command has passed.

These run after every edit, so each is one statement with at most one row. In a busy daemon, the
store's thread waits for the interpreter's lock after every row and every statement.
"""

import json
import sqlite3
import time
from collections.abc import Sequence

from shadowd.domain.types import frozen

# SQLite's JSON functions fail the whole query for one damaged row.
_FINDING = "CASE WHEN json_valid(finding) THEN finding ELSE '{}' END"
QUOTES_FILE = (
    f"EXISTS (SELECT 1 FROM json_each({_FINDING}, '$.evidence')"
    " WHERE json_extract(value, '$.path') IS NOT NULL)"
)
IS_OF_COMMAND = f"(ifnull(json_extract({_FINDING}, '$.key'), '') GLOB 'command:*')"
# After a week, a change to the quoted lines probably has nothing to do with the report.
_WATCHED_SECONDS = 7 * 24 * 3600
_MOST_WATCHED = 200
_RECENT = """
    FROM reports WHERE at >= :since
    AND (SELECT project FROM sessions WHERE sessions.id = session) = :project
"""
_NOTE_FIXED = "INSERT OR IGNORE INTO fixes SELECT id, session, :now"


@frozen
class Watched:
    """A recent report whose quotes are checked after each edit."""

    report_id: str
    session: str
    quotes: Sequence[tuple[str, str]]
    """Pairs of a path and the text that the report quotes from that file."""
    is_fixed: bool


def recent_quotes(db: sqlite3.Connection, project: str) -> list[Watched]:
    """The recent reports that quote a file."""
    (rows,) = db.execute(
        "SELECT json_group_array(json_array("
        " id, session, json_extract(finding, '$.evidence'), id IN (SELECT report_id FROM fixes)"
        f")) FROM (SELECT * {_RECENT} AND {QUOTES_FILE} ORDER BY at DESC LIMIT {_MOST_WATCHED})",
        _recent(project),
    ).fetchone()
    return [
        Watched(id_, session, [(e["path"], e["quote"]) for e in evidence if e["path"]], bool(fixed))
        for id_, session, evidence, fixed in json.loads(rows)
    ]


def note_fixed(db: sqlite3.Connection, report_ids: Sequence[str]) -> None:
    db.execute(
        f"{_NOTE_FIXED} FROM reports WHERE id IN (SELECT value FROM json_each(:ids))",
        {"now": time.time(), "ids": json.dumps(report_ids)},
    )


def note_not_fixed(db: sqlite3.Connection, report_ids: Sequence[str]) -> None:
    db.execute(
        "DELETE FROM fixes WHERE report_id IN (SELECT value FROM json_each(?))",
        (json.dumps(report_ids),),
    )


def note_command_passed(db: sqlite3.Connection, project: str, shadow_id: str) -> None:
    db.execute(
        f"{_NOTE_FIXED} {_RECENT} AND shadow_id = :shadow_id AND {IS_OF_COMMAND}",
        {**_recent(project), "now": time.time(), "shadow_id": shadow_id},
    )


def _recent(project: str) -> dict[str, object]:
    return {"project": project, "since": time.time() - _WATCHED_SECONDS}
