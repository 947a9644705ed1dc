"""What Shadows did and cost. Every command and page that shows a total uses `Totals`."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from enum import StrEnum
from itertools import pairwise

from shadowd.domain.codes import BUDGET_REFUSALS, Decision, Outcome, Reason, ReportState
from shadowd.domain.findings import FindingState
from shadowd.domain.notices import RunEnded
from shadowd.domain.usage import Usage
from shadowd.store.costs import Period, midnight
from shadowd.store.rows import SUM_OF_USAGE, usage_of


@dataclass(slots=True)
class Totals:
    """Counts and costs, read from the store or added up from a session's notices."""

    name: str = ""
    endings: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    """The finished runs, by outcome and reason."""
    failures: Counter[str] = field(default_factory=Counter)
    """The failed runs, by error message."""
    decisions: Counter[Decision] = field(default_factory=Counter)
    reports: Counter[str] = field(default_factory=Counter)
    """The reports, by state. Those of `shadowd review`, which has no agent, count as "shown"."""
    findings: Counter[str] = field(default_factory=Counter)
    """The findings, by their present state."""
    inbox_reasons: Counter[str] = field(default_factory=Counter)
    hints: int = 0
    usage: Usage = field(default_factory=Usage)
    model_runs: int = 0
    unpriced_runs: int = 0
    """The model runs whose cost was not reported, and so is missing from `usage.cost_usd`."""
    cacheable_tokens: int = 0
    """The input tokens of the runs whose provider reported its use of the cache."""
    distinct_reports: int = 0
    """The number of findings and pieces of advice, without repeats. Percentages are based on it."""
    fixed: int = 0
    useful: int = 0
    wrong: int = 0

    @property
    def runs(self) -> int:
        return self.endings.total()

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(outcome for outcome, _ in self.endings.elements())

    @property
    def reasons(self) -> Counter[str]:
        return Counter(reason for _, reason in self.endings.elements() if reason)

    @property
    def without_verdict(self) -> int:
        """The runs that ended silently although the model never said that it found nothing."""
        return self.endings[Outcome.SILENT, Reason.NO_VERDICT]

    @property
    def unfinished(self) -> int:
        """The runs that failed or timed out."""
        return self.failures.total() + self.endings[Outcome.ABORTED, Reason.SHADOW_TIMEOUT]

    @property
    def missed_all(self) -> bool:
        """Whether reviews were due, and each one failed, gave no verdict or was over budget."""
        missed = self.failures.total() + self.without_verdict
        return self.runs == missed and bool(self.runs or self.over_budget)

    @property
    def over_budget(self) -> dict[Decision, int]:
        """How many runs each budget kept from starting."""
        return {code: self.decisions[code] for code in BUDGET_REFUSALS if self.decisions[code]}

    @property
    def sent(self) -> int:
        return self.reports[ReportState.SENT] + self.reports[ReportState.CONFIRMED]

    @property
    def held(self) -> int:
        return self.reports[ReportState.INBOX]

    @property
    def is_cost_incomplete(self) -> bool:
        """Whether some runs have no price and there is no estimate to make up for that."""
        return bool(self.unpriced_runs) and not self.usage.estimated_usd

    @property
    def fixed_share(self) -> float | None:
        return self.fixed / self.distinct_reports if self.findings or self.fixed else None

    @property
    def wrong_share(self) -> float | None:
        return self.wrong / self.distinct_reports if self.distinct_reports else None

    @property
    def usd_per_fixed(self) -> float | None:
        is_known = self.fixed and not self.is_cost_incomplete
        return self.usage.counted_usd / self.fixed if is_known else None

    @property
    def cache_share(self) -> float | None:
        read = self.usage.cache_read or 0
        return read / self.cacheable_tokens if self.cacheable_tokens else None

    def add_run(self, ended: RunEnded) -> None:
        self.name = ended.run.name
        self.endings[ended.outcome, ended.reason] += 1
        if ended.outcome is Outcome.FAILED:
            self.failures[ended.error or str(ended.reason)] += 1
        if ended.run.needs_model:
            usage = ended.progress.usage
            answered = ended.outcome not in (Outcome.FAILED, Outcome.ABORTED)
            self.model_runs += 1
            self.usage += usage
            if usage.cost_usd is None and (answered or usage.counted_tokens):
                self.unpriced_runs += 1

    def add_distinct(self, count: int, mark: str | None, *, is_fixed: bool) -> None:
        self.distinct_reports += count
        self.fixed += count if is_fixed else 0
        self.useful += count if mark == "useful" else 0
        self.wrong += count if mark == "wrong" else 0

    def add(self, other: "Totals") -> None:
        for name in (each.name for each in fields(self) if each.name != "name"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


def by_shadow(sessions: Iterable[Mapping[str, Totals]]) -> dict[str, Totals]:
    """Add up each Shadow's totals over several sessions."""
    merged: dict[str, Totals] = {}
    for session in sessions:
        for shadow_id, totals in session.items():
            total = merged.setdefault(shadow_id, Totals(totals.name))
            total.name = totals.name if totals.runs else total.name
            total.add(totals)
    return dict(sorted(merged.items()))


def together(parts: Iterable[Totals]) -> Totals:
    total = Totals("All together")
    for part in parts:
        total.add(part)
    return total


class GroupBy(StrEnum):
    """How to group totals. Each value is an SQL expression."""

    SHADOW = "shadow_id"
    # A finding's session may have been deleted, and then its project is the empty string.
    PROJECT = "ifnull((SELECT project FROM sessions WHERE sessions.id = session), '')"
    NOTHING = "''"


# A unary plus keeps SQLite from choosing an index for that column. The indexes on `runs` that are
# already sorted by Shadow are faster.
_IN_PROJECT = "(:project IS NULL OR +session IN (SELECT id FROM sessions WHERE project = :project))"
_WITHIN = f"at >= :start AND at < :end AND {_IN_PROJECT}"
_RUNS_WITHIN = f"+at >= :start AND +at < :end AND {_IN_PROJECT}"
_INPUT = "ifnull(input, 0) + ifnull(cache_read, 0) + ifnull(cache_write, 0)"
_COSTS = f"""
    count(*) AS runs, {SUM_OF_USAGE},
    sum(cost_usd IS NULL AND {_INPUT} + ifnull(output, 0) + estimated_tokens > 0) AS unpriced,
    sum(CASE WHEN cache_read IS NULL THEN 0 ELSE {_INPUT} END) AS cacheable
    FROM costs WHERE {_WITHIN}
"""
_REPORTS = f"""
    state, reason, (SELECT mark FROM feedback WHERE report_id = id),
    id IN (SELECT report_id FROM fixes), findings != '[]', count(*)
    FROM reports WHERE {_WITHIN} GROUP BY 1, 2, 3, 4, 5, 6
"""
_NAMES = """
    SELECT shadow_id, name FROM runs WHERE rowid IN (SELECT max(rowid) FROM runs GROUP BY shadow_id)
"""
_MARKS = """
    SELECT json_extract(value, '$.id'), mark FROM feedback, json_each(feedback.findings) ORDER BY at
"""
_RUNS = f"outcome, reason, count(*) FROM runs WHERE {_RUNS_WITHIN} GROUP BY 1, 2, 3"


@dataclass(frozen=True, slots=True)
class TotalsQuery:
    """Reads the totals of one period, for one project or for all."""

    db: sqlite3.Connection
    period: Period
    project: str | None = None

    def spending(self) -> Totals:
        """Total only the cost, which is the quickest to read."""
        return self._costs(GroupBy.NOTHING)[""]

    def grouped(self, by: GroupBy) -> defaultdict[str, Totals]:
        """Total the cost, the reports and the findings of each Shadow or project."""
        return self._with_reports(by, self._costs(by))

    def breakdown(
        self, days: Sequence[date]
    ) -> tuple[dict[str, Totals], dict[str, Totals], dict[date, Totals]]:
        """Total by Shadow and by project, and the cost by each of the `days` of the period.

        This reads the costs once, a day at a time, since sorting all of them at once is slow.
        """
        project_of = dict(self.db.execute("SELECT id, project FROM sessions").fetchall())
        shadows: defaultdict[str, Totals] = defaultdict(Totals)
        projects: defaultdict[str, Totals] = defaultdict(Totals)
        by_day = {day: Totals() for day in days}
        bounds = [*map(midnight, days), self.period.end]
        for day, (start, end) in zip(days, pairwise(bounds), strict=True):
            query = replace(self, period=Period(start, end))
            for row in query._select(f"shadow_id, session, {_COSTS} GROUP BY 1, 2"):
                project = project_of.get(row["session"], "")
                _add_costs(row, shadows[row["shadow_id"]], projects[project], by_day[day])
        return (
            self._with_reports(GroupBy.SHADOW, shadows),
            self._with_reports(GroupBy.PROJECT, projects),
            by_day,
        )

    def _with_reports(
        self, by: GroupBy, groups: defaultdict[str, Totals]
    ) -> defaultdict[str, Totals]:
        rows = self._select(f"{by}, {_REPORTS}")
        for key, state, reason, mark, is_fixed, has_findings, count in rows:
            totals = groups[key]
            is_shown = state == ReportState.SENT and reason == Reason.NOTIFY
            totals.reports["shown" if is_shown else state] += count
            if state in (ReportState.INBOX, ReportState.DISMISSED):
                totals.inbox_reasons[reason] += count
            # Repeated advice is not counted again, unless the person gave feedback on the repeat.
            if not has_findings and (mark or reason not in (Reason.DUPLICATE, Reason.MARKED_WRONG)):
                totals.add_distinct(count, mark, is_fixed=is_fixed)
        marks = dict(self.db.execute(_MARKS).fetchall())
        findings = self._select(f"{by}, id, state FROM findings WHERE {_WITHIN}")
        for key, finding_id, state in findings:
            groups[key].findings[state] += 1
            groups[key].add_distinct(1, marks.get(finding_id), is_fixed=state == FindingState.FIXED)
        return groups

    def shadows(self) -> dict[str, Totals]:
        """Total the cost, the reports and the runs of each Shadow, sorted by id."""
        groups = self.grouped(GroupBy.SHADOW)
        for shadow_id, outcome, reason, count in self._select(f"shadow_id, {_RUNS}"):
            groups[shadow_id].endings[outcome, reason] = count
        for shadow_id, name in self.db.execute(_NAMES):
            if shadow_id in groups:
                groups[shadow_id].name = name
        return dict(sorted(groups.items()))

    def median_first_token_ms(self, shadow_id: str) -> float | None:
        timed = f"FROM runs WHERE shadow_id = :id AND first_token_ms IS NOT NULL AND {_RUNS_WITHIN}"
        (count,) = self._select(f"count(*) {timed}", id=shadow_id).fetchone()
        middle = (
            f"first_token_ms {timed} ORDER BY 1 LIMIT {2 - count % 2} OFFSET {(count - 1) // 2}"
        )
        mean = self._select(f"avg(first_token_ms) FROM (SELECT {middle})", id=shadow_id)
        median: float | None = mean.fetchone()[0]
        return median

    def _costs(self, by: GroupBy) -> defaultdict[str, Totals]:
        groups: defaultdict[str, Totals] = defaultdict(Totals)
        for row in self._select(f"{by}, {_COSTS} GROUP BY 1"):
            _add_costs(row, groups[row[0]])
        return groups

    def _select(self, query: str, **values: str) -> sqlite3.Cursor:
        within = {"start": self.period.start, "end": self.period.end, "project": self.project}
        return self.db.execute(f"SELECT {query}", within | values)


def _add_costs(row: sqlite3.Row, *groups: Totals) -> None:
    usage = usage_of(row)
    for totals in groups:
        totals.usage += usage
        totals.model_runs += row["runs"]
        totals.unpriced_runs += row["unpriced"]
        totals.cacheable_tokens += row["cacheable"]
