"""Works out the status line: what is being reviewed, what was, or why nothing was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from shadowd.core import events
from shadowd.core.effects import Effect, StartRun
from shadowd.core.view import SessionView
from shadowd.domain import notices
from shadowd.domain.change_log import Change, changed_paths
from shadowd.domain.codes import (
    BUDGET_REFUSALS,
    Decision,
    Outcome,
    Reason,
    ReportState,
    ReviewState,
    Trigger,
)
from shadowd.domain.entries import Record
from shadowd.domain.findings import Finding, FindingState
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Shadow
from shadowd.domain.usage import Usage
from shadowd.views import review_line
from shadowd.views.review_line import CommandEnding, ReviewLine, ReviewSummary

_UNFINISHED = (Outcome.FAILED, Outcome.ABORTED)
_WAITED = (Decision.QUEUED, Decision.MERGED)
_REFUSED = (*BUDGET_REFUSALS, Decision.QUEUE_FULL)
_DUE = (*_WAITED, *_REFUSED)
_PUT_OFF = "it waits for the next answer"


@dataclass(slots=True)
class _SincePrompt:
    """What has happened since the person's latest prompt."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    """The latest decision for each Shadow id. "Due to run" is kept until the Shadow has run."""
    ended: dict[str, notices.RunEnded] = field(default_factory=dict)
    """The end of each Shadow's latest run."""
    shown: dict[str, Sequence[Change]] = field(default_factory=dict)
    """The changes that each run was shown, which may include some from earlier prompts."""
    files: set[str] = field(default_factory=set)
    reviewed_seq: int = 0
    reports: dict[str, notices.ReportMoved] = field(default_factory=dict)
    """Where each report has gone, by its id."""
    with_findings: set[str] = field(default_factory=set)
    """The ids of the runs that made or repeated a finding."""
    fixed: set[str] = field(default_factory=set)
    usage: Usage = field(default_factory=Usage)
    has_answer: bool = False
    is_left_over: bool = False
    """Whether the record holds runs that the new prompt cancelled. They show until a turn ends."""


