"""Carries out a plan on a daemon, as sessions of one prompt and one answer each.

The checks and the commands get a session with the whole change. The models get one for each part.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import trio

from shadowd.core import events
from shadowd.core.effects import DrainDone, Effect
from shadowd.daemon.daemon import Daemon, open_daemon
from shadowd.daemon.live import LiveSession
from shadowd.daemon.resources import GivenChanges
from shadowd.definitions.home import Home
from shadowd.domain.changes import FileDiff
from shadowd.domain.codes import Level, Outcome, Reason, ReportState
from shadowd.domain.errors import Problem
from shadowd.domain.messages import Note, Prompt
from shadowd.domain.notices import ReportMade, ReportMoved, RunEnded, RunStarted
from shadowd.domain.reports import Hint, Report
from shadowd.domain.shadow import Shadow, Sight
from shadowd.domain.snapshots import FileStep
from shadowd.domain.types import JsonObject
from shadowd.domain.usage import Usage
from shadowd.offline.review.plan import WORDING, ReviewPlan, names_of
from shadowd.offline.review.result import Gap
from shadowd.runs.model.prompt_text import shorten

_CLIENT = "review"
_DRAIN_SECONDS = 3600
_FINISHED = (Outcome.REPORT, Outcome.SILENT, Outcome.NOT_RELEVANT)
_INTERRUPTED = "The review was interrupted."
_TOO_MUCH = (
    "A request did not fit its model. State the model's context_window in the home's config.json, "
    "so that the parts are cut to it, or use a model with a larger one."
)


class _Task:
    """One session: who is to read what, and how that went."""

    def __init__(
        self, name: str, shadows: Sequence[Shadow], files: Sequence[FileDiff], prompt: str
    ) -> None:
        self.name = name
        self.shadows = shadows
        self.files = files
        self.prompt = prompt
        self.where = ""
        """Follows a Shadow's name while it runs."""
        self.ended: dict[str, RunEnded] = {}
        self.reports: list[Report] = []
        self.refusal = _INTERRUPTED
        """Why a Shadow of it never started."""


def _reading_tasks(plan: ReviewPlan) -> Iterator[_Task]:
    """The hints go into a session's record, so the Shadows that see them have their own."""
    for number, part in enumerate(plan.parts, 1):
        for with_hints in (True, False):
            if shadows := [s for s in plan.reviewers(part) if _sees_hints(s) == with_hints]:
                name = f"part {number}{' with hints' * with_hints}"
                task = _Task(name, shadows, part.files, plan.prompt(number))
                task.where = f" (part {number})" * (len(plan.parts) > 1)
                yield task


def _sees_hints(shadow: Shadow) -> bool:
    return Sight.HINTS in shadow.model_part.sees


