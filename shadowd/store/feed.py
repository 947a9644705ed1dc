"""Following the store while daemons write to it."""

import sqlite3
from typing import TypeAlias

from shadowd.domain.notices import RunEnded
from shadowd.domain.reports import GivenHint, InboxItem
from shadowd.domain.types import frozen
from shadowd.store.rows import REPORTS, RUNS, hint_of, item_of, run_of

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
    def __init__(self, db: sqlite3.Connection, *, back: int) -> None:
        """It starts with the last `back` runs, hints and changes to reports."""
        self._db = db
        self._run = self._before(f"SELECT rowid FROM runs WHERE {_NOTABLE}", back)
        self._hint = self._before("SELECT rowid FROM hints", back)
        self._revision = self._before("SELECT revision FROM reports", back)

    def news(self) -> list[News]:
        """Checks that found nothing are left out: there are several on every turn."""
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
