"""Holds reports from the end of their run until they are sent or moved to the inbox."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import chain

from shadowd.core.context import SessionContext
from shadowd.core.effects import Probe
from shadowd.core.ledger import Ledger
from shadowd.core.runs import ActiveRun
from shadowd.domain.codes import Policy, Reason, ReportState, Trigger
from shadowd.domain.entries import Entry, Facts, Record
from shadowd.domain.findings import Finding
from shadowd.domain.notices import ReportMade, ReportMoved
from shadowd.domain.reports import Batch, Report
from shadowd.domain.shadow import Shadow
from shadowd.findings.identity import is_marked, is_same

# This limits the memory used when a host that should ask for reports never does.
MAX_WAITING = 256
# How long a command's failure from an earlier prompt waits for the snapshot that shows whether the
# person has changed its files since.
_SNAPSHOT_WAIT_SECONDS = 2


@dataclass(frozen=True, slots=True, eq=False)
class WaitingReport:
    report: Report
    shadow: Shadow
    on_answer: bool
    manual: bool
    since: float
    earlier: bool = False
    """Whether the report is about work from before the agent last started."""

    @property
    def quotes_files(self) -> bool:
        return any(evidence.path for evidence in self.report.advice.evidence)

    @property
    def is_carried_failure(self) -> bool:
        return self.earlier and self.shadow.part.tests_files


class Outbox:
    """The waiting reports. A new prompt discards them, except those with `delivery: carry`."""

    def __init__(self, context: SessionContext, ledger: Ledger) -> None:
        self._context = context
        self._ledger = ledger
        self._marks: tuple[Report, ...] = ()
        self.waiting: list[WaitingReport] = []
        self._carried: list[WaitingReport] = []
        """Reports kept for the next prompt, because the agent had stopped and could not be woken.
        """
        self._probing: list[WaitingReport] = []
        self.fresh: Collection[WaitingReport] = ()
        """The reports whose quotes the current event has just confirmed to be in their files."""

    @property
    def is_empty(self) -> bool:
        return not (self.waiting or self._carried)

    def admit(self, active: ActiveRun, finding: Finding) -> WaitingReport | None:
        context, run = self._context, active.run
        cited = _cited(run.view, finding)
        if finding.key is not None:
            failing = {name for entry in cited if entry.result for name in entry.result.blamed}
            finding = replace(finding, failing=tuple(sorted(failing)))
        report = Report(
            id=context.new_report_id(),
            shadow_id=run.shadow.id,
            name=run.shadow.name,
            run_id=run.id,
            captured_through_seq=run.captured_through_seq,
            advice=replace(finding, shadow_id=run.shadow.id),
        )
        context.emit(ReportMade(report, cited))
        floor = run.shadow.min_severity
        floor = context.config.min_severity if floor is None else floor
        if is_marked(report.advice, self._marks):
            self._to_inbox(report, Reason.MARKED_WRONG)
        elif finding.severity is not None and finding.severity < floor:
            self._to_inbox(report, Reason.BELOW_SEVERITY)
        elif run.shadow.delivery is Policy.NOTIFY:
            self._to_inbox(report, Reason.NOTIFY)
        elif run.epoch != context.agent.epoch:
            self._to_inbox(report, Reason.STALE_EPOCH)
        elif len(self.waiting) + len(self._carried) >= MAX_WAITING:
            self._to_inbox(report, Reason.REPORT_LIMIT)
        else:
            on_answer = Trigger.COMPLETION in run.triggers and not active.manual
            self.waiting.append(
                WaitingReport(report, run.shadow, on_answer, active.manual, context.now)
            )
            return self.waiting[-1]
        return None

    def discard(
        self, reason: Reason, which: Callable[[WaitingReport], bool] = lambda _: True
    ) -> None:
        for waiting in [waiting for waiting in self.waiting if which(waiting)]:
            self.waiting.remove(waiting)
            self._to_inbox(waiting.report, reason)

    def mark_wrong(self, reports: Iterable[Report]) -> None:
        self._marks = tuple(reports)
        self._withdraw(
            Reason.MARKED_WRONG, lambda waiting: is_marked(waiting.report.advice, self._marks)
        )

    def mute(self, shadow_id: str) -> None:
        self._withdraw(Reason.MUTED, lambda w: w.shadow.id == shadow_id and not w.manual)

    def carry(self) -> None:
        """Keep the `carry` reports for the next prompt. A report is carried only once."""
        for waiting in list(self.waiting):
            if waiting.shadow.delivery is Policy.CARRY and not waiting.earlier:
                self.waiting.remove(waiting)
                self._carried.append(waiting)

    def take_up_carried(self) -> None:
        now, carried, self._carried = self._context.now, self._carried, []
        self.waiting += [replace(w, on_answer=False, since=now, earlier=True) for w in carried]

    def on_changes_by_others(self, paths: Collection[str]) -> None:
        """Discard a command's carried failure if the person has changed files that it watches."""
        self.discard(
            Reason.EVIDENCE_CHANGED,
            lambda w: w.is_carried_failure and any(map(w.shadow.watches, paths)),
        )

    @property
    def snapshot_deadline(self) -> float | None:
        if self._context.change_log.is_current:
            return None
        since = min((w.since for w in self.waiting if w.is_carried_failure), default=None)
        return None if since is None else since + _SNAPSHOT_WAIT_SECONDS

    @property
    def window_end(self) -> float | None:
        opened = min((w.since for w in self.waiting if not w.on_answer), default=None)
        window = self._context.config.result_batch_window_ms / 1000
        return None if opened is None else opened + window

    def verify(self, ready: Iterable[WaitingReport]) -> bool:
        """Whether the reports' quotes were just confirmed. If not, this asks for them to be
        checked."""
        if (end := self.snapshot_deadline) is not None and self._context.now < end:
            return False
        quoting = [waiting for waiting in ready if waiting.quotes_files]
        if all(waiting in self.fresh for waiting in quoting):
            return True
        if not self._probing:
            self._probing = quoting
            self._context.emit(Probe(tuple(waiting.report for waiting in quoting)))
        return False

    def probed(self, stale: Collection[str]) -> None:
        self.fresh, self._probing = self._probing, []
        self.discard(Reason.EVIDENCE_CHANGED, lambda waiting: waiting.report.id in stale)

    def objection(self, waiting: WaitingReport) -> Reason | None:
        """The reason why the report could not be sent now, or None if it could."""
        idle = not self._context.agent.working
        if idle and waiting.shadow.delivery is Policy.STEER:
            return Reason.AGENT_IDLE
        if reason := self._ledger.judge.objection(waiting.report, on_answer=waiting.on_answer):
            return reason
        return Reason.FOLLOW_UP_LIMIT if idle and not self._ledger.has_follow_up else None

    def release(self, ready: Iterable[WaitingReport]) -> list[Batch]:
        """Send the reports that pass the filters, as one batch for each delivery policy."""
        ledger, earlier = self._ledger, {w.report.id for w in self.waiting if w.earlier}
        passed: dict[Policy, list[Report]] = {Policy.WAKE: [], Policy.STEER: []}
        for waiting in sorted(ready, key=_most_severe_first):
            report = waiting.report
            self.waiting.remove(waiting)
            # Never send two duplicates in one batch.
            twice = any(is_same(report.advice, other.advice) for other in chain(*passed.values()))
            if reason := Reason.DUPLICATE if twice else self.objection(waiting):
                if reason is Reason.DUPLICATE:
                    ledger.judge.note_duplicate(report)
                self._to_inbox(report, reason)
            else:
                ledger.judge.note_sent(report, on_answer=waiting.on_answer)
                steers = waiting.shadow.delivery is Policy.STEER
                passed[Policy.STEER if steers else Policy.WAKE].append(report)
        wake = ledger.has_follow_up and (
            self._context.traits.can_wake or not self._context.agent.working
        )
        return [
            ledger.hand_over(reports, wake=wake and policy is Policy.WAKE, earlier=earlier)
            for policy, reports in passed.items()
            if reports
        ]

    def _withdraw(self, reason: Reason, which: Callable[[WaitingReport], bool]) -> None:
        """Move matching reports to the inbox, including those kept for the next prompt."""
        for waiting in list(filter(which, self._carried)):
            self._carried.remove(waiting)
            self._to_inbox(waiting.report, reason)
        self.discard(reason, which)

    def _to_inbox(self, report: Report, reason: Reason) -> None:
        self._context.emit(ReportMoved(report, ReportState.INBOX, reason))


def _most_severe_first(waiting: WaitingReport) -> tuple[float, str]:
    severity = waiting.report.advice.severity
    return -(0.5 if severity is None else severity), waiting.report.shadow_id


def _cited(view: Record | Facts, finding: Finding) -> tuple[Entry, ...]:
    wanted = {*finding.refs, *(e.seq for e in finding.evidence if e.seq is not None)}
    if not wanted:
        return ()
    groups = [view.entries] if isinstance(view, Facts) else [b.entries for b in view.blocks]
    return tuple(entry for entry in chain.from_iterable(groups) if entry.seq in wanted)