class StatusLine:
    def __init__(self, view: SessionView) -> None:
        self._view = view
        self._epoch = 0
        self._prompt = _SincePrompt()
        self._counted: Sequence[Finding] = ()
        self.open_findings: Sequence[Finding] = ()
        """The project's open findings. The line reflects a new value after the next event."""
        self.line = review_line.watching()

    def follow(self, event: events.Event, effects: Sequence[Effect]) -> bool:
        """Update the line after an event, and return whether it has changed."""
        if type(event) is events.Closed or self._view.has_ended:
            return False
        view, before = self._view, self.line
        may_differ = type(event) in (events.PauseSet, events.Configured, events.MuteSet)
        if opens := view.epoch != self._epoch:
            self._prompt = _SincePrompt(shown=self._prompt.shown)
            self._epoch, may_differ = view.epoch, True
        elif self._prompt.is_left_over and type(event) is events.TurnEnded:
            kept = self._prompt
            self._prompt, may_differ = _SincePrompt(reports=kept.reports, shown=kept.shown), True
        may_differ |= self.open_findings is not self._counted
        self._counted = self.open_findings
        if type(event) is events.RunFinished:
            self._record_result(event)
        for effect in effects:
            may_differ |= self._record(effect)
        self._prompt.is_left_over |= opens and bool(self._prompt.ended)
        self._prompt.has_answer |= view.agent_has_answered
        # While the agent works, most events cannot change the line, so it is not worked out again.
        if may_differ or not view.agent_is_working or before.state is not ReviewState.WATCHING:
            self.line = self._work_out() or before
        return self.line != before

    def _record(self, effect: Effect) -> bool:
        prompt = self._prompt
        match effect:
            case notices.Scheduled():
                for ruling in effect.rulings:
                    is_due = prompt.decisions.get(ruling.shadow_id) in _DUE
                    if ruling.decision is Decision.STARTED:
                        continue
                    if not is_due or ruling.decision in (*_DUE, Decision.UNCHANGED):
                        prompt.decisions[ruling.shadow_id] = ruling.decision
            case notices.RunStarted(run):
                prompt.decisions.pop(run.shadow_id, None)
                return self._is_review(run.shadow_id)
            case StartRun(Run(id=run_id, view=Record(changes=changes))) if changes:
                prompt.shown[run_id] = changes
            case notices.RunEnded():
                self._record_end(effect)
                return self._is_review(effect.run.shadow_id)
            case notices.ReportMoved() if effect.reason is not Reason.DUPLICATE:
                prompt.reports[effect.report.id] = effect
                return True
        return False

    def _record_result(self, finished: events.RunFinished) -> None:
        settled = finished.result.settlements
        self._prompt.fixed.update(it.id for it in settled if it.state is FindingState.FIXED)
        if finished.result.findings:
            self._prompt.with_findings.add(finished.run_id)

    def _record_end(self, ended: notices.RunEnded) -> None:
        prompt, run = self._prompt, ended.run
        shown = prompt.shown.pop(run.id, ())
        prompt.ended[run.shadow_id] = ended
        if not run.needs_model:
            return
        prompt.usage += ended.progress.usage
        if _gave_verdict(ended):
            prompt.files.update(changed_paths(shown))
            prompt.reviewed_seq = max(prompt.reviewed_seq, run.captured_through_seq)

    def _is_review(self, shadow_id: str) -> bool:
        shadow = self._view.shadows.get(shadow_id)
        return shadow is None or not shadow.part.is_instant

    def _work_out(self) -> ReviewLine | None:
        """Returns None to keep the current line while a check or a snapshot is finishing."""
        view, prompt = self._view, self._prompt
        if not view.config.enabled:
            return review_line.not_due("shadowd is switched off", 0)
        if reviewers := [shadow for shadow in view.running_shadows if not shadow.part.is_instant]:
            return review_line.reviewing(reviewers)
        if view.paused:
            return review_line.not_due("paused", len(self.open_findings))
        has_run = any(self._is_review(shadow_id) for shadow_id in prompt.ended)
        is_over = not view.agent_is_working and (prompt.has_answer or view.agent_was_aborted)
        if not (is_over or has_run or prompt.reports):
            return review_line.watching(len(self.open_findings))
        if is_over and not view.is_quiet:
            return None
        return review_line.verdict(self._summary(is_over=is_over))

    def _summary(self, *, is_over: bool) -> ReviewSummary:
        view, prompt = self._view, self._prompt
        runs = [(view.shadows[k], end) for k, end in prompt.ended.items() if k in view.shadows]
        done = [(s, end) for s, end in runs if _gave_verdict(end)]
        changes = view.changes_since_prompt
        seen = [change for change in changes if change.seq <= prompt.reviewed_seq]
        by_model = any(shadow.needs_model for shadow, _ in done)
        files = {*prompt.files, *changed_paths(seen)}.difference(*(end.unread for _, end in runs))
        gaps = list(self._gaps(runs))
        if is_over and view.has_missed_changes:
            gaps.append("a snapshot failed, so changes may have been missed")
        if by_model and is_over and not gaps and len(seen) < len(changes):
            gaps.append("the latest changes came after it")
        moves = [(it.report, it.state is not ReportState.INBOX) for it in prompt.reports.values()]
        sent = {it.id for report, went in moves if went for it in report.findings if it.is_sent}
        return ReviewSummary(
            by_model=by_model,
            files=sorted(filter(None, files)) if by_model else (),
            commands={s.name: self._command_ending(end) for s, end in done if s.command},
            checks=sum(shadow.part.is_instant for shadow, _ in done),
            advice={report.short_id: went for report, went in moves if not report.findings},
            sent_findings=len(sent),
            fixed_findings=len(prompt.fixed - {finding.id for finding in self.open_findings}),
            open_findings=len(self.open_findings),
            has_reports=any(report.run_id for report, _ in moves),
            has_found=any(end.outcome is Outcome.REPORT for _, end in done),
            gaps=gaps,
            idle_cause=self._idle_cause(runs, has_changes=bool(changes)) if is_over else None,
            usage=prompt.usage,
        )

    def _command_ending(self, ended: notices.RunEnded) -> CommandEnding:
        if ended.outcome is Outcome.SILENT:
            return CommandEnding.PASSED
        if ended.run.id in self._prompt.with_findings:
            return CommandEnding.FAILED
        # Minor findings are ignored, since a command uses them for failures that nobody is blamed
        # for.
        is_open = any(
            it.shadow_id == ended.run.shadow_id and not it.is_minor for it in self.open_findings
        )
        return CommandEnding.STILL_FAILING if is_open else CommandEnding.OLD_FAILURES

    def _gaps(self, runs: Sequence[tuple[Shadow, notices.RunEnded]]) -> Iterator[str]:
        """Say why each review that was due did not happen, so the work is not called clean."""
        for shadow, ended in runs:
            # A check that was cancelled catches up at the next turn.
            is_cancelled = (
                ended.outcome is Outcome.ABORTED and ended.reason is not Reason.SHADOW_TIMEOUT
            )
            is_unfinished = ended.outcome in _UNFINISHED or ended.reason is Reason.NO_VERDICT
            if is_unfinished and not (shadow.part.is_instant and is_cancelled):
                yield review_line.why_unfinished(ended)
            elif ended.unread:
                yield review_line.not_read(ended.unread)
        for shadow_id, decision in self._prompt.decisions.items():
            if decision in _REFUSED:
                yield review_line.why_not_started(decision)
            elif self._was_refused_between_turns(shadow_id, decision):
                yield review_line.why_not_started(self._view.spent_budget or Decision.RUN_BUDGET)

    def _was_refused_between_turns(self, shadow_id: str, decision: Decision) -> bool:
        """Whether a budget refused the Shadow between turns, which no decision announces."""
        view, shadow = self._view, self._view.shadows.get(shadow_id)
        if not (view.budget_stops_runs or view.models_are_blocked):
            return False
        if (
            shadow is None
            or not shadow.needs_model
            or any(run.shadow_id == shadow_id for run in view.queued)
        ):
            return False
        if decision in _WAITED:
            return not shadow.waits_for_change or view.has_unreviewed_changes(shadow)
        on_changes = decision is Decision.NOT_TRIGGERED and Trigger.MUTATION in shadow.triggers
        return on_changes and view.has_unreviewed_changes(shadow)

    def _idle_cause(
        self, runs: Sequence[tuple[Shadow, notices.RunEnded]], *, has_changes: bool
    ) -> str:
        view = self._view
        if view.agent_was_aborted:
            return "you interrupted the agent"
        wanted = [s for s in view.shadows.values() if s.enabled and not s.part.is_instant]
        if not wanted:
            return "no model Shadow is on"
        unmuted = [shadow for shadow in wanted if shadow.id not in view.muted]
        if not unmuted:
            return "muted"
        if any(s.needs_model and end.outcome is Outcome.NOT_RELEVANT for s, end in runs):
            return "nothing relevant"
        watching = [shadow for shadow in unmuted if shadow.waits_for_change]
        if due := next(filter(view.has_unreviewed_changes, watching), None):
            decision = self._prompt.decisions.get(due.id)
            return review_line.why_not_started(decision) if decision else _PUT_OFF
        if watching:
            return "no watched file changed" if has_changes else "nothing changed"
        return review_line.why_not_started(self._prompt.decisions.get(unmuted[0].id))


def _gave_verdict(ended: notices.RunEnded) -> bool:
    has_finished = ended.outcome in (Outcome.SILENT, Outcome.REPORT)
    return has_finished and ended.reason is not Reason.NO_VERDICT
