"""A read-only view of a session, which is all that code outside the core may see of its state."""

from collections.abc import Mapping, Sequence

from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.outbox import Outbox
from shadowd.core.scheduler import Scheduler
from shadowd.domain.change_log import Change
from shadowd.domain.codes import Decision, Trigger
from shadowd.domain.config import Config
from shadowd.domain.entries import Entry
from shadowd.domain.errors import Problem
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import RunLabel
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage


@frozen
class QueuedRun:
    shadow_id: str
    triggers: tuple[Trigger, ...]
    run_id: str | None
    """Only a run that a person asked for has an id while it waits."""


class SessionView:
    """Shows the session as it is now. To change anything, give the session an event."""

    def __init__(
        self, context: SessionContext, budget: Budget, scheduler: Scheduler, outbox: Outbox
    ) -> None:
        self._context = context
        self._budget = budget
        self._scheduler = scheduler
        self._outbox = outbox

    # What the host and the person have set.

    @property
    def traits(self) -> HostTraits:
        return self._context.traits

    @property
    def setting(self) -> AgentEnvironment:
        return self._context.setting

    @property
    def config(self) -> Config:
        return self._context.config

    @property
    def shadows(self) -> Mapping[str, Shadow]:
        return self._context.shadows

    @property
    def muted(self) -> frozenset[str]:
        return frozenset(self._context.muted)

    @property
    def paused(self) -> bool:
        return self._context.paused

    @property
    def has_ended(self) -> bool:
        """Whether the host has ended the session. Its `carry` reviews may still be running."""
        return self._context.has_ended

    # The agent and its work.

    @property
    def epoch(self) -> int:
        return self._context.agent.epoch

    @property
    def seq(self) -> int:
        """The number of the newest entry in the trajectory."""
        return self._context.trajectory.seq

    @property
    def agent_is_working(self) -> bool:
        return self._context.agent.working

    @property
    def agent_was_aborted(self) -> bool:
        return self._context.agent.aborted

    @property
    def agent_has_answered(self) -> bool:
        return self._context.agent.answer is not None

    @property
    def recent_entries(self) -> Sequence[Entry]:
        return self._context.trajectory.facts(0).entries

    @property
    def has_snapshots(self) -> bool:
        return self._context.change_log.has_snapshots

    @property
    def has_missed_changes(self) -> bool:
        """Whether the agent may have changed files in this prompt that no snapshot has shown."""
        return self._context.change_log.missed_seq > self._scheduler.coverage.at_prompt.seq

    @property
    def awaited_snapshot(self) -> int | None:
        """The number of the newest snapshot that was asked for, unless it has been taken."""
        change_log = self._context.change_log
        return None if change_log.is_current else change_log.asked

    def has_snapshot(self, number: int) -> bool:
        return self._context.change_log.has_snapshot(number)

    @property
    def change_count(self) -> int:
        return self._context.change_log.count

    def changes_since(self, count: int) -> Sequence[Change]:
        """The changes that were logged after `change_count` had this value."""
        return self._context.change_log.since(count)

    @property
    def changes_since_prompt(self) -> Sequence[Change]:
        return self.changes_since(self._scheduler.coverage.at_prompt.changes)

    @property
    def unreviewed_changes(self) -> Sequence[Change]:
        return self._scheduler.coverage.unreviewed()

    @property
    def change_reviewers(self) -> list[Shadow]:
        return self._scheduler.change_reviewers()

    def changes_unreviewed_by(self, shadow: Shadow) -> Sequence[Change]:
        return self._scheduler.coverage.unreviewed_by(shadow)

    def has_unreviewed_changes(self, shadow: Shadow) -> bool:
        """Whether a file that the Shadow watches has changed since its last completed run."""
        return self._scheduler.coverage.is_due(shadow)

    # Runs and reports.

    @property
    def running(self) -> list[RunLabel]:
        return [active.label for active in self._scheduler.runs.active.values()]

    @property
    def running_shadows(self) -> list[Shadow]:
        return [active.run.shadow for active in self._scheduler.runs.active.values()]

    @property
    def queued(self) -> list[QueuedRun]:
        """The runs that wait to start, most urgent first."""
        waiting = sorted(self._scheduler.queue.waiting.values(), key=lambda each: each.order)
        return [QueuedRun(each.shadow.id, tuple(each.triggers), each.run_id) for each in waiting]

    @property
    def recent_runs(self) -> list[RunEnded]:
        return [ended for ended, _ in self._scheduler.runs.recent.values()]

    @property
    def is_quiet(self) -> bool:
        """Whether no run is active or queued, and no snapshot is awaited."""
        return self._scheduler.quiet

    @property
    def has_waiting_reports(self) -> bool:
        return not self._outbox.is_empty

    # Budgets.

    @property
    def usage(self) -> Usage:
        return self._budget.usage

    @property
    def spent_today(self) -> float:
        return self._budget.spent_today

    @property
    def spent_budget(self) -> Decision | None:
        """The budget that rules out every automatic model request, if there is one."""
        return self._budget.spent

    @property
    def budget_stops_runs(self) -> bool:
        return self._budget.is_short

    @property
    def budget_warnings(self) -> list[Problem]:
        return self._budget.warnings

    @property
    def models_are_blocked(self) -> bool:
        """Whether no model may be asked because the person's settings cannot be read."""
        return bool(self._budget.blocked)

    @property
    def frugal_model(self) -> str | None:
        """The cheaper model to use, once the prompt has passed `soft_budget_tokens`."""
        return self._budget.frugal_model
