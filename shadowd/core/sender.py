"""Decides when reports leave the outbox, and when a `drain` returns.

A push host gets reports as soon as they are ready. A pull host gets them in the reply to a `drain`.
In both cases a report is filtered at the moment it is sent, so the decision is never out of date.
"""

from math import inf

from shadowd.core.context import SessionContext
from shadowd.core.effects import Deliver, DrainDone
from shadowd.core.events import DrainRequested
from shadowd.core.outbox import Outbox, WaitingReport
from shadowd.core.scheduler import Scheduler
from shadowd.domain.codes import Trigger
from shadowd.domain.errors import LimitError
from shadowd.domain.reports import Batch

MAX_DRAINS = 1024
CHECK_WAIT_SECONDS = 2


class Sender:
    def __init__(self, context: SessionContext, scheduler: Scheduler, outbox: Outbox) -> None:
        self._context = context
        self._scheduler = scheduler
        self._outbox = outbox
        self._drains: dict[DrainRequested, float] = {}
        """The waiting `drain` requests and their deadlines, oldest first."""
        self._held_until = -inf
        """The time until which the host holds back its agent's answer, to wait for reviews."""
        self.held_calls: set[str] = set()

    @property
    def deadlines(self) -> list[float]:
        """The future times at which `settle` must be called again."""
        if not self._drains and not self._outbox.waiting:
            return []
        deadlines = [*self._drains.values(), self._checked_by()]
        if self._outbox.waiting:
            deadlines += [self._outbox.window_end or -inf, self._held_until]
            deadlines.append(self._outbox.snapshot_deadline or -inf)
            deadlines.append(self._outbox.findings_deadline or -inf)
        return [deadline for deadline in deadlines if deadline > self._context.now]

    def hold(self) -> float:
        """The seconds for which the host should keep its agent's answer open."""
        context = self._context
        seconds = context.config.completion_gate_seconds
        expected = bool(self._scheduler.reviewers() or self._outbox.waiting) or (
            not context.change_log.is_current
            and any(s.enabled and Trigger.MUTATION in s.triggers for s in context.shadows.values())
        )
        holds = self._scheduler.gates_answer() or (expected and not context.traits.can_wake)
        self._held_until = context.now + seconds if holds else -inf
        return float(seconds) if holds else 0.0

    def add_drain(self, drain: DrainRequested) -> None:
        if len(self._drains) >= MAX_DRAINS:
            raise LimitError(f"A session takes at most {MAX_DRAINS} waiting drains.")
        deadline = self._drains[drain] = self._context.now + drain.timeout_seconds
        if self._context.now < self._held_until:
            self._held_until = max(self._held_until, deadline)

    def interrupt(self) -> None:
        """Answer all waiting drains at once, because the person has sent a prompt or aborted."""
        self._finish(list(self._drains), [])
        self._held_until = -inf

    def settle(self) -> None:
        context, outbox = self._context, self._outbox
        if not outbox.waiting and not self._drains:
            return
        quiet = self._scheduler.quiet
        checked_by = self._checked_by()
        due = [d for d, end in self._drains.items() if quiet or max(end, checked_by) <= context.now]
        if context.cannot_reach_agent and not self._drains and context.now >= self._held_until:
            outbox.give_up_on_agent()
        is_overdue = (outbox.findings_deadline or inf) <= context.now
        hurried = [d for d in self._drains if is_overdue and d.takes and d not in due]
        ready = self._ready([*due, *hurried], is_overdue=is_overdue)
        if self.held_calls:
            ready = [waiting for waiting in ready if not waiting.report.findings]
        if not outbox.verify(ready):
            return
        batches = outbox.release(ready) if ready else []
        # A host that pulls reports, or cannot wake its agent, can pass on a batch only after its
        # drain returns. So such a drain is answered now.
        if batches and (context.traits.pulls or not context.traits.can_wake):
            due += hurried
        if not context.traits.pulls:
            for batch in batches:
                context.emit(Deliver(batch))
            batches = []
        self._finish(due, batches)

    def _checked_by(self) -> float:
        """The time until which a drain waits for the checks of an answer, even past its timeout.

        A pull host may ask only once, so it would otherwise miss the checks' reports.
        """
        context = self._context
        if not context.traits.pulls:
            return -inf
        runs = self._scheduler.runs.active.values()
        starts = (
            a.started_at for a in runs if a.answer is not None and a.run.shadow.part.is_instant
        )
        return min(starts, default=-inf) + CHECK_WAIT_SECONDS

    def _ready(self, due: list[DrainRequested], *, is_overdue: bool) -> list[WaitingReport]:
        context, outbox = self._context, self._outbox
        if not outbox.waiting or (context.traits.pulls and not any(d.takes for d in due)):
            return []
        window_end = outbox.window_end
        closed = bool(due) or is_overdue or not self._scheduler.runs.active
        closed = closed or any(waiting.earlier for waiting in outbox.waiting)
        closed = closed or (window_end is not None and window_end <= context.now)
        # The reviews of an answer are sent together, unless the host or a finding cannot wait.
        reviewed = not self._scheduler.reviewers() and context.change_log.is_current
        reviewed = reviewed or is_overdue or any(d.timeout_seconds for d in due)
        ready = [w for w in outbox.waiting if (reviewed if w.on_answer else closed)]
        # Once any report is ready, the others that are waiting for the batch window go with it.
        return [w for w in outbox.waiting if reviewed or not w.on_answer] if ready else []

    def _finish(self, drains: list[DrainRequested], batches: list[Batch]) -> None:
        running = tuple(self._scheduler.runs.active)
        for drain in drains:
            del self._drains[drain]
            taken, batches = (batches, []) if drain.takes else ([], batches)
            self._context.emit(DrainDone(drain.token, self._scheduler.quiet, running, tuple(taken)))
