"""What the sessions of one daemon share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

import trio

from shadowd.core.effects import Effect
from shadowd.core.events import Event, Opened
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.domain.change_log import Differ
from shadowd.domain.errors import Problem, log_bug
from shadowd.domain.ports import HostLink, Journal, Model
from shadowd.domain.runs import Run
from shadowd.domain.snapshots import FileStep
from shadowd.domain.types import frozen
from shadowd.runs.spending import Spending

if TYPE_CHECKING:
    from shadowd.project.rule_files import RuleSource

ModelSource: TypeAlias = Callable[[Run, Callable[[], Awaitable[Model]]], Awaitable[Model]]
"""Given a run and the way to its real model, the model to use."""


class Recorder(Protocol):
    def record(
        self, session: str, name: str, now: float, event: Event | Opened, effects: Sequence[Effect]
    ) -> None:
        """Never raises and never blocks."""


@frozen(kw_only=True)
class ReplaySetup:
    """Makes a daemon a replay's: no store, no tool that acts, and no `cwd` but a given one."""

    catalog: Callable[[Path | None], Catalog]
    journal: Journal | None = None
    models: ModelSource | None = None
    sends_events: bool = True


@frozen
class GivenChanges:
    """In a review of a branch, they stand for what an agent's snapshots would show."""

    steps: tuple[FileStep, ...]
    differ: Differ


@dataclass(slots=True, kw_only=True)
class Resources:
    nursery: trio.Nursery
    home: Home
    host: HostLink
    catalog: Callable[[Path | None], Catalog]
    journal: Journal | None
    spending: Spending
    recorder: Recorder | None
    replay: ReplaySetup | None
    on_problem: Callable[[Problem], None]
    """For what concerns the whole daemon."""
    default_cwd: str | None
    given_changes: GivenChanges | None = None
    """For the sessions that are opened from now on."""
    rule_source: "RuleSource | None" = None
    """In place of the rule files on disk."""
    answers_dashboards: bool = False
    """If so, its sessions are listed as live."""
    after_reply: list[Callable[[], None]] = field(default_factory=list)
    """Brief work that the host's round trip should not include."""

    def catch_up(self) -> None:
        """Do what was put off until the reply had been written."""
        while self.after_reply:
            try:
                self.after_reply.pop(0)()
            except Exception as error:
                log_bug(error)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """A bug in one task must not take every session down with it."""

        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                log_bug(error)
            # What it told the core may have launched checks, with no reply to wait for.
            self.catch_up()

        self.nursery.start_soon(guarded)
