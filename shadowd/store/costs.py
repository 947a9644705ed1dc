"""The cost of each model run, which is stored while the run is still going on."""

import math
import sqlite3
from datetime import date, datetime, time, timedelta

from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage


def midnight(day: date) -> float:
    """Return the time at which a day begins in the local time zone."""
    return datetime.combine(day, time.min).timestamp()


@frozen
class Period:
    """Whole calendar days in local time, as the daily budget counts. The default is all time."""

    start: float = 0
    end: float = math.inf

    @classmethod
    def last_days(cls, days: int) -> "Period":
        """Return the period of today and the `days - 1` days before it."""
        return cls(midnight(date.today() - timedelta(days - 1)))


@frozen
class RunCost:
    """All that a run has used so far. It replaces the cost that was stored for the run before."""

    run_id: str
    shadow_id: str
    usage: Usage


def write_cost(db: sqlite3.Connection, session: str, at: float, cost: RunCost) -> None:
    usage = cost.usage
    counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
    db.execute(
        "REPLACE INTO costs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(session, cost.run_id, cost.shadow_id, at, *counts, usage.cost_usd),
            *(usage.estimated_tokens, usage.estimated_usd),
        ),
    )


def spent_by_others(db: sqlite3.Connection, daemon: str, since: float) -> float:
    """Return the US dollars that other daemons have spent, estimates included."""
    total: float = db.execute(
        "SELECT total(cost_usd) + total(estimated_usd) FROM costs INDEXED BY costs_by_time"
        " JOIN sessions ON sessions.id = session WHERE at >= ? AND daemon != ?",
        (since, daemon),
    ).fetchone()[0]
    return total
