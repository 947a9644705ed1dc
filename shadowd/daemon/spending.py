"""Today's spending, across all daemons that share the store."""

import sqlite3
from contextlib import suppress
from datetime import date, datetime, time
from math import inf

import trio

from shadowd.domain.errors import UnavailableError
from shadowd.store.store import Store

_FRESH_SECONDS = 0.25
_FIRST_WAIT_SECONDS = 1.0
_WAIT_SECONDS = 0.05


class Spending:
    """Our own is counted here, so that the budget also holds without a working store."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._day = date.today()
        self._own = self._others = 0.0
        self._read_at = -inf

    @property
    def today(self) -> float:
        self._turn_day()
        return self._own + self._others

    @property
    def is_stale(self) -> bool:
        return self._store is not None and trio.current_time() > self._read_at + _FRESH_SECONDS

    def add(self, usd: float) -> None:
        self._turn_day()
        self._own += usd

    async def refresh(self) -> None:
        """A slow store leaves the last figure in force, rather than the host waiting."""
        if self._store is None:
            return
        self._turn_day()
        midnight, daemon = datetime.combine(self._day, time.min).timestamp(), self._store.daemon

        def read(db: sqlite3.Connection) -> float:
            total: float = db.execute(
                "SELECT total(cost_usd) FROM runs JOIN sessions ON sessions.id = runs.session"
                " WHERE at >= ? AND cost_usd > 0 AND daemon != ?",
                (midnight, daemon),
            ).fetchone()[0]
            return total

        patience = _FIRST_WAIT_SECONDS if self._read_at == -inf else _WAIT_SECONDS
        with trio.move_on_after(patience), suppress(UnavailableError):
            self._others = max(self._others, await self._store.query(read))
        self._read_at = trio.current_time()

    def _turn_day(self) -> None:
        if (day := date.today()) != self._day:
            self._day, self._own, self._others = day, 0, 0
