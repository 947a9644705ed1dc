"""Carries out a review's runs. Checks and commands get the whole change, and models get parts."""

import secrets
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import trio

from shadowd.core.trajectory import make_block
from shadowd.daemon.daemon import open_store
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.change_log import Change
from shadowd.domain.changes import FileDiff
from shadowd.domain.codes import Level, Outcome, Reason, ReportState, Trigger
from shadowd.domain.entries import Entry, EntryKind, Facts, Record
from shadowd.domain.errors import Problem
from shadowd.domain.findings import Finding, FindingState, Settlement
from shadowd.domain.host import AgentEnvironment, HostTraits, SessionLabel
from shadowd.domain.notices import Notice, ReportMade, ReportMoved
from shadowd.domain.reports import GivenHint, Hint, Report
from shadowd.domain.runs import Run, RunLabel, RunResult
from shadowd.domain.shadow import Shadow, Sight
from shadowd.domain.snapshots import FileStep
from shadowd.domain.usage import Usage
from shadowd.findings.identity import is_marked
from shadowd.intake.shapes import well_formed
from shadowd.offline.review.plan import WORDING, ReviewPlan
from shadowd.offline.review.result import Gap
from shadowd.runs.context import NoHost, RunContext, RunServices, remember_keys
from shadowd.runs.jobs import Job
from shadowd.runs.model.prompt_text import shorten
from shadowd.runs.runner import perform
from shadowd.store.findings import ProjectFindings

_INTERRUPTED = "The review was interrupted."
_TOO_MUCH = (
    "A request did not fit its model. State the model's context_window in the home's config.json, "
    "so that the parts are cut to it, or use a model with a larger one."
)


@dataclass(slots=True)
class _Assignment:
    """One Shadow, and the files that it is to review in one run."""

    shadow: Shadow
    files: Sequence[FileDiff]
    description: str
    """What the Shadow is told about the change, such as its commit messages."""
    title: str
    job: Job | None = None
    is_over: bool = False
    failure: str | None = _INTERRUPTED
    """Why the files were not reviewed. It is None once they have been."""
    reports: Sequence[Report] = ()


def _assignments(plan: ReviewPlan) -> Iterator[_Assignment]:
    for shadow in plan.catalog.shadows:
        if not shadow.needs_model:
            yield _Assignment(shadow, plan.files, "\n\n".join(plan.messages), shadow.name)
    for number, part in enumerate(plan.parts, 1):
        description = plan.prompt(number)
        for shadow in sorted(plan.reviewers(part), key=lambda each: -each.priority):
            title = f"{shadow.name} (part {number})" if len(plan.parts) > 1 else shadow.name
            yield _Assignment(shadow, part.files, description, title)


