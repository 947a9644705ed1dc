"""The Shadows that wait for a free slot, their previous run or a snapshot. Each is queued once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.runs import Runs
from shadowd.domain.codes import Decision, Outcome, Policy, Reason, Trigger
from shadowd.domain.runs import RunResult
from shadowd.domain.shadow import Shadow

_URGENCY = {trigger: rank for rank, trigger in enumerate(Trigger)}


def is_queued(shadow: Shadow) -> bool:
    """Whether the Shadow goes through the queue. Most checks skip it, and start at once."""
    return not shadow.part.is_instant or shadow.waits_for_change


@dataclass(slots=True)
class QueueEntry:
    shadow: Shadow
    triggers: list[Trigger]
    """The triggers that fired, most urgent first."""
    run_id: str | None = None
    """Set for a manual run, whose caller is told the id at once."""
    note: str | None = None
    epoch: int | None = None
    """The epoch of the latest trigger. A manual run may start in a later epoch."""
    snapshot: int = 0
    """The number of the snapshot that will show whether a watched file has changed."""
    earlier_seq: int | None = None
    """For a `carry` run that has waited past a prompt, the last entry before that prompt."""

    def merge(self, triggers: Iterable[Trigger]) -> None:
        self.triggers = sorted({*self.triggers, *triggers}, key=_URGENCY.__getitem__)

    @property
    def is_review(self) -> bool:
        """Whether this is an automatic review of the latest answer, whose report may reach the
        agent."""
        automatic = self.run_id is None and self.shadow.delivery is not Policy.NOTIFY
        return automatic and Trigger.COMPLETION in self.triggers and self.earlier_seq is None

    @property
    def order(self) -> tuple[int, int, str]:
        return _URGENCY[self.triggers[0]], -self.shadow.priority, self.shadow.id


class Queue:
    def __init__(self, context: SessionContext, runs: Runs, budget: Budget) -> None:
        self._context = context
        self._runs = runs
        self._budget = budget
        self.waiting: dict[str, QueueEntry] = {}

    def add(self, shadow: Shadow, triggers: Iterable[Trigger]) -> QueueEntry:
        queued = self.waiting.setdefault(shadow.id, QueueEntry(shadow, []))
        queued.merge(triggers)
        queued.epoch, queued.earlier_seq = self._context.agent.epoch, None
        queued.snapshot = self._context.change_log.asked
        return queued

    def advance(self) -> dict[str, Decision]:
        """Start what can start, and cut the queue to its limit. Returns why each Shadow left it."""
        left: dict[str, Decision] = {}
        kept = 0
        for queued in sorted(self.waiting.values(), key=lambda waiting: waiting.order):
            shadow, triggers = queued.shadow, queued.triggers
            manual = queued.run_id is not None
            if not manual and shadow.waits_for_change and not self._runs.is_due(shadow):
                if self._context.change_log.has_snapshot(queued.snapshot):
                    left[shadow.id] = Decision.UNCHANGED
            elif not manual and shadow.needs_model and (refusal := self._budget.refusal(triggers)):
                left[shadow.id] = refusal
            elif self.claim_slot(shadow):
                self._runs.start(
                    shadow,
                    triggers,
                    run_id=queued.run_id,
                    note=queued.note,
                    epoch=queued.epoch,
                    earlier_seq=queued.earlier_seq,
                )
                left[shadow.id] = Decision.STARTED
            elif manual or kept < self._context.config.max_queued:
                kept += 1
            else:
                left[shadow.id] = Decision.QUEUE_FULL
        for shadow_id in left:
            del self.waiting[shadow_id]
        return left

    def claim_slot(self, shadow: Shadow) -> bool:
        """Whether the Shadow may start now.

        To make room, runs from earlier prompts are cancelled, unless they have `delivery: carry`.
        """
        context, own = self._context, self._runs.of(shadow)
        running = self._runs.in_slots if shadow.needs_model else own
        free = context.config.max_parallel_shadows - len(running)
        old = (active for active in running if active.run.epoch != context.agent.epoch)
        outlived = [active for active in old if not (active.manual or active.is_earlier)]
        others = [active for active in outlived if active not in own]
        lacking = max(0, 1 - free - len(own))
        if lacking > len(others) or any(active not in outlived for active in own):
            return False
        for active in (*own, *others[:lacking]):
            self._runs.end(active, RunResult(Outcome.ABORTED, reason=Reason.SUPERSEDED))
        return True

    def withdraw(self, reason: Reason, which: Callable[[QueueEntry, Trigger], bool]) -> None:
        """Remove the matching triggers. A Shadow leaves the queue when it has none left."""
        for queued in list(self.waiting.values()):
            queued.triggers = [t for t in queued.triggers if not which(queued, t)]
            if queued.run_id and Trigger.MANUAL not in queued.triggers:
                shadow, note = queued.shadow, queued.note
                self._runs.end_unstarted(queued.run_id, shadow, note, reason)
                queued.run_id = queued.note = None
            if not queued.triggers:
                del self.waiting[queued.shadow.id]

    def refresh(self) -> None:
        """Apply changed definitions, and remove the queued runs that they no longer ask for."""
        shadows, enabled = self._context.shadows, self._context.config.enabled

        def is_unwanted(queued: QueueEntry, trigger: Trigger) -> bool:
            shadow = shadows.get(queued.shadow.id)
            if not enabled or shadow is None or not is_queued(shadow):
                return True
            if shadow.needs_model and self._budget.blocked:
                return True
            subscribed = shadow.enabled and trigger in shadow.triggers
            return trigger is not Trigger.MANUAL and not subscribed

        self.withdraw(Reason.CANCELLED, is_unwanted)
        for shadow_id, queued in self.waiting.items():
            queued.shadow = shadows[shadow_id]
