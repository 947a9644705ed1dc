"""What was spent and what came of it, by day, project and Shadow."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta

from shadowd.domain.usage import Usage
from shadowd.store.costs import midnight
from shadowd.store.stats import IS_JUDGED

# One day at a time, from `costs_by_time` alone.
_COSTS = """
    SELECT session, shadow_id, count(*), total(cost_usd), total(estimated_usd),
        sum(cost_usd IS NULL AND NOT estimated_usd AND coalesce(input, 0) + coalesce(output, 0) > 0)
    FROM costs WHERE at >= ? AND at < ? GROUP BY 1, 2
"""
_REPORTS = f"""
    SELECT reports.session, reports.shadow_id, count(*), sum(state IN ('sent', 'confirmed')),
        count(fixes.report_id), sum(mark IS 'useful'), sum(mark IS 'wrong')
    FROM reports
    LEFT JOIN feedback ON feedback.report_id = reports.id
    LEFT JOIN fixes ON fixes.report_id = reports.id
    WHERE reports.at >= ? AND {IS_JUDGED} GROUP BY 1, 2
"""


@dataclass(slots=True)
class Worth:
    model_runs: int = 0
    reported_usd: float = 0
    estimated_usd: float = 0
    uncounted_runs: int = 0
    """Those that used tokens, and have neither a price nor an estimate."""
    reports: int = 0
    sent: int = 0
    fixed: int = 0
    useful: int = 0
    wrong: int = 0

    @property
    def usd(self) -> float:
        return self.reported_usd + self.estimated_usd

    @property
    def usage(self) -> Usage:
        """Only the dollars."""
        return Usage(cost_usd=self.reported_usd or None, estimated_usd=self.estimated_usd)

    def spend(self, runs: int, reported: float, estimated: float, uncounted: int) -> None:
        self.model_runs += runs
        self.reported_usd += reported
        self.estimated_usd += estimated
        self.uncounted_runs += uncounted

    def report(self, reports: int, sent: int, fixed: int, useful: int, wrong: int) -> None:
        self.reports += reports
        self.sent += sent
        self.fixed += fixed
        self.useful += useful
        self.wrong += wrong


@dataclass(slots=True)
class Breakdown:
    days: dict[date, Worth]
    """Every day of the period, oldest first, with its spending alone."""
    total: Worth = field(default_factory=Worth)
    today: Worth = field(default_factory=Worth)
    """Of all projects, since they share the daily budget."""
    projects: defaultdict[str, Worth] = field(default_factory=lambda: defaultdict(Worth))
    shadows: defaultdict[str, Worth] = field(default_factory=lambda: defaultdict(Worth))


def breakdown(db: sqlite3.Connection, today: date, days: int, only: str | None) -> Breakdown:
    """Days are local, as the budget's are. `only` is a project."""
    first = today - timedelta(days - 1)
    found = Breakdown({first + timedelta(n): Worth() for n in range(days)})
    projects = defaultdict(str, db.execute("SELECT id, project FROM sessions").fetchall())

    def parts(session: str, shadow_id: str) -> tuple[Worth, ...]:
        return found.total, found.projects[projects[session]], found.shadows[shadow_id]

    for day, of_day in found.days.items():
        span = midnight(day), midnight(day + timedelta(1))
        for session, shadow_id, *figures in db.execute(_COSTS, span):
            if day == today:
                found.today.spend(*figures)
            if only in (None, projects[session]):
                for part in (of_day, *parts(session, shadow_id)):
                    part.spend(*figures)
    for session, shadow_id, *figures in db.execute(_REPORTS, (midnight(first),)):
        if only in (None, projects[session]):
            for part in parts(session, shadow_id):
                part.report(*figures)
    return found
