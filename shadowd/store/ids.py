"""From a report's id as a person types it to the whole one."""

import re
import sqlite3

from shadowd.domain.errors import ConflictError, NotFoundError

_SHORT = re.compile(r"(?:r-)?([0-9a-f]{6,40})")
_NAMED = 5
_KNOWN = """
    SELECT id, name FROM reports WHERE id GLOB :glob
    UNION SELECT report_id, name FROM feedback WHERE report_id GLOB :glob
"""


def full_id(db: sqlite3.Connection, typed: str) -> str:
    """A short id is the end of the whole one."""
    typed = typed.strip()
    if (
        typed.isprintable()
        and db.execute("SELECT 1 FROM reports WHERE id = ?", (typed,)).fetchone()
    ):
        return typed
    short = _SHORT.fullmatch(typed.lower())
    found = db.execute(_KNOWN, {"glob": f"r-*{short[1]}"}).fetchall() if short else []
    if not found:
        raise NotFoundError(
            f"There is no report {typed[:80]!r}. An id looks like r-3fa9c1, and stands beside "
            "its report in the host, in `shadowd inbox` and in `shadowd watch`."
        )
    if len(found) > 1:
        named = ", ".join(f"{row['id']} ({row['name']})" for row in found[:_NAMED])
        raise ConflictError(f"{typed} fits {len(found)} reports. Give the whole id: {named}.")
    return str(found[0]["id"])
