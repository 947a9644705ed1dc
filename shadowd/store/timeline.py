"""A stored session, back as the notices that it gave."""

import json
import sqlite3

from shadowd.domain import notices
from shadowd.domain.codes import Reaction, ReportState
from shadowd.domain.host import SessionLabel
from shadowd.domain.types import frozen
from shadowd.store.rows import REPORTS, RUNS, entry_of, hint_of, item_of, run_of, turn_of


@frozen
class StoredSession:
    label: SessionLabel
    opened_at: float


def stored_sessions(db: sqlite3.Connection) -> list[StoredSession]:
    """The most recently active first."""
    return [
        StoredSession(
            SessionLabel(
                id=row["id"],
                session_id=row["session_id"],
                client=row["client"],
                project=row["project"],
            ),
            row["opened_at"],
        )
        for row in db.execute("SELECT * FROM sessions ORDER BY active_at DESC")
    ]


def seq_before_last(db: sqlite3.Connection, session: SessionLabel, turns: int) -> int | None:
    """The entry after which the last `turns` turns begin, unless there are no more than that."""
    row = db.execute(
        "SELECT seq FROM turns WHERE session = ? ORDER BY rowid DESC LIMIT 1 OFFSET ?",
        (session.id, turns),
    ).fetchone()
    return int(row["seq"]) if row else None


def stored_notices(
    db: sqlite3.Connection, session: SessionLabel, after_seq: int | None = None
) -> list[notices.Notice]:
    """In the order of their entries. Only an entry that a report cites has its text."""
    key = (session.id, -1 if after_seq is None else after_seq)
    entries = {
        seq: entry_of(seq, kind, tool, "", summary, failed)
        for _, seq, kind, tool, summary, failed in db.execute(
            "SELECT * FROM entries WHERE session = ? AND seq > ?", key
        )
    }
    placed: list[tuple[int, notices.Notice]] = []
    for row in db.execute("SELECT * FROM turns WHERE session = ? AND seq > ? ORDER BY rowid", key):
        placed.append((row["seq"], turn_of(row)))
    for row in db.execute(f"{RUNS} WHERE runs.session = ? AND seq > ? ORDER BY position", key):
        ended = run_of(row)
        placed += [(row["seq"], notices.RunStarted(ended.run)), (row["seq"], ended)]
    for row in db.execute("SELECT * FROM hints WHERE session = ? AND seq > ? ORDER BY rowid", key):
        placed.append((row["seq"], hint_of(row)))
    for row in db.execute(f"{REPORTS} WHERE session = ? AND seq > ? ORDER BY at", key):
        item = item_of(row)
        cited = tuple(entry_of(*citation) for citation in json.loads(row["cited"]))
        entries.update({entry.seq: entry for entry in cited})
        placed.append((row["seq"], notices.ReportMade(item.report, cited)))
        if item.state is not ReportState.WAITING:
            placed.append((row["seq"], notices.ReportMoved(item.report, item.state, item.reason)))
        if row["reaction"]:
            placed.append((row["seq"], notices.Reacted(row["id"], Reaction(row["reaction"]))))
    placed[:0] = [(seq, notices.EntriesWritten((entry,))) for seq, entry in entries.items()]
    return [notice for _, notice in sorted(placed, key=lambda pair: pair[0])]
