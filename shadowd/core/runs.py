"""The runs in progress. Every run starts and ends here, so each ends exactly once.

The host is told at once that a run has started. If the run reads changes, its real work is launched
later, when the snapshots that it needs have been taken.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from shadowd.core import authorship
from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.coverage import Coverage, Cursor, furthest
from shadowd.core.effects import StartRun
from shadowd.domain.codes import Outcome, Policy, Reason, Stage, Trigger
from shadowd.domain.entries import Facts, Record
from shadowd.domain.notices import RunEnded, RunStarted
from shadowd.domain.runs import Progress, Run, RunLabel, RunResult
from shadowd.domain.shadow import Shadow, Sight

MAX_RECENT = 50
_NO_PROGRESS = Progress()
_CHECKING = Progress(stage=Stage.RUN)


@dataclass(slots=True, eq=False)
class ActiveRun:
    run: Run
    label: RunLabel
    started_at: float
    deadline: float
    answer: int | None
    """The entry number of the answer under review. The run is cancelled if the agent goes on."""
    progress: Progress
    snapshot: int
    """The number of the snapshot that must be taken before the run is launched."""
    settled_seq: int
    """The last entry of a finished turn. A check's next run sees the later entries again."""
    through: Cursor | None = None
    """How far into the session the run looks. It is None until the run is launched."""
    is_earlier: bool = False
    """Whether this is a `carry` run that is still going after the agent moved on to new work."""

    @property
    def manual(self) -> bool:
        return Trigger.MANUAL in self.run.triggers


