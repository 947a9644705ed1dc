"""Carrying out runs. However one goes wrong, it ends as an event for the core."""

import importlib
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import trio

from shadowd.checks import Alert, CheckView, Finding, Hint, Need
from shadowd.checks.spec import spec_for
from shadowd.core import events
from shadowd.daemon.resources import Resources
from shadowd.daemon.site import RunContext
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.domain.codes import Level, Outcome, Reason
from shadowd.domain.entries import Facts
from shadowd.domain.errors import Problem, RunError, log_bug
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.text import command_text
from shadowd.intake.intake import clean_text
from shadowd.masking.text import credential_headers, remember_secrets
from shadowd.providers.loading import load
from shadowd.providers.routes import key_variables

if TYPE_CHECKING:
    from shadowd.daemon.reviewer import Reviewer

# Such a failure repeats on every run until the person does something about it.
_NEEDS_THE_PERSON = (
    Reason.MODEL_UNAVAILABLE,
    Reason.COMMAND_UNAVAILABLE,
    Reason.REQUIRED_TOOL_MISSING,
    Reason.SHADOW_TIMEOUT,
)
_SILENT = RunResult(Outcome.SILENT)


class Executor:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._restore_command = _restore_command(resources.home)
        self._reviewer: Reviewer | None = None
        self._prepared: set[str | None] = set()
        self._scopes: dict[str, trio.CancelScope] = {}

    def prepare(self, catalog: Catalog, setting: AgentEnvironment, traits: HostTraits) -> None:
        """Learn the keys to mask, and load in the background what the first model run needs."""
        config = catalog.config
        remember_secrets(os.environ[name] for name in key_variables(config) if name in os.environ)
        for provider in config.providers.values():
            remember_secrets(credential_headers(provider.headers))
        if not config.enabled or catalog.models_blocked or self._resources.replay:
            return
        has_connection = traits.serves_models or traits.model_program
        inherited = None if has_connection else setting.model
        models = {
            config.model_for(shadow) or inherited
            for shadow in catalog.shadows
            if shadow.enabled and shadow.needs_model
        }
        if config.discovery.capability_prediction or config.discovery.action_prediction:
            models.add(config.discovery.model or config.default_shadow_model or inherited)
        for model in models - self._prepared - (set() if has_connection else {None}):
            self._prepared.add(model)
            self._resources.spawn(partial(self._preload, model, catalog))

    def start(self, run: Run, site: RunContext) -> None:
        """Most checks are brief (milliseconds on a long answer), and need no task or thread."""
        if run.shadow.part.is_instant and not _may_block(run, site):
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

    def _check_inline(self, run: Run, site: RunContext) -> None:
        try:
            result = self._check(run, site)
        except Exception as error:
            result = _failure(error, run, site)
        site.feed(events.RunFinished(run.id, result))

    def _spawn(self, run: Run, site: RunContext) -> None:
        scope = self._scopes[run.id] = trio.CancelScope()
        self._resources.spawn(partial(self._run, run, site, scope))

    async def _run(self, run: Run, site: RunContext, scope: trio.CancelScope) -> None:
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                if run.shadow.part.is_instant:
                    check = partial(self._check, run, site)
                    result = await trio.to_thread.run_sync(check, abandon_on_cancel=True)
                elif run.shadow.command is not None:
                    module = await load(lambda: importlib.import_module("shadowd.daemon.commands"))
                    result = await module.run_command_shadow(run, site, self._resources)
                else:
                    reviewer = await self.reviewer()
                    own = (f for f in site.marked_wrong() if f.report.shadow_id == run.shadow.id)
                    result = await reviewer.review(replace(run, marked_wrong=tuple(own)), site)
            except Exception as error:
                result = _failure(error, run, site)
            self._scopes.pop(run.id, None)
            site.feed(events.RunFinished(run.id, result))

    def _check(self, run: Run, site: RunContext) -> RunResult:
        assert isinstance(run.view, Facts)
        spec, workspace = spec_for(run.shadow.check), None
        if Need.FILES in spec.needs and run.setting.cwd is not None:
            from shadowd.project.workspace import LocalWorkspace

            workspace = LocalWorkspace(run.setting.root or run.setting.cwd)
        view = CheckView(
            run.shadow,
            run.triggers,
            run.view,
            differ=site.differ if Need.CHANGES in spec.needs else None,
            workspace=workspace,
            restore_command=self._restore_command,
        )
        if not (said := list(spec.run(view))):
            return _SILENT
        # A check may be another package's, and a file's name may be any bytes.
        findings = tuple(
            replace(f, content=clean_text(f.content)) for f in said if isinstance(f, Finding)
        )
        hints = tuple(replace(h, text=clean_text(h.text)) for h in said if isinstance(h, Hint))
        alerts = tuple(Alert(clean_text(a.text)) for a in said if isinstance(a, Alert))
        outcome = Outcome.REPORT if findings else Outcome.SILENT
        return RunResult(outcome, findings, hints=hints, alerts=alerts)


def _may_block(run: Run, site: RunContext) -> bool:
    assert isinstance(run.view, Facts)
    needs = spec_for(run.shadow.check).needs
    return (
        Need.THREAD in needs
        or (Need.FILES in needs and run.setting.cwd is not None)
        or (Need.CHANGES in needs and site.differ is not None and bool(run.view.changes))
    )


def _restore_command(home: Home) -> str:
    """As the agent's shell can run it, which may lack our PATH and does not know our home."""
    program = ["shadowd"] if shutil.which("shadowd") else [sys.executable, "-P", "-m", "shadowd"]
    where = ["--home", str(home.state_dir)] if home.state_dir == home.config_dir else []
    return command_text([*program, "restore", *where])


def _failure(error: Exception, run: Run, site: RunContext) -> RunResult:
    if isinstance(error, RunError):
        if error.reason in _NEEDS_THE_PERSON:
            site.announcer.warn_once(Problem(Level.ERROR, str(error)))
        outcome = Outcome.ABORTED if error.reason is Reason.SHADOW_TIMEOUT else Outcome.FAILED
        return RunResult(outcome, reason=error.reason, error=str(error))
    log_bug(error)
    message = f"shadowd has a bug ({type(error).__name__}). Its stderr has the details."
    return RunResult(Outcome.FAILED, reason=Reason.INTERNAL_ERROR, error=message)
