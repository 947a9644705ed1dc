"""Reading back what sessions did: one whole session, or the news of all as it is written."""

import json
import sqlite3
from typing import TypeAlias

from shadowd.domain import notices
from shadowd.domain.codes import ReportState
from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import RunEnded
from shadowd.domain.reports import GivenHint, InboxItem
from shadowd.domain.types import frozen
from shadowd.store.rows import REPORTS, RUNS, entry_of, hint_of, item_of, run_of, turn_of


@frozen
class StoredSession:
    label: SessionLabel
    opened_at: float


def stored_sessions(db: sqlite3.Connection) -> list[StoredSession]:
    """List all sessions, the most recently active first."""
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
    """Return the number of the entry just before the last `turns` turns, if there is one."""
    row = db.execute(
        "SELECT seq FROM turns WHERE session = ? ORDER BY rowid DESC LIMIT 1 OFFSET ?",
        (session.id, turns),
    ).fetchone()
    return int(row["seq"]) if row else None


def stored_notices(
    db: sqlite3.Connection, session: SessionLabel, after_seq: int | None = None
) -> list[notices.Notice]:
    """Rebuild a session's notices, in the order of its entries.

    The store keeps the text of an entry only if a report cites it.
    """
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
    placed[:0] = [(seq, notices.EntriesWritten((entry,))) for seq, entry in entries.items()]
    return [notice for _, notice in sorted(placed, key=lambda pair: pair[0])]


_NOTABLE = "NOT (is_check AND outcome = 'silent')"


@frozen
class StoredRun:
    ended: RunEnded
    session_id: str
    project: str
    at: float


@frozen
class StoredHint:
    given: GivenHint
    session_id: str
    project: str
    at: float


News: TypeAlias = StoredRun | StoredHint | InboxItem


class Feed:
    """Follows the runs, hints and reports that daemons write, for `shadowd watch`."""

    def __init__(self, db: sqlite3.Connection, *, back: int) -> None:
        """Start with the last `back` runs, hints and changes to reports."""
        self._db = db
        self._run = self._before(f"SELECT rowid FROM runs WHERE {_NOTABLE}", back)
        self._hint = self._before("SELECT rowid FROM hints", back)
        self._revision = self._before("SELECT revision FROM reports", back)

    def news(self) -> list[News]:
        """Return what is new since the last call, without the many checks that found nothing."""
        news: list[tuple[float, News]] = []
        for row in self._db.execute(
            f"{RUNS} WHERE position > ? AND {_NOTABLE} ORDER BY position",
            (self._run,),
        ):
            self._run = row["position"]
            news.append(
                (row["at"], StoredRun(run_of(row), row["session_id"], row["project"], row["at"]))
            )
        for row in self._db.execute(
            "SELECT hints.rowid AS position, hints.*, session_id, project FROM hints JOIN sessions"
            " ON sessions.id = session WHERE position > ? ORDER BY position",
            (self._hint,),
        ):
            self._hint = row["position"]
            news.append(
                (row["at"], StoredHint(hint_of(row), row["session_id"], row["project"], row["at"]))
            )
        for row in self._db.execute(
            f"{REPORTS} WHERE revision > ? AND state != 'waiting' ORDER BY revision",
            (self._revision,),
        ):
            self._revision = row["revision"]
            news.append((row["at"], item_of(row)))
        return [item for _, item in sorted(news, key=lambda dated: dated[0])]

    def _before(self, select: str, back: int) -> int:
        row = self._db.execute(f"{select} ORDER BY 1 DESC LIMIT 1 OFFSET ?", (back,)).fetchone()
        return int(row[0]) if row else 0
