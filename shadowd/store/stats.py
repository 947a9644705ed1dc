"""Totals for each Shadow."""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median

from shadowd.domain.usage import Usage
from shadowd.store.fixes import IS_OF_COMMAND, QUOTES_FILE
from shadowd.store.rows import usage_of

# The plus keeps SQLite on the index that is already in the order of the groups.
_WITHIN = (
    "+at >= :since"
    " AND (:project IS NULL OR +session IN (SELECT id FROM sessions WHERE project = :project))"
)
_INPUT = "coalesce(input, 0) + coalesce(cache_read, 0) + coalesce(cache_write, 0)"
_COSTS = f"""
    SELECT shadow_id, sum(input) AS input, sum(output) AS output, sum(cache_read) AS cache_read,
        sum(cache_write) AS cache_write, sum(cost_usd) AS cost_usd,
        sum(estimated_tokens) AS estimated_tokens, total(estimated_usd) AS estimated_usd,
        sum(cost_usd IS NULL AND {_INPUT} + coalesce(output, 0) > 0) AS unpriced,
        sum(cost_usd IS NULL AND {_INPUT} + coalesce(output, 0) > 0 AND NOT estimated_usd)
            AS uncounted,
        sum(CASE WHEN cache_read IS NULL THEN 0 ELSE {_INPUT} END) AS cacheable
    FROM costs WHERE {_WITHIN} GROUP BY shadow_id
"""
# A repeat would count one finding twice, so it counts only if the person has answered it.
IS_JUDGED = "(mark IS NOT NULL OR coalesce(reason, '') NOT IN ('DUPLICATE', 'MARKED_WRONG'))"
# A fix that was seen outweighs the guess.
_REACTION = """CASE WHEN reaction = 'ignored' AND id IN (SELECT report_id FROM fixes)
    THEN 'adopted' ELSE reaction END"""
_WORTH = f"""
    SELECT shadow_id, count(*) AS judged, sum(mark IS 'useful') AS useful,
        sum(mark IS 'wrong') AS wrong, sum(id IN (SELECT report_id FROM fixes)) AS fixed,
        max({QUOTES_FILE} OR {IS_OF_COMMAND}) AS shows_fixes
    FROM (SELECT *, (SELECT mark FROM feedback WHERE report_id = id) AS mark FROM reports)
    WHERE {_WITHIN} AND {IS_JUDGED}
    GROUP BY shadow_id
"""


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
    uncounted_runs: int = 0
    """Those of them that have no estimate either, since a daemon of format 1 wrote them."""
    cacheable_tokens: int = 0
    """The input of the runs whose provider reported on its cache."""
    first_token_ms: float | None = None
    """The median."""
    judged: int = 0
    """The reports that the shares are of: all but repeats."""
    fixed: int = 0
    useful: int = 0
    wrong: int = 0
    shows_fixes: bool = False
    """Whether any report quotes a file or is a command's, without which no fix can be seen."""

    @property
    def fixed_share(self) -> float | None:
        return self.fixed / self.judged if self.shows_fixes else None

    @property
    def wrong_share(self) -> float | None:
        return self.wrong / self.judged if self.judged else None

    @property
    def usd_per_fixed(self) -> float | None:
        """Estimates included. None also where some of the cost is not even estimated."""
        is_known = self.fixed and not self.uncounted_runs
        return self.usage.counted_usd / self.fixed if is_known else None

    @property
    def cache_share(self) -> float | None:
        read = self.usage.cache_read or 0
        return read / self.cacheable_tokens if self.cacheable_tokens else None


def collect(db: sqlite3.Connection, *, since: float, project: str | None) -> dict[str, ShadowStats]:
    stats: defaultdict[str, ShadowStats] = defaultdict(ShadowStats)
    within = {"since": since, "project": project}
    for shadow_id, outcome, reason, count in db.execute(
        f"SELECT shadow_id, outcome, reason, count(*) FROM runs WHERE {_WITHIN} GROUP BY 1, 2, 3",
        within,
    ):
        stats[shadow_id].outcomes[outcome] += count
        if reason:
            stats[shadow_id].reasons[reason] += count
    for row in db.execute(_COSTS, within):
        shadow = stats[row["shadow_id"]]
        shadow.usage, shadow.cacheable_tokens = usage_of(row), row["cacheable"]
        shadow.unpriced_runs, shadow.uncounted_runs = row["unpriced"], row["uncounted"]
    for shadow_id, state, reason, reaction, count in db.execute(
        f"SELECT shadow_id, state, reason, {_REACTION}, count(*) FROM reports WHERE {_WITHIN}"
        " GROUP BY 1, 2, 3, 4",
        within,
    ):
        shadow = stats[shadow_id]
        shadow.reports[state] += count
        if state in ("inbox", "dismissed"):
            shadow.inbox_reasons[reason] += count
        if reaction:
            shadow.reactions[reaction] += count
    for row in db.execute(_WORTH, within):
        shadow = stats[row["shadow_id"]]
        shadow.judged, shadow.shows_fixes = row["judged"], bool(row["shows_fixes"])
        shadow.fixed, shadow.useful, shadow.wrong = row["fixed"], row["useful"], row["wrong"]
    for shadow_id, shadow in stats.items():
        shadow.first_token_ms = _median_first_token(db, {**within, "shadow_id": shadow_id})
    return dict(sorted(stats.items()))


def _median_first_token(db: sqlite3.Connection, within: dict[str, object]) -> float | None:
    timed = f"FROM runs WHERE shadow_id = :shadow_id AND first_token_ms IS NOT NULL AND {_WITHIN}"
    (count,) = db.execute(f"SELECT count(*) {timed}", within).fetchone()
    middle = db.execute(
        f"SELECT first_token_ms {timed} ORDER BY 1 LIMIT {2 - count % 2} OFFSET {(count - 1) // 2}",
        within,
    ).fetchall()
    return median(float(row[0]) for row in middle) if middle else None