class Runs:
    def __init__(self, context: SessionContext, budget: Budget, coverage: Coverage) -> None:
        self._context = context
        self._budget = budget
        self._coverage = coverage
        self.active: dict[str, ActiveRun] = {}
        self.recent: dict[str, tuple[RunEnded, str | None]] = {}
        """The newest finished runs, each with its note for a retry."""
        self._last_silent_check: dict[str, str] = {}

    @property
    def in_slots(self) -> list[ActiveRun]:
        return [active for active in self.active.values() if active.label.needs_model]

    def of(self, shadow: Shadow) -> list[ActiveRun]:
        return [active for active in self.active.values() if active.label.shadow_id == shadow.id]

    def start(
        self,
        shadow: Shadow,
        triggers: Collection[Trigger],
        *,
        facts: Facts | None = None,
        run_id: str | None = None,
        note: str | None = None,
        epoch: int | None = None,
        earlier_seq: int | None = None,
    ) -> str:
        """Start a run on the trajectory as it is now. Pass `facts` to share them between checks.

        With `earlier_seq`, the run is about the changes up to that entry of an earlier prompt.
        """
        context, manual = self._context, Trigger.MANUAL in triggers
        view: Record | Facts
        if shadow.needs_model:
            since = self._since(shadow, manual=manual).seq
            view = context.trajectory.record(
                shadow.model_part.capture, shadow.model_part.context, since
            )
        else:
            view = facts or context.trajectory.facts(0)
        seq, through = earlier_seq or context.trajectory.seq, None
        snapshot = context.change_log.asked if shadow.reads_changes else 0
        settled_seq = context.agent.turn.since_seq if shadow.part.is_instant else seq
        if not (
            shadow.waits_for_change or shadow.model_part.sees
        ) and context.change_log.has_snapshot(snapshot):
            through = self._coverage.through(seq, settled_seq)
            view = self._with_changes(view, shadow, through, manual=manual)
        named = self._named_model(shadow, manual=manual)
        run = Run(
            id=run_id or context.new_id("run"),
            shadow=shadow,
            epoch=context.agent.epoch if epoch is None else epoch,
            triggers=tuple(triggers),
            captured_through_seq=seq,
            setting=context.setting,
            view=view,
            note=note,
            model=named or context.setting.model if shadow.needs_model else None,
            inherits_model=named is None,
            timeout_seconds=shadow.timeout_seconds or context.config.default_shadow_timeout_seconds,
        )
        label = self._label(run.id, shadow, run.epoch, run.triggers, run.model)
        reviews_answer = Trigger.COMPLETION in triggers and shadow.delivery is not Policy.NOTIFY
        self.active[run.id] = ActiveRun(
            run,
            label,
            context.now,
            context.now + run.timeout_seconds,
            context.agent.answer if reviews_answer and not (manual or earlier_seq) else None,
            _NO_PROGRESS if shadow.needs_model else _CHECKING,
            snapshot,
            settled_seq,
            through,
            is_earlier=earlier_seq is not None,
        )
        if earlier_seq is None:
            self._budget.count_start(shadow, triggers)
        if through:
            context.emit(StartRun(run))
        context.emit(RunStarted(label))
        return run.id

    def launch_waiting(self) -> bool:
        """Launch the runs whose snapshots have come. Returns whether any of them ended instead."""
        ended = False
        for active in [active for active in self.active.values() if active.through is None]:
            if not self._may_launch(active):
                continue
            shadow = active.run.shadow
            if shadow.waits_for_change and not active.manual and not self._coverage.is_due(shadow):
                # The latest snapshot shows that the change was undone, so there is nothing to run
                # on.
                self.end(active, RunResult(Outcome.NOT_RELEVANT))
                ended = True
            else:
                self._launch(active)
        return ended

    def leave_behind(self) -> None:
        """Mark the `carry` runs as being about earlier work, because the agent has moved on."""
        for active in self.active.values():
            if active.run.shadow.outlives_prompt:
                active.is_earlier, active.answer = True, None

    def cancel_outdated_commands(self) -> None:
        """Cancel each command that tests earlier work, if a file it watches has changed since."""
        self.cancel(
            Reason.SUPERSEDED,
            lambda active: (
                active.is_earlier
                and active.run.shadow.part.tests_files
                and active.through is not None
                and self._coverage.is_due(active.run.shadow, active.through)
            ),
        )

    def is_due(self, shadow: Shadow) -> bool:
        """Whether a watched file has a change that no completed run or earlier run covers."""
        earlier = (active.through for active in self.of(shadow) if active.is_earlier)
        return self._coverage.is_due(shadow, next(earlier, None))

    def progress(self, run_id: str, progress: Progress) -> None:
        if active := self.active.get(run_id):
            added = progress.usage.counted_tokens - active.progress.usage.counted_tokens
            self._budget.charge(added, active.run.epoch)
            active.progress = progress

    def end(self, active: ActiveRun, result: RunResult) -> None:
        context, shadow, outcome = self._context, active.run.shadow, result.outcome
        del self.active[active.run.id]
        if active.label.needs_model:
            self._budget.usage += active.progress.usage
        duration_ms = (context.now - active.started_at) * 1000
        ended = RunEnded(
            active.label, outcome, result.reason, result.error, duration_ms, active.progress
        )
        if result.unread:
            ended = replace(ended, unread=result.unread.paths)
        self._announce(ended, active.run.note)
        if active.through is None:
            return
        # Move on after a check crashes, or it would crash on the same entry at every turn.
        broke = shadow.part.is_instant and result.error is not None
        if broke or outcome not in (Outcome.ABORTED, Outcome.FAILED):
            self._coverage.complete(shadow, active.through, outcome)
            if shadow.needs_model:
                self._coverage.keep_unread(active.run, result.unread)
        may_wake = shadow.needs_model and result.findings and not context.agent.working
        if shadow.part.tests_files or may_wake:
            authorship.after_others(context, agent_goes_on=result.reason is Reason.SUPERSEDED)

    def cancel(self, reason: Reason, which: Callable[[ActiveRun], bool]) -> None:
        for active in [active for active in self.active.values() if which(active)]:
            if reason is Reason.SUPERSEDED and active.answer is not None:
                self._budget.refund_round(active.run.shadow.id)
            self.end(active, RunResult(Outcome.ABORTED, reason=reason))

    def end_unstarted(self, run_id: str, shadow: Shadow, note: str | None, reason: Reason) -> None:
        """End a manual run that is still queued. Its caller has the id, and waits for it to end."""
        label = self._label(run_id, shadow, self._context.agent.epoch, (Trigger.MANUAL,), None)
        self._announce(RunEnded(label, Outcome.ABORTED, reason, None, 0, _NO_PROGRESS), note)

    def _may_launch(self, active: ActiveRun) -> bool:
        if not self._context.change_log.has_snapshot(active.snapshot):
            return False
        return Sight.HINTS not in active.run.shadow.model_part.sees or not any(
            other.run.shadow.part.is_instant and other.started_at <= active.started_at
            for other in self.active.values()
            if other is not active
        )

    def _launch(self, active: ActiveRun) -> None:
        run = active.run
        through = self._coverage.through(run.captured_through_seq, active.settled_seq)
        view = self._with_changes(run.view, run.shadow, through, manual=active.manual)
        active.through, active.run = through, replace(run, view=view)
        self._context.emit(StartRun(active.run))

    def _with_changes(
        self, view: Record | Facts, shadow: Shadow, through: Cursor, *, manual: bool
    ) -> Record | Facts:
        since = self._since(shadow, manual=manual)
        return self._coverage.with_changes(view, shadow, since, through)

    def _since(self, shadow: Shadow, *, manual: bool) -> Cursor:
        cursor = self._coverage.of(shadow)
        if manual:
            # A manual run covers the whole current prompt, even the part that was reviewed already.
            return min(cursor, self._coverage.at_prompt)
        for active in self.active.values():
            if active.through and active.label.shadow_id == shadow.id:
                cursor = furthest(cursor, active.through)
        return cursor

    def _named_model(self, shadow: Shadow, *, manual: bool) -> str | None:
        frugal = None if manual else self._budget.frugal_model
        return frugal or self._context.config.model_for(shadow)

    def _label(
        self,
        run_id: str,
        shadow: Shadow,
        epoch: int,
        triggers: tuple[Trigger, ...],
        model: str | None,
    ) -> RunLabel:
        seq = self._context.trajectory.seq
        return RunLabel(run_id, shadow.id, shadow.name, epoch, triggers, seq, model, shadow.kind)

    def _announce(self, ended: RunEnded, note: str | None) -> None:
        self._context.emit(ended)
        run = ended.run
        if not run.needs_model and ended.outcome is Outcome.SILENT:
            # Keep only a check's latest silent run. Checks run so often that they would otherwise
            # push all other runs off the list.
            self.recent.pop(self._last_silent_check.get(run.shadow_id, ""), None)
            self._last_silent_check[run.shadow_id] = run.id
        self.recent[run.id] = (ended, note)
        if len(self.recent) > MAX_RECENT:
            del self.recent[next(iter(self.recent))]
