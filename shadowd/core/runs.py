"""The runs in flight. Every run starts and ends here, so each ends exactly once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.effects import StartRun
from shadowd.domain.codes import Outcome, Policy, Reason, Stage, Trigger
from shadowd.domain.entries import Facts, Record
from shadowd.domain.notices import RunEnded, RunStarted
from shadowd.domain.runs import Progress, Run, RunLabel, RunResult
from shadowd.domain.shadow import Shadow

MAX_RECENT = 50
_NO_PROGRESS = Progress()
_CHECKING = Progress(stage=Stage.RUN)


@dataclass(slots=True)
class ActiveRun:
    run: Run
    label: RunLabel
    started_at: float
    deadline: float
    answer: int | None
    """The answer that it reviews, which a later message from the agent makes void."""
    progress: Progress

    @property
    def manual(self) -> bool:
        return Trigger.MANUAL in self.run.triggers


class Runs:
    def __init__(self, context: SessionContext, budget: Budget) -> None:
        self._context = context
        self._budget = budget
        self.active: dict[str, ActiveRun] = {}
        self.recent: dict[str, tuple[RunEnded, str | None]] = {}
        """The newest finished runs, each with its note for a retry."""
        self._last_silent_check: dict[str, str] = {}

    @property
    def in_slots(self) -> list[ActiveRun]:
        return [active for active in self.active.values() if not active.label.is_check]

    def start(
        self,
        shadow: Shadow,
        triggers: Collection[Trigger],
        *,
        facts: Facts | None = None,
        run_id: str | None = None,
        note: str | None = None,
        epoch: int | None = None,
    ) -> str:
        """A check is given `facts`; a model Shadow starts on the newest trajectory."""
        context = self._context
        manual = Trigger.MANUAL in triggers
        view: Record | Facts = facts or context.trajectory.record(shadow.capture, shadow.context)
        named = self._named_model(shadow, manual=manual)
        run = Run(
            id=run_id or context.new_id("run"),
            shadow=shadow,
            epoch=context.agent.epoch if epoch is None else epoch,
            triggers=tuple(triggers),
            captured_through_seq=context.trajectory.seq,
            setting=context.setting,
            view=view,
            note=note,
            model=None if facts else named or context.setting.model,
            inherits_model=named is None,
            timeout_seconds=shadow.timeout_seconds or context.config.default_shadow_timeout_seconds,
        )
        label = self._label(run.id, shadow, run.epoch, run.triggers, run.model)
        voidable = Trigger.COMPLETION in triggers and shadow.delivery is not Policy.NOTIFY
        answer = context.agent.answer if voidable and not manual else None
        self.active[run.id] = ActiveRun(
            run,
            label,
            context.now,
            context.now + run.timeout_seconds,
            answer,
            _CHECKING if facts else _NO_PROGRESS,
        )
        self._budget.count_start(shadow, triggers)
        context.emit(StartRun(run))
        context.emit(RunStarted(label))
        return run.id

    def progress(self, run_id: str, progress: Progress) -> None:
        if active := self.active.get(run_id):
            added = progress.usage.tokens - active.progress.usage.tokens
            self._budget.charge(added, active.run.epoch)
            active.progress = progress

    def end(self, active: ActiveRun, result: RunResult) -> None:
        del self.active[active.run.id]
        if not active.label.is_check:
            self._budget.usage += active.progress.usage
        duration_ms = (self._context.now - active.started_at) * 1000
        ended = RunEnded(
            active.label, result.outcome, result.reason, result.error, duration_ms, active.progress
        )
        self._announce(ended, active.run.note)

    def cancel(self, reason: Reason, which: Callable[[ActiveRun], bool]) -> None:
        for active in [active for active in self.active.values() if which(active)]:
            if reason is Reason.SUPERSEDED and active.answer is not None:
                self._budget.refund_round(active.run.shadow.id)
            self.end(active, RunResult(Outcome.ABORTED, reason=reason))

    def end_unstarted(self, run_id: str, shadow: Shadow, note: str | None, reason: Reason) -> None:
        """A queued manual run already has an id, and whoever holds it is waiting for its end."""
        label = self._label(run_id, shadow, self._context.agent.epoch, (Trigger.MANUAL,), None)
        self._announce(RunEnded(label, Outcome.ABORTED, reason, None, 0, _NO_PROGRESS), note)

    def _named_model(self, shadow: Shadow, *, manual: bool) -> str | None:
        frugal = None if manual else self._budget.frugal_model
        return frugal or shadow.run_with_model or self._context.config.default_shadow_model

    def _label(
        self,
        run_id: str,
        shadow: Shadow,
        epoch: int,
        triggers: tuple[Trigger, ...],
        model: str | None,
    ) -> RunLabel:
        seq, is_check = self._context.trajectory.seq, not shadow.needs_model
        return RunLabel(run_id, shadow.id, shadow.name, epoch, triggers, seq, model, is_check)

    def _announce(self, ended: RunEnded, note: str | None) -> None:
        self._context.emit(ended)
        run = ended.run
        if run.is_check and ended.outcome is Outcome.SILENT:
            # Checks run on every turn, and would crowd out the runs that someone may retry.
            self.recent.pop(self._last_silent_check.get(run.shadow_id, ""), None)
            self._last_silent_check[run.shadow_id] = run.id
        self.recent[run.id] = (ended, note)
        if len(self.recent) > MAX_RECENT:
            del self.recent[next(iter(self.recent))]