class ReviewDriver:
    """It stands where the host would, and hears all that the sessions decide."""

    def __init__(
        self, plan: ReviewPlan, on_progress: Callable[[int, int, list[str]], None]
    ) -> None:
        """`on_progress` gets the runs done, the runs in all, and the names of those under way."""
        self._plan = plan
        self._on_progress = on_progress
        shadows, messages = plan.catalog.shadows, "\n\n".join(plan.messages)
        commands = [shadow for shadow in shadows if shadow.command is not None]
        self._checks = _Task(
            "checks", [s for s in shadows if s.part.is_instant], plan.files, messages
        )
        self._commands = _Task("commands", commands, plan.files, messages)
        self._parts = list(_reading_tasks(plan))
        self._tasks = {task.name: task for task in (self._checks, self._commands, *self._parts)}
        self._running: dict[str, str] = {}
        self._usage: dict[str, Usage] = {}
        self.hints: list[tuple[str, Hint]] = []
        """Each with its Shadow's id."""
        self.set_aside: dict[str, Reason] = {}
        """By id, the reports that the person's own settings or feedback hold back."""
        self.warnings: dict[str, None] = {}

    @property
    def reports(self) -> list[Report]:
        return [report for task in self._tasks.values() for report in task.reports]

    @property
    def usage(self) -> Usage:
        return sum(self._usage.values(), Usage())

    @property
    def finished(self) -> set[str]:
        """The Shadows of which a run came to its end."""
        ended = (each for task in self._tasks.values() for each in task.ended.values())
        return {each.run.shadow_id for each in ended if each.outcome in _FINISHED}

    @property
    def gaps(self) -> list[Gap]:
        """One for each Shadow and cause, however many parts that has kept from it."""
        missed: dict[tuple[str, str], dict[str, None]] = {}
        for task in self._tasks.values():
            for shadow in task.shadows:
                ended = task.ended.get(shadow.id)
                if ended is None or ended.outcome not in _FINISHED:
                    cause = self._cause(ended, shadow) if ended else task.refusal
                    names = (f.path for f in task.files if shadow.watches(f.path))
                    files = missed.setdefault((cause, shadow.id), {})
                    files.update(dict.fromkeys(self._plan.prefix + name for name in names))
        return [Gap(cause, name, tuple(files)) for (cause, name), files in missed.items()]

    async def run(self, home: Home) -> None:
        plan = self._plan
        # All of a part's Shadows may run at once, so the parts share the slots out between them.
        widest = max((len(task.shadows) for task in self._parts), default=1)
        workers = max(1, plan.catalog.config.max_parallel_shadows // widest)
        waiting = iter(self._parts)

        async def work() -> None:
            for task in waiting:
                await self._carry_out(daemon, task)

        async with open_daemon(home, self, recorder=self) as daemon:
            daemon.client = _CLIENT
            daemon.resources.rule_source = plan.rules
            await self._carry_out(daemon, self._checks)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._carry_out, daemon, self._commands)
                for _ in range(workers):
                    nursery.start_soon(work)
            self.warnings |= dict.fromkeys(map(str, daemon.problems.values()))

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None:
        """`record` has heard it already."""

    async def request(self, method: str, params: JsonObject) -> object:
        raise ConnectionError("A review has no host.")

    def record(
        self,
        session: str,
        name: str,
        now: float,
        event: events.Event | events.Opened,
        effects: Sequence[Effect],
    ) -> None:
        task = self._tasks[name]
        if isinstance(event, events.RunProgressed):
            self._usage[event.run_id] = event.progress.usage
        for effect in effects:
            if isinstance(effect, RunStarted):
                self._running[effect.run.id] = effect.run.name + task.where
            elif isinstance(effect, RunEnded):
                self._running.pop(effect.run.id, None)
                task.ended[effect.run.shadow_id] = effect
                # The core passes on only as many hints as suit one prompt of an agent's.
                if isinstance(event, events.RunFinished) and event.run_id == effect.run.id:
                    self.hints += ((effect.run.shadow_id, hint) for hint in event.result.hints)
            elif isinstance(effect, ReportMade):
                task.reports.append(effect.report)
            elif isinstance(effect, ReportMoved) and effect.reason not in (None, Reason.NOTIFY):
                self.set_aside[effect.report.id] = effect.reason
        tasks = self._tasks.values()
        done, total = sum(len(t.ended) for t in tasks), sum(len(t.shadows) for t in tasks)
        self._on_progress(done, total, list(self._running.values()))

    async def _carry_out(self, daemon: Daemon, task: _Task) -> None:
        if not task.shadows:
            return
        await daemon.resources.spending.refresh()
        live = self._open(daemon, task)
        try:
            live.feed(Prompt(task.prompt))
            # The whole review is one prompt to the token budgets.
            live.feed(events.Charged(self.usage))
            if hints := self._hints_for(task):
                live.feed(
                    Note(shorten("\n".join([WORDING["hints"], *hints]), self._plan.room // 8))
                )
            live.feed(events.TurnEnded(final=True))
            while not live.view.is_quiet:
                daemon.resources.catch_up()
                waiting = live.drain(_DRAIN_SECONDS, takes=False)
                if not isinstance(waiting, DrainDone):
                    await waiting()
            task.refusal = _why_not_started(live)
            notes = (p for p in live.announcer.problems if _is_only_a_note(p, live))
            self.warnings |= dict.fromkeys(map(str, notes))
        finally:
            daemon.sessions.pop(task.name).close(Reason.SESSION_ENDED)
            # The person is about to read them, so they do not wait in the inbox as well.
            for report in task.reports:
                if daemon.store and report.id not in self.set_aside:
                    shown = ReportMoved(report, ReportState.SENT, Reason.NOTIFY)
                    daemon.store.note(live.announcer.label, shown)

    def _open(self, daemon: Daemon, task: _Task) -> LiveSession:
        catalog = replace(self._plan.catalog, shadows=tuple(task.shadows))
        # The diffs are made already, so a step need only say that its file differs.
        steps = tuple(FileStep(path, "old", "new") for f in task.files for path in names_of(f))
        daemon.resources.given_changes = GivenChanges(steps, lambda _: task.files)
        daemon.resources.catalog = lambda _: catalog
        return daemon.session(task.name, str(self._plan.root))

    def _hints_for(self, task: _Task) -> list[str]:
        if not any(map(_sees_hints, task.shadows)):
            return []
        texts = (hint.text for _, hint in self.hints)
        return [text for text in texts if any(file.path in text for file in task.files)]

    def _cause(self, ended: RunEnded, shadow: Shadow) -> str:
        if ended.reason is Reason.CONTEXT_OVERFLOW:
            return _TOO_MUCH
        if ended.error:
            return ended.error
        if ended.reason is not Reason.SHADOW_TIMEOUT:
            return _INTERRUPTED
        seconds = shadow.timeout_seconds or self._plan.catalog.config.default_shadow_timeout_seconds
        return f"It timed out after {seconds:g} seconds. Raise its timeout_seconds."


def _why_not_started(live: LiveSession) -> str:
    config, view = live.catalog.config, live.view
    if config.daily_budget_usd is not None and view.spent_today >= config.daily_budget_usd:
        return "Today's daily_budget_usd is spent. Raise it, or wait for tomorrow."
    if view.spent_budget:
        return "This review has spent hard_budget_tokens. Raise it, or review less at once."
    return "It was never started."


def _is_only_a_note(problem: Problem, live: LiveSession) -> bool:
    """Whatever stopped a run is told as a gap."""
    return problem.level is Level.WARNING and problem not in live.view.budget_warnings
