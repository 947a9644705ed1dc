"""Who runs, and when: at the end of a turn, or on request."""

from collections.abc import Callable, Container
from dataclasses import replace
from random import Random

from shadowd.core.agent import Turn
from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.queue import Queue
from shadowd.core.runs import ActiveRun, Runs
from shadowd.core.triggers import Heartbeat, matches_model, turn_triggers
from shadowd.domain.codes import Decision, Reason, Trigger
from shadowd.domain.entries import Facts
from shadowd.domain.errors import ConflictError, LimitError, NotFoundError, UnavailableError
from shadowd.domain.notices import Ruling, Scheduled
from shadowd.domain.shadow import Shadow


class Scheduler:
    def __init__(self, context: SessionContext, budget: Budget, seed: int) -> None:
        self._context = context
        self._budget = budget
        self.runs = Runs(context, budget)
        self.queue = Queue(context, self.runs, budget)
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._dice = Random(seed)
        # How often this one is drawn depends on timing, which must not shift the rolls.
        self._lottery = Random(seed + 1)

    @property
    def quiet(self) -> bool:
        return not self.runs.active and not self.queue.waiting

    def end_turn(self, turn: Turn, cooling: Container[str]) -> None:
        context = self._context
        heartbeat = Heartbeat.throw(turn, context.config, self._dice)
        common = turn_triggers(turn)
        facts: Facts | None = None
        rulings: dict[str, Ruling] = {}
        hopeful: list[Shadow] = []
        for shadow in context.shadows.values():
            triggers, miss, roll = self._fire(shadow, turn, common, heartbeat)
            if not triggers:
                rulings[shadow.id] = Ruling(shadow.id, miss, roll=roll)
                continue
            if not shadow.needs_model:
                facts = facts or context.trajectory.facts(turn.since_seq)
                self.runs.start(shadow, triggers, facts=facts)
                decision = Decision.STARTED
            elif shadow.id in cooling:
                decision = Decision.COOLING_DOWN
            elif triggers == [Trigger.HEARTBEAT]:
                hopeful.append(shadow)
                decision = Decision.NO_SLOT
            else:
                decision = Decision.MERGED if shadow.id in self.queue.waiting else Decision.QUEUED
                self.queue.add(shadow, triggers)
            rulings[shadow.id] = Ruling(shadow.id, decision, triggers[0], roll)

        if hopeful or self.queue.waiting:
            for shadow_id, decision in self._fill_slots(hopeful).items():
                rulings[shadow_id] = replace(rulings[shadow_id], decision=decision)
        seq = context.trajectory.seq
        context.emit(Scheduled(seq, heartbeat.roll, heartbeat.fired, tuple(rulings.values())))

    def run_now(self, shadow_id: str, note: str | None) -> str:
        context = self._context
        shadow = context.shadows.get(shadow_id)
        if shadow is None:
            known = ", ".join(context.shadows) or "none"
            raise NotFoundError(f"There is no Shadow {shadow_id!r}. The loaded ones are: {known}.")
        if not context.config.enabled:
            raise UnavailableError("shadowd is switched off here. Run `shadowd enable`.")
        if not shadow.needs_model:
            facts = context.trajectory.facts(context.agent.opened_at)
            return self.runs.start(shadow, [Trigger.MANUAL], facts=facts, note=note)
        if self._budget.spent is Decision.DAILY_BUDGET:
            raise LimitError("Today's daily_budget_usd is spent. Raise it, or wait for tomorrow.")
        activation = self.queue.add(shadow, [Trigger.MANUAL])
        activation.run_id = activation.run_id or context.new_id("run")
        activation.note = note or activation.note
        return activation.run_id

    def retry(self, run_id: str) -> str:
        if run_id in self.runs.active or self._is_queued(run_id):
            raise ConflictError(f"Run {run_id} has not finished. Wait for it, or cancel it first.")
        if run_id not in self.runs.recent:
            raise _unknown(run_id)
        ended, note = self.runs.recent[run_id]
        return self.run_now(ended.run.shadow_id, note)

    def cancel_one(self, run_id: str) -> None:
        if run_id in self.runs.recent:
            raise ConflictError(f"Run {run_id} has already finished.")
        if run_id not in self.runs.active and not self._is_queued(run_id):
            raise _unknown(run_id)
        self.runs.cancel(Reason.CANCELLED, lambda active: active.run.id == run_id)
        self.queue.withdraw(Reason.CANCELLED, lambda waiting, _: waiting.run_id == run_id)

    def cancel_all(self, reason: Reason) -> None:
        self.runs.cancel(reason, lambda _: True)
        self.queue.withdraw(reason, lambda _, __: True)

    def cancel_automatic(self, reason: Reason, spare: Callable[[ActiveRun], bool]) -> None:
        self.runs.cancel(reason, lambda active: not active.manual and not spare(active))
        self.queue.withdraw(reason, lambda _, trigger: trigger is not Trigger.MANUAL)

    def cancel_reviews(self, *, checks_too: bool) -> None:
        """Those of the standing answer."""
        self.runs.cancel(
            Reason.SUPERSEDED,
            lambda active: active.answer is not None and (checks_too or not active.label.is_check),
        )
        self.queue.withdraw(
            Reason.SUPERSEDED,
            lambda waiting, trigger: (
                trigger is Trigger.COMPLETION and (checks_too or waiting.is_review)
            ),
        )

    def reviewers(self) -> list[Shadow]:
        """The Shadows that may yet speak to the agent about the standing answer."""
        running = [a.run.shadow for a in self.runs.active.values() if a.answer is not None]
        return running + [a.shadow for a in self.queue.waiting.values() if a.is_review]

    def gates_answer(self) -> bool:
        """Whether a Shadow with `completion_gate` is on the standing answer."""
        epoch = self._context.agent.epoch
        pending = [
            *(
                (a.run.shadow, a.run.triggers)
                for a in self.runs.active.values()
                if a.run.epoch == epoch
            ),
            *((a.shadow, a.triggers) for a in self.queue.waiting.values()),
        ]
        return any(s.completion_gate and Trigger.COMPLETION in why for s, why in pending)

    def _fire(
        self, shadow: Shadow, turn: Turn, common: list[Trigger], heartbeat: Heartbeat
    ) -> tuple[list[Trigger], Decision, float | None]:
        """The Shadow's triggers that fire, why none does if so, and its roll."""
        context = self._context
        if not (shadow.enabled and context.config.enabled):
            return [], Decision.DISABLED, None
        if not matches_model(shadow, context.setting.model):
            return [], Decision.MODEL_MISMATCH, None
        if context.agent.woken and shadow.ignores_report_turns:
            return [], Decision.REPORT_TURN, None
        triggers = [trigger for trigger in common if trigger in shadow.triggers]
        miss, roll = Decision.NOT_TRIGGERED, None
        if Trigger.COMPLETION in triggers and not self._budget.has_round(shadow):
            triggers.remove(Trigger.COMPLETION)
            miss = Decision.ROUNDS_SPENT
        if Trigger.INTERVAL in shadow.triggers and turn.number % shadow.every_steps == 0:
            triggers.append(Trigger.INTERVAL)
        if Trigger.HEARTBEAT in shadow.triggers:
            missed, roll = heartbeat.throw_for(shadow, turn, self._dice)
            if missed:
                miss = missed
            else:
                triggers.append(Trigger.HEARTBEAT)
        return triggers, miss, roll

    def _fill_slots(self, hopeful: list[Shadow]) -> dict[str, Decision]:
        """The queue goes first, and the heartbeats draw lots for what is left."""
        decided = self.queue.advance()
        self._lottery.shuffle(hopeful)
        return decided | {shadow.id: self._start_heartbeat(shadow) for shadow in hopeful}

    def _start_heartbeat(self, shadow: Shadow) -> Decision:
        if any(active.run.shadow.id == shadow.id for active in self.runs.in_slots):
            return Decision.ALREADY_RUNNING
        if refusal := self._budget.refusal([Trigger.HEARTBEAT]):
            return refusal
        if not self.queue.claim_slot(shadow):
            return Decision.NO_SLOT
        self.runs.start(shadow, [Trigger.HEARTBEAT])
        return Decision.STARTED

    def _is_queued(self, run_id: str) -> bool:
        return any(waiting.run_id == run_id for waiting in self.queue.waiting.values())


def _unknown(run_id: str) -> NotFoundError:
    return NotFoundError(f"This session has no recent run {run_id!r}. `status` lists its runs.")
