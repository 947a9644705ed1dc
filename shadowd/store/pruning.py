"""Letting go of old sessions, a little at a time, so that no other writer has long to wait."""

import sqlite3
from datetime import date

from shadowd.store.costs import midnight
from shadowd.store.database import transaction

BATCH_ROWS = 2000
_OLD = "session IN (SELECT id FROM sessions WHERE active_at < :cutoff)"
# Each table, its key, and which rows go. Unread reports stay, however old they are, and so do
# today's costs, which the daily budget counts.
_EXPIRED = (
    ("entries", "session, seq", _OLD),
    ("turns", "rowid", _OLD),
    ("runs", "rowid", _OLD),
    ("hints", "rowid", _OLD),
    ("costs", "session, run_id", f"{_OLD} AND at < :midnight"),
    ("reviews", "session, run_id", _OLD),
    ("reports", "rowid", f"{_OLD} AND state != 'waiting' AND (read OR state != 'inbox')"),
    ("fixes", "rowid", f"{_OLD} AND report_id NOT IN (SELECT id FROM reports)"),
    (
        "sessions",
        "rowid",
        "active_at < :cutoff AND NOT EXISTS (SELECT 1 FROM reports WHERE session = sessions.id)"
        " AND NOT EXISTS (SELECT 1 FROM costs WHERE session = sessions.id)",
    ),
)


def prune_some(db: sqlite3.Connection, cutoff: float) -> bool:
    """Deletes one batch of what was last active before `cutoff`. Says whether more may be left."""
    room = BATCH_ROWS
    with transaction(db):
        for table, key, expired in _EXPIRED:
            room -= db.execute(
                f"DELETE FROM {table} WHERE ({key}) IN"
                f" (SELECT {key} FROM {table} WHERE {expired} LIMIT :room)",
                {"cutoff": cutoff, "midnight": midnight(date.today()), "room": room},
            ).rowcount
            if not room:
                return True
    return False
