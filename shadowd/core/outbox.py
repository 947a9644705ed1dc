"""Holds reports from the end of their run until they are sent or moved to the inbox."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from shadowd.core.context import SessionContext
from shadowd.core.effects import Probe
from shadowd.core.events import Probed
from shadowd.core.ledger import Ledger
from shadowd.core.runs import ActiveRun
from shadowd.domain.codes import Level, Policy, Reason, ReportState, Trigger
from shadowd.domain.entries import Entry, Facts, Record
from shadowd.domain.errors import Problem
from shadowd.domain.findings import Finding, FindingState, worst_first
from shadowd.domain.notices import ReportMade, ReportMoved
from shadowd.domain.reports import Batch, Report, advice_of
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Shadow
from shadowd.findings.identity import is_marked, is_same

# The outbox is limited in size, in case a host that should ask for reports never does.
MAX_WAITING = 256
# A command's failure from an earlier prompt waits this long for a snapshot. The snapshot shows
# whether the person has changed the command's files in the meantime.
_SNAPSHOT_WAIT_SECONDS = 2
# How long a finding waits for slower Shadows, so that the agent may get their reports together.
FINDING_WAIT_SECONDS = 3
# If a finding is held back for one of these reasons, the person is told, since the finding itself
# was worth sending.
_UNREACHED = (Reason.AGENT_IDLE, Reason.FOLLOW_UP_LIMIT, Reason.REPORT_LIMIT)
_FINDINGS_TOLD = 3


@dataclass(slots=True, eq=False)
class WaitingReport:
    report: Report
    shadow: Shadow
    on_answer: bool
    manual: bool
    since: float
    earlier: bool = False
    """Whether the report is about work from before the agent last started."""
    was_carried: bool = False

    @property
    def needs_probe(self) -> bool:
        return bool(self.report.findings) or any(it.path for it in self.report.advice.evidence)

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

    def admit(self, active: ActiveRun, found: Sequence[Finding]) -> list[WaitingReport]:
        """Make the reports of a run, and return those that wait to be sent.

        Each piece of advice gets its own report. The findings that can be sent share one report,
        and so do those that are held back for the same reason.
        """
        run = active.run
        groups: list[tuple[Reason | None, list[Finding]]] = []
        by_fate: dict[Reason | None, list[Finding]] = {}
        for finding in (_attributed(each, run) for each in found):
            reason = self._unwanted(finding, run.shadow)
            if finding.id:
                by_fate.setdefault(reason, []).append(finding)
            else:
                groups.append((reason, [finding]))
        admitted = []
        for unwanted, findings in (*by_fate.items(), *groups):
            report = self._make_report(active, sorted(findings, key=worst_first))
            if reason := unwanted or self._unsendable(active):
                self._to_inbox(report, reason)
                continue
            on_answer = Trigger.COMPLETION in run.triggers and not active.manual
            earlier = active.is_earlier or run.epoch != self._context.agent.epoch
            waiting = WaitingReport(
                report, run.shadow, on_answer and not earlier, active.manual, self._context.now
            )
            waiting.earlier = earlier
            self.waiting.append(waiting)
            admitted.append(waiting)
        return admitted

    def discard(
        self, reason: Reason, which: Callable[[WaitingReport], bool] = lambda _: True
    ) -> None:
        for waiting in [waiting for waiting in self.waiting if which(waiting)]:
            self.waiting.remove(waiting)
            self._to_inbox(waiting.report, reason)

    def mark_wrong(self, reports: Iterable[Report]) -> None:
        """Withdraw waiting advice that resembles these reports. `Probe` handles the findings."""
        self._marks = marks = tuple(reports)
        self._withdraw(
            Reason.MARKED_WRONG,
            lambda w: not w.report.findings and is_marked(w.report.advice, marks),
        )

    def mute(self, shadow_id: str) -> None:
        self._withdraw(Reason.MUTED, lambda w: w.shadow.id == shadow_id and not w.manual)

    def carry(self) -> list[WaitingReport]:
        """Keep the `carry` reports for the next prompt. A report is carried only once."""
        kept = [w for w in self.waiting if w.shadow.delivery is Policy.CARRY and not w.was_carried]
        self.waiting = [waiting for waiting in self.waiting if waiting not in kept]
        self._carried += kept
        return kept

    def give_up_on_agent(self) -> None:
        """Stop trying to send, because the agent has stopped and only a prompt can wake it."""
        for waiting in self.carry():
            self._tell_person(waiting.report, "The agent will be told with your next prompt.")
        self.discard(Reason.AGENT_IDLE)

    def take_up_carried(self) -> None:
        now, carried, self._carried = self._context.now, self._carried, []
        self.waiting += [
            replace(w, on_answer=False, since=now, earlier=True, was_carried=True) for w in carried
        ]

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

    @property
    def findings_deadline(self) -> float | None:
        """The time at which findings stop waiting for slower Shadows."""
        since = min((w.since for w in self.waiting if w.report.findings), default=None)
        return None if since is None else since + FINDING_WAIT_SECONDS

    def verify(self, ready: Iterable[WaitingReport]) -> bool:
        """Whether the reports' quotes were just confirmed. If not, this asks for them to be
        checked."""
        if (end := self.snapshot_deadline) is not None and self._context.now < end:
            return False
        quoting = [waiting for waiting in ready if waiting.needs_probe]
        if all(waiting in self.fresh for waiting in quoting):
            return True
        if not self._probing:
            self._probing = quoting
            self._context.emit(Probe(tuple(waiting.report for waiting in quoting)))
        return False

    def probed(self, answer: Probed) -> None:
        self.fresh, self._probing = self._probing, []
        self.discard(Reason.EVIDENCE_CHANGED, lambda waiting: waiting.report.id in answer.stale)
        claimed = dict(answer.claimed)
        for waiting in [waiting for waiting in self.waiting if waiting.report.id in claimed]:
            current = claimed[waiting.report.id]
            reasons = [self._unwanted(finding, waiting.shadow) for finding in current]
            if left := tuple(it for it, why in zip(current, reasons, strict=True) if not why):
                waiting.report = replace(waiting.report, advice=advice_of(left), findings=left)
            else:
                self.waiting.remove(waiting)
                # Findings that were already sent in a refusal or in another report do not make this
                # report a duplicate, since its Shadow repeated nothing.
                reason = next(filter(None, reasons), Reason.EVIDENCE_CHANGED)
                self._context.emit(ReportMoved(waiting.report, ReportState.INBOX, reason))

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
            twice = not report.findings and any(
                is_same(report.advice, other.advice) for other in chain(*passed.values())
            )
            if reason := Reason.DUPLICATE if twice else self.objection(waiting):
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

    def _make_report(self, active: ActiveRun, findings: Sequence[Finding]) -> Report:
        run, lasts = active.run, bool(findings[0].id)
        report = Report(
            id=self._context.new_report_id(),
            shadow_id=run.shadow.id,
            name=run.shadow.name,
            run_id=run.id,
            captured_through_seq=run.captured_through_seq,
            advice=advice_of(findings) if lasts else findings[0],
            findings=tuple(findings) if lasts else (),
        )
        self._context.emit(ReportMade(report, _cited(run.view, report.advice)))
        return report

    def _unwanted(self, finding: Finding, shadow: Shadow) -> Reason | None:
        """The reason why no agent should get this finding or advice, if there is one."""
        if finding.state is FindingState.DISMISSED:
            return Reason.MARKED_WRONG
        if not finding.id and is_marked(finding, self._marks):
            return Reason.MARKED_WRONG
        if finding.state is not FindingState.OPEN:
            return Reason.EVIDENCE_CHANGED
        if finding.is_sent:
            return Reason.DUPLICATE
        if finding.is_below(self._context.config.min_severity_for(shadow)):
            return Reason.BELOW_SEVERITY
        return None

    def _unsendable(self, active: ActiveRun) -> Reason | None:
        """The reason why none of this run's reports can wait for the agent, if there is one."""
        context, run = self._context, active.run
        if run.shadow.delivery is Policy.NOTIFY:
            return Reason.NOTIFY
        if context.has_ended:
            return Reason.SESSION_ENDED
        if run.epoch != context.agent.epoch and run.shadow.delivery is not Policy.CARRY:
            return Reason.STALE_EPOCH
        if len(self.waiting) + len(self._carried) >= MAX_WAITING:
            return Reason.REPORT_LIMIT
        return None

    def _to_inbox(self, report: Report, reason: Reason) -> None:
        self._context.emit(ReportMoved(report, ReportState.INBOX, reason))
        if reason is Reason.DUPLICATE:
            self._ledger.judge.note_duplicate(report)
        elif reason in _UNREACHED:
            self._tell_person(report, "The agent has not been told.")

    def _tell_person(self, report: Report, outlook: str) -> None:
        if not report.findings:
            return
        named = [each.reference for each in report.findings[:_FINDINGS_TOLD]]
        if more := len(report.findings) - len(named):
            named.append(f"{more} more")
        message = f"{report.name} found: {'; '.join(named)}. {outlook}"
        self._context.emit(Problem(Level.WARNING, message))


def _most_severe_first(waiting: WaitingReport) -> tuple[float, str]:
    return worst_first(waiting.report.advice), waiting.report.shadow_id


def _attributed(finding: Finding, run: Run) -> Finding:
    if finding.key is not None:
        results = (entry.result for entry in _cited(run.view, finding) if entry.result)
        failing = {name for result in results for name in result.blamed}
        finding = replace(finding, failing=tuple(sorted(failing)))
    return replace(finding, shadow_id=run.shadow.id)


def _cited(view: Record | Facts, finding: Finding) -> tuple[Entry, ...]:
    wanted = {*finding.refs, *(e.seq for e in finding.evidence if e.seq is not None)}
    if not wanted:
        return ()
    groups = [view.entries] if isinstance(view, Facts) else [b.entries for b in view.blocks]
    return tuple(entry for entry in chain.from_iterable(groups) if entry.seq in wanted)
