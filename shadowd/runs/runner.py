"""Carries out a run of any kind. However it goes wrong, it ends with a result."""

import importlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType

from shadowd.core import events
from shadowd.definitions.catalog import Catalog
from shadowd.domain.codes import Level, Outcome, Reason
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.shadow import ShadowKind
from shadowd.providers.loading import load
from shadowd.runs.context import RunContext, RunServices
from shadowd.runs.findings import needs_recording, recorded, with_open_findings
from shadowd.runs.jobs import Job
from shadowd.runs.kinds import KINDS
from shadowd.runs.work_trees import command_runs

# These failures repeat on every run until the person does something about them.
_NEEDS_THE_PERSON = (
    Reason.MODEL_UNAVAILABLE,
    Reason.BUDGET_SPENT,
    Reason.COMMAND_UNAVAILABLE,
    Reason.REQUIRED_TOOL_MISSING,
    Reason.SHADOW_TIMEOUT,
)
# Of the outcomes in several work trees, a run gets the one that is listed last.
_COMPLETED = (Outcome.NOT_RELEVANT, Outcome.SILENT, Outcome.REPORT)
_modules: dict[ShadowKind, ModuleType] = {}


async def perform(run: Run, context: RunContext, job: Job) -> RunResult:
    """Carry out the run within the job's limits. Every error becomes a result."""

    async def work() -> RunResult:
        kind = run.shadow.kind
        if kind not in context.services.kinds:
            return RunResult(Outcome.NOT_RELEVANT)
        # An instant kind is quick to import, and must not queue behind the loading of an SDK.
        is_ready = run.shadow.part.is_instant or kind in _modules
        module = _module(kind) if is_ready else await load(partial(_module, kind))
        results = []
        for each in command_runs(run, context.catalog) if run.shadow.part.tests_files else [run]:
            started_at, given = time.time(), await with_open_findings(each, context)
            latest = await module.perform(given, context, job)
            results.append(await recorded(given, context, latest, started_at))
        return _combined(results)

    try:
        return await job.attempt(work)
    except RunError as error:
        return job.result_of(error)


def _combined(results: Sequence[RunResult]) -> RunResult:
    """One result for a command's runs in several work trees. A failed run outweighs the others."""
    failed = [result for result in results if result.outcome not in _COMPLETED]
    worst = next(iter(failed), None) or max(
        results,
        key=lambda result: _COMPLETED.index(result.outcome),
        default=RunResult(Outcome.NOT_RELEVANT),
    )
    return replace(
        worst,
        findings=tuple(finding for result in results for finding in result.findings),
        settlements=tuple(settled for result in results for settled in result.settlements),
    )


def _module(kind: ShadowKind) -> ModuleType:
    if kind not in _modules:
        _modules[kind] = importlib.import_module(KINDS[kind])
    return _modules[kind]


class SessionRunner:
    """Carries out the runs that a session's core starts, and feeds their results back to it.

    The jobs have no deadline, because the core itself ends a run that takes too long.
    """

    def __init__(self) -> None:
        self._active: dict[str, _SessionRun] = {}

    def start(self, run: Run, context: RunContext, feed: Callable[[events.Event], object]) -> None:
        active = self._active[run.id] = _SessionRun(run, context, feed)
        services = context.services
        if run.shadow.part.is_instant and run.shadow.kind in services.kinds:
            services.background.defer(active.perform_inline)
        else:
            services.background.spawn(active.perform)

    def stop(self, ended: RunEnded) -> None:
        """Called for every run that the core has ended, whether or not it is still working."""
        if active := self._active.pop(ended.run.id, None):
            active.stop(ended.reason or Reason.CANCELLED)


class _SessionRun:
    def __init__(
        self, run: Run, context: RunContext, feed: Callable[[events.Event], object]
    ) -> None:
        self._run = run
        self._context = context
        self._feed = feed
        self._job = Job(on_progress=lambda progress: feed(events.RunProgressed(run.id, progress)))

    def perform_inline(self) -> None:
        """Run a brief check on the event loop, which is cheaper than a task and a thread."""
        try:
            result = _module(self._run.shadow.kind).perform_inline(self._run, self._context)
        except Exception as error:
            result = self._job.result_of(error)
        # A result that must be stored cannot be finished here. The check is cheap to run again.
        if result is None or needs_recording(self._run, result):
            self._context.services.background.spawn(self.perform)
        else:
            self._finish(result)

    async def perform(self) -> None:
        result = await perform(self._run, self._context, self._job)
        # Some hosts show the status line only once, as the run ends, so the count comes first.
        if result.settlements or any(finding.id for finding in result.findings):
            await self._context.count_findings()
        self._finish(result)

    def stop(self, reason: Reason) -> None:
        self._job.cancel(reason)
        shadow = self._run.shadow
        # Without this warning, the person would take a command that timed out for one that passed.
        if reason is Reason.SHADOW_TIMEOUT and shadow.part.tests_files:
            message = (
                f"The command of {shadow.id} was stopped after {shadow.timeout_seconds:g} seconds. "
                "Raise its timeout_seconds, or give it a quicker command."
            )
            self._context.warn(Problem(Level.ERROR, message))

    def _finish(self, result: RunResult) -> None:
        if self._job.cancelled_for:
            return
        try:
            if result.error and result.reason in _NEEDS_THE_PERSON:
                self._context.warn(Problem(Level.ERROR, result.error))
            self._feed(events.RunFinished(self._run.id, result))
        except Exception as error:
            # The core could not take the result, so the run ends as a failure with no findings.
            self._feed(events.RunFinished(self._run.id, self._job.result_of(error)))


class Preloader:
    """Loads in the background what the first model run will need, such as a provider's SDK."""

    def __init__(self, services: RunServices) -> None:
        self._services = services
        self._started: set[str | None] = set()

    def preload(self, catalog: Catalog, setting: AgentEnvironment, traits: HostTraits) -> None:
        config = catalog.config
        if not config.enabled or catalog.models_blocked:
            return
        has_connection = traits.serves_models or traits.model_program
        # None stands for the host's own connection, which needs no SDK.
        inherited = None if has_connection else setting.model
        models = {
            config.model_for(shadow) or inherited
            for shadow in catalog.shadows
            if shadow.enabled and shadow.needs_model
        }
        if config.discovery.capability_prediction or config.discovery.action_prediction:
            models.add(config.discovery.model or config.default_shadow_model or inherited)
        for model in models - self._started:
            if model or has_connection:
                self._started.add(model)
                self._services.background.spawn(partial(self._load, model, catalog))

    async def _load(self, model: str | None, catalog: Catalog) -> None:
        await load(partial(_module, ShadowKind.MODEL))
        models = await self._services.models()
        if model:
            await models.providers.preload(model, catalog.config)
