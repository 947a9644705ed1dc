"""Decides which Shadows run: at the end of a turn, on a hint or a late change, or on request."""

from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from random import Random

from shadowd.core.agent import Turn
from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.coverage import Coverage
from shadowd.core.queue import Queue, is_queued
from shadowd.core.runs import Runs
from shadowd.core.triggers import Heartbeat, matches_model, reviews_changes, turn_triggers
from shadowd.domain.codes import Decision, Policy, Reason, Trigger
from shadowd.domain.entries import Facts
from shadowd.domain.errors import ConflictError, LimitError, NotFoundError, UnavailableError
from shadowd.domain.notices import Ruling, Scheduled
from shadowd.domain.shadow import Shadow


class Scheduler:
    def __init__(self, context: SessionContext, budget: Budget, seed: int) -> None:
        self._context = context
        self._budget = budget
        self.coverage = Coverage(context)
        self.runs = Runs(context, budget, self.coverage)
        self.queue = Queue(context, self.runs, budget)
        self._deferred: dict[str, set[Trigger]] = {}
        """For each check, the triggers of interrupted turns. They fire when the next turn ends."""
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._dice = Random(seed)
        # The draw for free slots has its own random generator. The number of draws depends on
        # timing, so a shared generator would make the heartbeat's rolls unrepeatable.
        self._lottery = Random(seed + 1)

    @property
    def quiet(self) -> bool:
        return (
            not self.runs.active and not self.queue.waiting and self._context.change_log.is_current
        )

    def end_turn(self, turn: Turn, cooling: Container[str]) -> None:
        context = self._context
        heartbeat = Heartbeat.for_turn(turn, context.config, self._dice)
        common = turn_triggers(turn)
        facts: Facts | None = None
        rulings: dict[str, Ruling] = {}
        heartbeats: list[Shadow] = []
        for shadow in context.shadows.values():
            triggers, miss, roll = self._fire(shadow, turn, common, heartbeat)
            if not triggers:
                rulings[shadow.id] = Ruling(shadow.id, miss, roll=roll)
                continue
            if not is_queued(shadow):
                facts = facts or context.trajectory.facts(0)
                self.runs.start(shadow, triggers, facts=facts)
                decision = Decision.STARTED
            elif shadow.id in cooling:
                decision = Decision.COOLING_DOWN
            elif triggers == [Trigger.HEARTBEAT] and not shadow.waits_for_change:
                heartbeats.append(shadow)
                decision = Decision.NO_SLOT
            else:
                decision = Decision.MERGED if shadow.id in self.queue.waiting else Decision.QUEUED
                self.queue.add(shadow, triggers)
            rulings[shadow.id] = Ruling(shadow.id, decision, triggers[0], roll)

        if heartbeats or self.queue.waiting:
            for shadow_id, decision in self._fill_slots(heartbeats).items():
                rulings[shadow_id] = replace(rulings[shadow_id], decision=decision)
        seq = context.trajectory.seq
        context.emit(Scheduled(seq, heartbeat.roll, heartbeat.fired, tuple(rulings.values())))

    def fire(self, trigger: Trigger, seq: int, cooling: Container[str]) -> None:
        """Fire a trigger between turns: for a hint, or for a snapshot's change at `seq`."""
        for shadow in self._context.shadows.values():
            if trigger not in shadow.triggers or self._ruled_out(shadow) or shadow.id in cooling:
                continue
            # Hints never trigger a check, because the check's own hints would trigger it again.
            if trigger is Trigger.HINT and shadow.part.is_instant:
                continue
            # A run of this Shadow that is not launched yet will see the change anyway.
            waiting = (a.label for a in self.runs.of(shadow) if a.through is None)
            if any(label.captured_through_seq >= seq for label in waiting):
                continue
            if is_queued(shadow):
                self.queue.add(shadow, [trigger])
            else:
                self.runs.start(shadow, [trigger])

    def change_reviewers(self) -> list[Shadow]:
        """The Shadows that review the agent's changes automatically, by the time it answers."""
        shadows = self._context.shadows.values()
        return [it for it in shadows if reviews_changes(it) and not self._ruled_out(it)]

    def review_now(self, shadow_ids: Container[str]) -> None:
        for shadow in self.change_reviewers():
            if shadow.id not in shadow_ids or self._context.paused:
                continue
            if is_queued(shadow):
                self.queue.add(shadow, [Trigger.BEFORE_TOOL])
            else:
                self.runs.start(shadow, [Trigger.BEFORE_TOOL])

    def defer_triggers(
        self, triggers: Iterable[Trigger], shadows: Iterable[Shadow] | None = None
    ) -> None:
        """Save triggers that checks are about to miss, to fire them when the next turn ends."""
        missed = {Trigger.FAILURE, Trigger.MUTATION, Trigger.TOOL_TURN}.intersection(triggers)
        for shadow in shadows or self._context.shadows.values():
            if shadow.part.is_instant and missed:
                self._deferred.setdefault(shadow.id, set()).update(missed)

    def skip(self) -> None:
        self.coverage.skip_to(self._context.trajectory.seq, self._context.shadows.values())
        self._deferred.clear()

    def mute(self, shadow_id: str) -> None:
        self._context.muted.add(self._shadow(shadow_id).id)
        self.runs.cancel(Reason.MUTED, lambda a: a.label.shadow_id == shadow_id and not a.manual)
        self.queue.withdraw(
            Reason.MUTED,
            lambda a, trigger: a.shadow.id == shadow_id and trigger is not Trigger.MANUAL,
        )

    def unmute(self, shadow_id: str) -> None:
        """Let a muted Shadow run again. A check skips what happened while it was muted."""
        context = self._context
        if shadow_id not in context.muted:
            self._shadow(shadow_id)
            return
        context.muted.remove(shadow_id)
        if (shadow := context.shadows.get(shadow_id)) and shadow.part.is_instant:
            self.coverage.skip_to(context.trajectory.seq, [shadow])

    def run_now(self, shadow_id: str, note: str | None) -> str:
        context, shadow = self._context, self._shadow(shadow_id)
        if not context.config.enabled:
            raise UnavailableError("shadowd is switched off here. Run `shadowd enable`.")
        if shadow.part.is_instant:
            return self.runs.start(shadow, [Trigger.MANUAL], note=note)
        if shadow.needs_model and self._budget.blocked:
            raise UnavailableError(self._budget.blocked)
        if shadow.needs_model and self._budget.spent is Decision.DAILY_BUDGET:
            raise LimitError("Today's daily_budget_usd is spent. Raise it, or wait for tomorrow.")
        queued = self.queue.add(shadow, [Trigger.MANUAL])
        queued.run_id = queued.run_id or context.new_id("run")
        queued.note = note or queued.note
        return queued.run_id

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

    def cancel_all(self, reason: Reason, spare: Callable[[Shadow], bool] = lambda _: False) -> None:
        self._defer_unfinished()
        self.runs.cancel(reason, lambda active: not spare(active.run.shadow))
        self.queue.withdraw(reason, lambda waiting, _: not spare(waiting.shadow))

    def cancel_automatic(self, reason: Reason) -> None:
        self._defer_unfinished()
        self.runs.cancel(reason, lambda active: not active.manual)
        self.queue.withdraw(reason, lambda _, trigger: trigger is not Trigger.MANUAL)

    def on_prompt(self) -> None:
        """Cancel the automatic runs, except `carry` runs and `notify` runs that have started."""
        reason = Reason.USER_MESSAGE_RECEIVED
        self._defer_unfinished()
        self.runs.leave_behind()
        self.runs.cancel(
            reason,
            lambda a: not (a.manual or a.is_earlier or a.run.shadow.delivery is Policy.NOTIFY),
        )
        self.queue.withdraw(
            reason, lambda w, trigger: not (trigger is Trigger.MANUAL or w.shadow.outlives_prompt)
        )
        for waiting in self.queue.waiting.values():
            if waiting.run_id is None:
                waiting.earlier_seq = waiting.earlier_seq or self._context.trajectory.seq

    def cancel_reviews(self, *, checks_too: bool) -> None:
        """Cancel the reviews of the agent's latest answer.

        Checks and commands cost no tokens, so they are cancelled only with `checks_too`.
        """
        self.runs.cancel(
            Reason.SUPERSEDED,
            lambda active: active.answer is not None and (checks_too or active.label.needs_model),
        )
        self.queue.withdraw(
            Reason.SUPERSEDED,
            lambda waiting, trigger: (
                trigger is Trigger.COMPLETION
                and waiting.earlier_seq is None
                and (checks_too or (waiting.is_review and waiting.shadow.needs_model))
            ),
        )

    def reviewers(self) -> list[Shadow]:
        """The Shadows that are reviewing the latest answer, or are queued to."""
        running = [a.run.shadow for a in self.runs.active.values() if a.answer is not None]
        return running + [a.shadow for a in self.queue.waiting.values() if a.is_review]

    def gates_answer(self) -> bool:
        """Whether a Shadow with `completion_gate` is running or queued for the latest answer."""
        epoch = self._context.agent.epoch
        pending = [
            *(
                (a.run.shadow, a.run.triggers)
                for a in self.runs.active.values()
                if a.run.epoch == epoch
            ),
            *((a.shadow, a.triggers) for a in self.queue.waiting.values() if a.epoch == epoch),
        ]
        return any(s.completion_gate and Trigger.COMPLETION in why for s, why in pending)

    def _shadow(self, shadow_id: str) -> Shadow:
        shadows = self._context.shadows
        if shadow_id not in shadows:
            known = ", ".join(shadows) or "none"
            raise NotFoundError(f"There is no Shadow {shadow_id!r}. The loaded ones are: {known}.")
        return shadows[shadow_id]

    def _fire(
        self, shadow: Shadow, turn: Turn, common: list[Trigger], heartbeat: Heartbeat
    ) -> tuple[list[Trigger], Decision, float | None]:
        """Returns the triggers that fire, the reason if none does, and the heartbeat roll."""
        deferred = self._deferred.pop(shadow.id, None)
        if refusal := self._ruled_out(shadow):
            return [], refusal, None
        if deferred:
            common = [trigger for trigger in Trigger if trigger in deferred or trigger in common]
        triggers = [trigger for trigger in common if trigger in shadow.triggers]
        miss, roll = Decision.NOT_TRIGGERED, None
        if Trigger.COMPLETION in triggers and not self._budget.has_round(shadow):
            triggers.remove(Trigger.COMPLETION)
            miss = Decision.ROUNDS_SPENT
        if Trigger.INTERVAL in shadow.triggers and turn.number % shadow.every_steps == 0:
            triggers.append(Trigger.INTERVAL)
        if Trigger.HEARTBEAT in shadow.triggers:
            missed, roll = heartbeat.roll_for(shadow, turn, self._dice)
            if missed:
                miss = missed
            else:
                triggers.append(Trigger.HEARTBEAT)
        return triggers, miss, roll

    def _ruled_out(self, shadow: Shadow) -> Decision | None:
        context = self._context
        if not (shadow.enabled and context.config.enabled):
            return Decision.DISABLED
        if shadow.id in context.muted:
            return Decision.MUTED
        if not matches_model(shadow, context.setting.model):
            return Decision.MODEL_MISMATCH
        if shadow.ignores_report_turns and context.agent.woken:
            return Decision.REPORT_TURN
        return None

    def _defer_unfinished(self) -> None:
        for active in self.runs.active.values():
            self.defer_triggers(active.run.triggers, [active.run.shadow])
        for waiting in self.queue.waiting.values():
            self.defer_triggers(waiting.triggers, [waiting.shadow])

    def _fill_slots(self, heartbeats: list[Shadow]) -> dict[str, Decision]:
        """Start queued Shadows first. Heartbeat Shadows get the remaining slots in random order."""
        decided = self.queue.advance()
        self._lottery.shuffle(heartbeats)
        return decided | {shadow.id: self._start_heartbeat(shadow) for shadow in heartbeats}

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
