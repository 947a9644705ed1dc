"""Decides whether a report may interrupt the agent: it must be new, useful and within limits."""

from collections import Counter
from dataclasses import dataclass, field

from shadowd.core.context import SessionContext
from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import Problem
from shadowd.domain.findings import Finding
from shadowd.domain.reports import Hint, Report
from shadowd.findings.identity import is_same
from shadowd.findings.wording import is_low_value

REPEATS_BEFORE_COOLDOWN = 3
MAX_HINTS_PER_PROMPT = 64
_WORDINGS_KEPT = 8
_SENT_ONCE_KEPT = 256


@dataclass(slots=True)
class _SentFinding:
    """A finding that was sent to the agent, with the wordings in which Shadows have repeated it."""

    wordings: list[Finding]
    sent: dict[str, bool] = field(default_factory=dict)
    """Maps the id of each report that sent the finding to whether it reviewed a final answer."""


class Judge:
    """Remembers what was sent during this prompt, and the session's `once` findings."""

    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._sent: list[_SentFinding] = []
        self._repeats: Counter[str] = Counter()
        self.cooling: set[str] = set()
        self._sent_once: dict[tuple[str, str | None], None] = {}
        self._hinted: set[tuple[str, str]] = set()

    def end_epoch(self) -> None:
        self._sent, self._repeats, self.cooling, self._hinted = [], Counter(), set(), set()

    def is_new_hint(self, shadow_id: str, hint: Hint) -> bool:
        key = shadow_id, hint.key or hint.text
        is_new = key not in self._hinted and len(self._hinted) < MAX_HINTS_PER_PROMPT
        if is_new:
            self._hinted.add(key)
        return is_new

    def objection(self, report: Report, *, on_answer: bool) -> Reason | None:
        # The store decides whether a finding is new, since it knows the other sessions too.
        if not report.findings and (reason := self._objection_to_advice(report, on_answer)):
            return reason
        counted = sum(not on_answer for said in self._sent for on_answer in said.sent.values())
        if not on_answer and counted >= self._context.config.max_reports_per_prompt:
            return Reason.REPORT_LIMIT
        return None

    def note_sent(self, report: Report, *, on_answer: bool) -> None:
        if (said := self._find(report.advice)) is None:
            self._sent.append(said := _SentFinding([report.advice]))
        said.sent[report.id] = on_answer
        if report.advice.once:
            self._sent_once[report.shadow_id, report.advice.key] = None
            if len(self._sent_once) > _SENT_ONCE_KEPT:
                del self._sent_once[next(iter(self._sent_once))]

    def note_duplicate(self, report: Report) -> None:
        if (said := self._find(report.advice)) and len(said.wordings) < _WORDINGS_KEPT:
            said.wordings.append(report.advice)
        if report.advice.key is not None:
            return
        self._repeats[report.shadow_id] += 1
        if self._repeats[report.shadow_id] == REPEATS_BEFORE_COOLDOWN:
            self.cooling.add(report.shadow_id)
            message = f"{report.name} keeps repeating itself, and rests until the next prompt."
            self._context.emit(Problem(Level.INFO, message))

    def forget(self, report: Report) -> None:
        """Forget a report that the host failed to deliver, so that it may be sent again."""
        self._sent_once.pop((report.shadow_id, report.advice.key), None)
        for said in self._sent:
            said.sent.pop(report.id, None)
        self._sent = [said for said in self._sent if said.sent]

    def _objection_to_advice(self, report: Report, on_answer: bool) -> Reason | None:
        if report.advice.once:
            if (report.shadow_id, report.advice.key) in self._sent_once:
                return Reason.DUPLICATE
        elif (said := self._find(report.advice)) and not (on_answer and len(said.sent) == 1):
            return Reason.DUPLICATE
        # Only a model's report can be empty chatter. A report with a key comes from a check.
        if report.advice.key is None and is_low_value(report.advice):
            return Reason.LOW_VALUE
        return None

    def _find(self, advice: Finding) -> _SentFinding | None:
        return next((s for s in self._sent if any(is_same(advice, it) for it in s.wordings)), None)
