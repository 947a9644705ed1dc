"""What earlier sessions in a project have seen."""

import sqlite3


def last_silent(db: sqlite3.Connection, project: str, shadow_id: str) -> float | None:
    """When this Shadow last found nothing, which for a command is when it last passed."""
    row = db.execute(
        "SELECT at FROM runs WHERE shadow_id = ? AND outcome = 'silent' AND reason IS NULL"
        " AND +session IN (SELECT id FROM sessions WHERE project = ?) ORDER BY at DESC LIMIT 1",
        (shadow_id, project),
    ).fetchone()
    return float(row["at"]) if row else None