class ReviewDriver:
    """Runs each assignment within the budgets, and collects what was found."""

    def __init__(
        self, plan: ReviewPlan, on_progress: Callable[[int, int, list[str]], None]
    ) -> None:
        """`on_progress` gets the runs done, the runs in all, and the names of those under way."""
        self._plan = plan
        self._config = plan.catalog.config
        self._on_progress = on_progress
        self._assignments = list(_assignments(plan))
        project = well_formed(str(plan.root))
        self._label = SessionLabel(
            id=secrets.token_hex(6), session_id="review", client="review", project=project
        )
        self._ids = 0
        self._marks: list[Report] = []
        self.hints: list[tuple[str, Hint]] = []
        """The hints that checks gave, each with the id of its Shadow."""
        self.set_aside: dict[str, Reason] = {}
        """The ids of reports that the person's settings or feedback hold back, with the reason."""
        self.warnings: dict[str, None] = {}
        self.started_at = time.time()
        self.settled: list[Settlement] = []
        self.still_open: list[Finding] = []
        """The project's open findings once the runs are over, whichever review made them."""

    @property
    def reports(self) -> list[Report]:
        return [report for each in self._assignments for report in each.reports]

    @property
    def usage(self) -> Usage:
        return sum((each.job.progress.usage for each in self._assignments if each.job), Usage())

    @property
    def finished(self) -> set[str]:
        """The ids of the Shadows that completed at least one run."""
        return {each.shadow.id for each in self._assignments if each.failure is None}

    @property
    def gaps(self) -> list[Gap]:
        """The files that were not reviewed, grouped by Shadow and cause."""
        missed: dict[tuple[str, str], dict[str, None]] = {}
        for each in self._assignments:
            if each.failure:
                names = (f.path for f in each.files if each.shadow.watches(f.path))
                files = missed.setdefault((each.failure, each.shadow.id), {})
                files.update(dict.fromkeys(self._plan.prefix + name for name in names))
        return [Gap(cause, name, tuple(files)) for (cause, name), files in missed.items()]

    async def run(self, home: Home) -> None:
        """Ctrl-C or SIGTERM cancels every run, and what was found until then is kept."""
        remember_keys(self._config)
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with (
                open_store(home.state_dir, Library(home), self._warn) as store,
                trio.open_nursery() as nursery,
            ):

                async def stop_on_signal() -> None:
                    await anext(signals)
                    nursery.cancel_scope.cancel()

                nursery.start_soon(stop_on_signal)
                services = RunServices(nursery, home, NoHost(), store, self._warn)
                async with services.open():
                    await self._run_all(services)
                    self.still_open = await store.query(
                        lambda db: ProjectFindings(db, str(self._plan.root)).listed()
                    )

    async def _run_all(self, services: RunServices) -> None:
        async def work_through(assignments: Iterable[_Assignment]) -> None:
            for each in assignments:
                await self._carry_out(each, services)

        # The checks go first, because models may be shown their hints.
        await work_through(each for each in self._assignments if each.shadow.part.is_instant)
        for_models = iter([each for each in self._assignments if each.shadow.needs_model])
        async with trio.open_nursery() as nursery:
            for _ in range(self._config.max_parallel_shadows):
                nursery.start_soon(work_through, for_models)
            for each in self._assignments:
                if not (each.is_over or each.shadow.needs_model):
                    nursery.start_soon(work_through, [each])

    async def _carry_out(self, assignment: _Assignment, services: RunServices) -> None:
        if assignment.shadow.needs_model:
            await services.spending.refresh()
            if spent := self._spent_budget(services):
                assignment.failure, assignment.is_over = spent, True
                return
        run = self._make_run(assignment)
        context = RunContext(
            services=services,
            session=self._label,
            catalog=self._plan.catalog,
            traits=HostTraits(),
            warn=self._warn,
            is_over_budget=lambda: self._spent_budget(services) is not None,
            differ=lambda _: assignment.files,
            rule_source=self._plan.rules,
            work_tree=str(self._plan.root),
        )
        seconds = run.timeout_seconds
        too_slow = f"It timed out after {seconds:g} seconds. Raise its timeout_seconds."
        job = assignment.job = Job(seconds=seconds, timeout_message=too_slow)
        self._show_progress()
        result = None
        try:
            result = await perform(run, context, job)
        finally:
            result = result or job.result_of(job.interruption)
            assert services.store is not None
            note = partial(services.store.note, self._label)
            note(job.ended(_label_of(run), result))
        assignment.is_over, assignment.failure = True, _why_unfinished(result)
        self._marks = [f.report for f in services.marked_wrong.read(self._label.project)]
        assignment.reports = list(self._collect(run, result, note))
        self.settled += result.settlements
        self._show_progress()

    def _make_run(self, assignment: _Assignment) -> Run:
        shadow, config, root = assignment.shadow, self._config, str(self._plan.folder)
        entries = [Entry(1, EntryKind.PROMPT, assignment.description)]
        # Only the paths in these steps matter, since the context's `differ` supplies the diffs. A
        # file with no step of its own, as when only its mode changed, gets a placeholder.
        paths = (path for file in assignment.files for path in file.names)
        steps = (self._plan.steps.get(path) or FileStep(path, "old", "new") for path in paths)
        changes = [Change(1, step, 1) for step in steps]
        view: Facts | Record = Facts(entries, 0, True, changes, changes, has_snapshots=True)
        model = None
        if shadow.needs_model:
            if hints := self._hints_for(assignment):
                entries.append(Entry(2, EntryKind.NOTE, hints))
            view = Record((make_block(entries),), changes=changes, has_snapshots=True)
            frugal = config.frugal_model if self._has_used(config.soft_budget_tokens) else None
            model = frugal or config.model_for(shadow)
        return Run(
            id=self._new_id("run"),
            shadow=shadow,
            epoch=1,
            triggers=(Trigger.COMPLETION,),
            captured_through_seq=len(entries),
            setting=AgentEnvironment(cwd=root, root=root),
            view=view,
            model=model,
            has_user=False,
            timeout_seconds=shadow.timeout_seconds or config.default_shadow_timeout_seconds,
        )

    def _hints_for(self, assignment: _Assignment) -> str | None:
        """The text of the hints that name one of the assignment's files, if it is to see them."""
        texts = (hint.text for _, hint in self.hints)
        named = [text for text in texts if any(file.path in text for file in assignment.files)]
        if not named or Sight.HINTS not in assignment.shadow.model_part.sees:
            return None
        return shorten("\n".join([WORDING["hints"], *named]), self._plan.room // 8)

    def _collect(
        self, run: Run, result: RunResult, note: Callable[[Notice], None]
    ) -> Iterator[Report]:
        """Store each finding as a report of its own, so that the person can give feedback."""
        shadow, seq = run.shadow, run.captured_through_seq
        for hint in result.hints:
            self.hints.append((shadow.id, hint))
            note(GivenHint(shadow.id, shadow.name, seq, hint))
        for finding in result.findings:
            report = Report(
                id=self._new_id("r"),
                shadow_id=shadow.id,
                name=shadow.name,
                run_id=run.id,
                captured_through_seq=seq,
                advice=replace(finding, shadow_id=run.shadow.id),
                findings=(finding,) if finding.id else (),
            )
            if finding.state is FindingState.DISMISSED or is_marked(report.advice, self._marks):
                self.set_aside[report.id] = Reason.MARKED_WRONG
            elif finding.is_below(self._config.min_severity_for(shadow)):
                self.set_aside[report.id] = Reason.BELOW_SEVERITY
            note(ReportMade(report, ()))
            # The person is about to read the other reports, so those do not wait in the inbox.
            state = ReportState.INBOX if report.id in self.set_aside else ReportState.SENT
            note(ReportMoved(report, state, self.set_aside.get(report.id, Reason.NOTIFY)))
            yield report

    def _spent_budget(self, services: RunServices) -> str | None:
        """Says which budget rules out another request. A whole review counts as one prompt."""
        daily = self._config.daily_budget_usd
        if daily is not None and services.spending.today >= daily:
            return "Today's daily_budget_usd is spent. Raise it, or wait for tomorrow."
        if self._has_used(self._config.hard_budget_tokens):
            return "This review has spent hard_budget_tokens. Raise it, or review less at once."
        return None

    def _has_used(self, tokens: int | None) -> bool:
        return tokens is not None and self.usage.counted_tokens >= tokens

    def _new_id(self, prefix: str) -> str:
        self._ids += 1
        return f"{prefix}-{self._label.id}{self._ids:x}"

    def _warn(self, problem: Problem) -> None:
        if problem.level is not Level.INFO:
            self.warnings[str(problem)] = None

    def _show_progress(self) -> None:
        running = [each.title for each in self._assignments if each.job and not each.is_over]
        done = sum(each.is_over for each in self._assignments)
        self._on_progress(done, len(self._assignments), running)


def _label_of(run: Run) -> RunLabel:
    shadow, seq = run.shadow, run.captured_through_seq
    return RunLabel(
        run.id, shadow.id, shadow.name, run.epoch, run.triggers, seq, run.model, shadow.kind
    )


def _why_unfinished(result: RunResult) -> str | None:
    if result.outcome not in (Outcome.FAILED, Outcome.ABORTED) and not result.unread:
        return None
    return _TOO_MUCH if result.reason is Reason.CONTEXT_OVERFLOW else result.error or _INTERRUPTED
