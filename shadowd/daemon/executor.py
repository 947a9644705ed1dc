"""Carrying out runs. However one goes wrong, it ends as an event for the core."""

import importlib
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import trio

from shadowd.checks import CheckSpec, CheckView, Finding, Hint, Need
from shadowd.checks.registry import spec_for
from shadowd.core import events
from shadowd.daemon.announcer import Announcer
from shadowd.daemon.resources import Resources
from shadowd.definitions.catalog import Catalog
from shadowd.domain.codes import Level, Outcome, Reason
from shadowd.domain.entries import Facts
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.frozen import frozen
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.log import log_bug
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import Run, RunResult
from shadowd.masking.text import remember_secrets
from shadowd.providers.loading import load
from shadowd.providers.routes import key_variables

if TYPE_CHECKING:
    from shadowd.daemon.reviewer import Reviewer

# Such a failure repeats on every run until the person does something about it.
_NEEDS_THE_PERSON = (Reason.MODEL_UNAVAILABLE, Reason.REQUIRED_TOOL_MISSING, Reason.SHADOW_TIMEOUT)


@frozen
class RunSite:
    """The session that a run belongs to, with the files as they were when it started."""

    session_id: str
    catalog: Catalog
    traits: HostTraits
    feed: Callable[[events.Event], object]
    announcer: Announcer
    is_over_budget: Callable[[], bool]


class Executor:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._reviewer: Reviewer | None = None
        self._prepared: set[str | None] = set()
        self._scopes: dict[str, trio.CancelScope] = {}

    def prepare(self, catalog: Catalog, setting: AgentEnvironment, traits: HostTraits) -> None:
        """Learn the keys to mask, and load in the background what the first model run needs."""
        config = catalog.config
        remember_secrets(os.environ[name] for name in key_variables(config) if name in os.environ)
        remember_secrets(value for p in config.providers.values() for value in p.headers.values())
        if not config.enabled or self._resources.replay:
            return
        inherited = None if traits.serves_models else setting.model
        models = {
            shadow.run_with_model or config.default_shadow_model or inherited
            for shadow in catalog.shadows
            if shadow.enabled and shadow.needs_model
        }
        if config.discovery.capability_prediction or config.discovery.action_prediction:
            models.add(config.discovery.model or config.default_shadow_model or inherited)
        for model in models - self._prepared - (set() if traits.serves_models else {None}):
            self._prepared.add(model)
            self._resources.spawn(partial(self._preload, model, catalog))

    def start(self, run: Run, site: RunSite) -> None:
        """A check is brief (milliseconds on a long answer), and needs no task or thread."""
        if isinstance(run.view, Facts) and not spec_for(run.shadow.check).needs:
            self._resources.after_reply.append(partial(self._check_inline, run, site))
        else:
            self._spawn(run, site)

    def stop(self, ended: RunEnded) -> None:
        if scope := self._scopes.pop(ended.run.id, None):
            scope.cancel()
        if self._reviewer:
            result = RunResult(ended.outcome, reason=ended.reason, error=ended.error)
            self._reviewer.close_log(ended.run.id, result)

    async def reviewer(self) -> "Reviewer":
        """Imported in a thread and on demand: a daemon that runs only checks never needs it."""
        if self._reviewer is None:
            module = await load(lambda: importlib.import_module("shadowd.daemon.reviewer"))
            self._reviewer = self._reviewer or module.Reviewer(self._resources)
        return self._reviewer

    async def aclose(self) -> None:
        if self._reviewer:
            await self._reviewer.providers.aclose()

    async def _preload(self, model: str | None, catalog: Catalog) -> None:
        reviewer = await self.reviewer()
        if model:
            await reviewer.providers.preload(model, catalog.config)

    def _check_inline(self, run: Run, site: RunSite) -> None:
        try:
            result = _check(run, spec_for(run.shadow.check))
        except Exception as error:
            result = _failure(error, run, site)
        site.feed(events.RunFinished(run.id, result))

    def _spawn(self, run: Run, site: RunSite) -> None:
        scope = self._scopes[run.id] = trio.CancelScope()
        self._resources.spawn(partial(self._run, run, site, scope))

    async def _run(self, run: Run, site: RunSite, scope: trio.CancelScope) -> None:
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                if isinstance(run.view, Facts):
                    result = await trio.to_thread.run_sync(
                        _check, run, spec_for(run.shadow.check), abandon_on_cancel=True
                    )
                else:
                    result = await (await self.reviewer()).review(run, site)
            except Exception as error:
                result = _failure(error, run, site)
            self._scopes.pop(run.id, None)
            site.feed(events.RunFinished(run.id, result))


def _check(run: Run, spec: CheckSpec) -> RunResult:
    assert isinstance(run.view, Facts)
    workspace = None
    if Need.FILES in spec.needs and run.setting.cwd is not None:
        from shadowd.project.workspace import LocalWorkspace

        workspace = LocalWorkspace(run.setting.cwd)
    said = list(spec.run(CheckView(run.shadow, run.triggers, run.view, workspace=workspace)))
    findings = tuple(each for each in said if isinstance(each, Finding))
    hints = tuple(each for each in said if isinstance(each, Hint))
    return RunResult(Outcome.REPORT if findings else Outcome.SILENT, findings, hints=hints)


def _failure(error: Exception, run: Run, site: RunSite) -> RunResult:
    if isinstance(error, RunError):
        if error.reason in _NEEDS_THE_PERSON:
            site.announcer.warn_once(Problem(Level.ERROR, str(error)))
        outcome = Outcome.ABORTED if error.reason is Reason.SHADOW_TIMEOUT else Outcome.FAILED
        return RunResult(outcome, reason=error.reason, error=str(error))
    log_bug(error)
    message = f"shadowd has a bug ({type(error).__name__}). Its stderr has the details."
    return RunResult(Outcome.FAILED, reason=Reason.INTERNAL_ERROR, error=message)
