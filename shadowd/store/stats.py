"""Totals for each Shadow."""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median

from shadowd.domain.usage import Usage
from shadowd.store.rows import usage_of

_WITHIN = (
    "JOIN sessions ON sessions.id = session"
    " WHERE at >= :since AND (:project IS NULL OR project = :project)"
)


@dataclass(slots=True)
class ShadowStats:
    outcomes: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    """Why runs were aborted or failed."""
    reports: Counter[str] = field(default_factory=Counter)
    """By state."""
    inbox_reasons: Counter[str] = field(default_factory=Counter)
    reactions: Counter[str] = field(default_factory=Counter)
    usage: Usage = Usage()
    unpriced_runs: int = 0
    """Those that used tokens at an unknown price, and so are missing from the cost."""
    cacheable_tokens: int = 0
    """The input of the runs whose provider reported on its cache."""
    first_token_times: list[float] = field(default_factory=list)

    @property
    def cache_share(self) -> float | None:
        read = self.usage.cache_read or 0
        return read / self.cacheable_tokens if self.cacheable_tokens else None

    @property
    def first_token_ms(self) -> float | None:
        return median(self.first_token_times) if self.first_token_times else None


def collect(db: sqlite3.Connection, *, since: float, project: str | None) -> dict[str, ShadowStats]:
    stats: defaultdict[str, ShadowStats] = defaultdict(ShadowStats)
    within = {"since": since, "project": project}
    for row in db.execute(f"SELECT runs.* FROM runs {_WITHIN}", within):
        _add_run(stats[row["shadow_id"]], row)
    for row in db.execute(
        f"SELECT shadow_id, state, reason, reaction FROM reports {_WITHIN}", within
    ):
        shadow = stats[row["shadow_id"]]
        shadow.reports[row["state"]] += 1
        if row["state"] in ("inbox", "dismissed"):
            shadow.inbox_reasons[row["reason"]] += 1
        if row["reaction"]:
            shadow.reactions[row["reaction"]] += 1
    return dict(sorted(stats.items()))


def _add_run(shadow: ShadowStats, row: sqlite3.Row) -> None:
    shadow.outcomes[row["outcome"]] += 1
    if row["reason"]:
        shadow.reasons[row["reason"]] += 1
    if row["is_check"]:
        return
    usage = usage_of(row)
    shadow.usage += usage
    shadow.unpriced_runs += bool(usage.tokens) and usage.cost_usd is None
    if usage.cache_read is not None:
        shadow.cacheable_tokens += usage.tokens - (usage.output or 0)
    if row["first_token_ms"] is not None:
        shadow.first_token_times.append(row["first_token_ms"])
