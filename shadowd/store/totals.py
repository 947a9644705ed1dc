"""What each Shadow did and cost, over one session or many."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from shadowd.domain.codes import BUDGET_REFUSALS, Decision, Outcome, Reason
from shadowd.domain.notices import RunEnded
from shadowd.domain.usage import Usage


@dataclass(slots=True)
class Totals:
    name: str
    runs: int = 0
    model_runs: int = 0
    sent: int = 0
    held: int = 0
    """Reports that went to the inbox."""
    hints: int = 0
    usage: Usage = field(default_factory=Usage)
    unpriced_runs: int = 0
    uncounted_runs: int = 0
    """Those unpriced runs that have no estimate either."""
    failures: Counter[str] = field(default_factory=Counter)
    timeouts: int = 0
    decisions: Counter[Decision] = field(default_factory=Counter)

    @property
    def missed_all(self) -> bool:
        """Reviews were due, and each failed or was kept from starting."""
        return self.runs == self.failures.total() and bool(self.runs or self.over_budget)

    @property
    def unfinished(self) -> int:
        return self.failures.total() + self.timeouts

    @property
    def over_budget(self) -> dict[Decision, int]:
        """How many runs each budget kept from starting."""
        return {code: self.decisions[code] for code in BUDGET_REFUSALS if self.decisions[code]}

    def count(self, ended: RunEnded) -> None:
        self.name = ended.run.name
        self.runs += 1
        if ended.outcome is Outcome.FAILED:
            self.failures[ended.error or str(ended.reason)] += 1
        self.timeouts += ended.reason is Reason.SHADOW_TIMEOUT
        if ended.run.needs_model:
            usage = ended.progress.usage
            answered = ended.outcome not in (Outcome.FAILED, Outcome.ABORTED) or usage.tokens > 0
            self.model_runs += 1
            self.usage += usage
            self.unpriced_runs += answered and usage.cost_usd is None
            self.uncounted_runs += answered and not usage.has_cost

    def absorb(self, other: "Totals") -> None:
        self.runs += other.runs
        self.model_runs += other.model_runs
        self.sent += other.sent
        self.held += other.held
        self.hints += other.hints
        self.usage += other.usage
        self.unpriced_runs += other.unpriced_runs
        self.uncounted_runs += other.uncounted_runs
        self.failures += other.failures
        self.timeouts += other.timeouts
        self.decisions += other.decisions


def by_shadow(sessions: Iterable[Mapping[str, Totals]]) -> dict[str, Totals]:
    merged: dict[str, Totals] = {}
    for tallies in sessions:
        for shadow_id, tally in tallies.items():
            total = merged.setdefault(shadow_id, Totals(tally.name))
            total.name = tally.name if tally.runs else total.name
            total.absorb(tally)
    return dict(sorted(merged.items()))


def together(tallies: Iterable[Totals]) -> Totals:
    total = Totals("All together")
    for tally in tallies:
        total.absorb(tally)
    return total
