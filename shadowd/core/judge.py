"""Whether a report may interrupt the agent: it must be new, of value, and within the limits."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from shadowd.core.context import SessionContext
from shadowd.core.novelty import Gist, is_low_value
from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import Problem
from shadowd.domain.reports import Finding, Hint, Report

REPEATS_BEFORE_COOLDOWN = 3
MAX_HINTS_PER_PROMPT = 64
_WORDINGS_KEPT = 8
_TOLD_KEPT = 256


@dataclass(slots=True)
class _Said:
    """One finding that the agent has heard, in every wording that it has come in."""

    wordings: list[Gist]
    sent: dict[str, bool] = field(default_factory=dict)
    """By report id: whether that one was about an answer."""


class Judge:
    """Remembers one prompt, and the findings that are told only once."""

    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._said: list[_Said] = []
        self._repeats: Counter[str] = Counter()
        self.cooling: set[str] = set()
        self._told: dict[tuple[str, str | None], None] = {}
        self._hinted: set[tuple[str, str]] = set()

    def end_epoch(self) -> None:
        self._said, self._repeats, self.cooling, self._hinted = [], Counter(), set(), set()

    def is_new_hint(self, shadow_id: str, hint: Hint) -> bool:
        key = shadow_id, hint.key or hint.text
        is_new = key not in self._hinted and len(self._hinted) < MAX_HINTS_PER_PROMPT
        if is_new:
            self._hinted.add(key)
        return is_new

    def keep_only(self, shadow_id: str, findings: Iterable[Finding]) -> None:
        """What a command said before is news again, once it has passed or failed otherwise."""
        keys = {finding.key for finding in findings}
        self._told = {(s, key): None for s, key in self._told if s != shadow_id or key in keys}

    def objection(self, report: Report, *, on_answer: bool) -> Reason | None:
        if report.finding.once:
            if (report.shadow_id, report.finding.key) in self._told:
                return Reason.DUPLICATE
        elif (said := self._find(Gist.of(report))) and not (on_answer and len(said.sent) == 1):
            return Reason.DUPLICATE
        # A check's report is the person's own wording, or ours, and is never filler.
        if report.finding.key is None and is_low_value(report):
            return Reason.LOW_VALUE
        counted = sum(not on_answer for said in self._said for on_answer in said.sent.values())
        if not on_answer and counted >= self._context.config.max_reports_per_prompt:
            return Reason.REPORT_LIMIT
        return None

    def note_sent(self, report: Report, *, on_answer: bool) -> None:
        gist = Gist.of(report)
        if (said := self._find(gist)) is None:
            self._said.append(said := _Said([gist]))
        said.sent[report.id] = on_answer
        if report.finding.once:
            self._told[report.shadow_id, report.finding.key] = None
            if len(self._told) > _TOLD_KEPT:
                del self._told[next(iter(self._told))]

    def note_duplicate(self, report: Report) -> None:
        gist = Gist.of(report)
        if (said := self._find(gist)) and len(said.wordings) < _WORDINGS_KEPT:
            said.wordings.append(gist)
        if gist.key:
            return
        self._repeats[report.shadow_id] += 1
        if self._repeats[report.shadow_id] == REPEATS_BEFORE_COOLDOWN:
            self.cooling.add(report.shadow_id)
            message = f"{report.name} keeps repeating itself, and rests until the next prompt."
            self._context.emit(Problem(Level.INFO, message))

    def forget(self, report: Report) -> None:
        """The agent never heard it."""
        self._told.pop((report.shadow_id, report.finding.key), None)
        for said in self._said:
            said.sent.pop(report.id, None)
        self._said = [said for said in self._said if said.sent]

    def _find(self, gist: Gist) -> _Said | None:
        return next((s for s in self._said if any(map(gist.repeats, s.wordings))), None)
