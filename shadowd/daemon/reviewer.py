"""Handing the runner what one model run needs: its model, its tools and its log."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import trio

from shadowd.core import events
from shadowd.daemon.resources import Resources
from shadowd.daemon.site import RunContext
from shadowd.domain.codes import Level, Reason, Trigger
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.ports import Model
from shadowd.domain.runs import Progress, Run, RunResult
from shadowd.domain.usage import Usage
from shadowd.project.rule_files import DiskSource
from shadowd.project.workspace import LocalWorkspace
from shadowd.providers.host import HostModel
from shadowd.providers.logins import LoginKind, login_for
from shadowd.providers.programs import ProgramModel
from shadowd.providers.routes import key_variables
from shadowd.providers.sdk_model import Providers
from shadowd.runs.counting import CountedModel
from shadowd.runs.model.extra_context import ExtraContext, gather_context
from shadowd.runs.model.loop import review
from shadowd.runs.model.quoted_lines import with_quoted_lines
from shadowd.runs.model.resources import RunResources, WarmPrefixes
from shadowd.runs.spending import RunSpending
from shadowd.runs.tools.toolbox import grant
from shadowd.store.debug_log import DebugLog


class Reviewer:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._prefixes = WarmPrefixes()
        self._logs: dict[str, DebugLog] = {}
        self.providers = Providers(resources.on_problem)

    async def model(
        self,
        site: RunContext,
        run_id: str,
        name: str | None,
        *,
        inherited: bool,
        agent: str | None = None,
    ) -> Model:
        """`agent` is the main agent's model."""
        if blocked := site.catalog.models_blocked:
            raise RunError(Reason.MODEL_UNAVAILABLE, blocked)
        config = site.catalog.config
        login = login_for(name, config, site.traits, inherited=inherited, agent=agent)
        if login is None:
            return await self.providers.model(name, config)
        if login.way is not LoginKind.HOST:
            return await ProgramModel.open(login, config)
        link, takes_tools = self._resources.host, not site.traits.structured_replies
        return HostModel(link, site.session_id, run_id, login.model or "", config, takes_tools)

    def counted(
        self,
        model: Model,
        site: RunContext,
        run_id: str,
        shadow_id: str,
        on_usage: Callable[[Usage], None],
    ) -> Model:
        """Every request must go through one of these, or no budget knows of it."""
        tab = RunSpending(self._resources.spending, site.announcer.label, run_id, shadow_id)
        warn = site.announcer.warn_once
        return CountedModel(model, site.catalog.config, tab, on_usage=on_usage, warn=warn)

    async def review(self, run: Run, site: RunContext) -> RunResult:
        config, state_dir = site.catalog.config, self._resources.home.state_dir
        if run.shadow.debug:
            self._logs[run.id] = DebugLog(state_dir, run, config)
        resources = await self._run_resources(run, site, self._logs.get(run.id))
        result = await review(run, config, resources)
        if result.reason is Reason.MODEL_UNAVAILABLE and result.error:
            # Such as a missing login, which shows only once the model is asked.
            site.announcer.warn_once(Problem(Level.ERROR, result.error))
        if result.findings and (changes := resources.extra.changes):
            placed = (with_quoted_lines(finding, changes) for finding in result.findings)
            findings = await trio.to_thread.run_sync(lambda: tuple(placed), abandon_on_cancel=True)
            return replace(result, findings=findings)
        return result

    def close_log(self, run_id: str, result: RunResult) -> None:
        if log := self._logs.pop(run_id, None):
            log.finished(result)

    async def _run_resources(
        self, run: Run, site: RunContext, log: DebugLog | None
    ) -> RunResources:
        resources, catalog = self._resources, site.catalog
        replay = resources.replay
        toolbox = grant(
            run,
            catalog.config,
            session_id=site.session_id,
            host=resources.host,
            hidden_env=key_variables(catalog.config),
            shadow_folders=(resources.home.config_dir, resources.home.state_dir),
            read_only=replay is not None,
            on_problem=site.announcer.warn_once,
        )
        real = partial(
            self.model,
            site,
            run.id,
            run.model,
            inherited=run.inherits_model,
            agent=run.setting.model,
        )
        model = await (replay.models(run, real) if replay and replay.models else real())
        latest = Progress()

        def on_usage(usage: Usage) -> None:
            nonlocal latest
            latest = replace(latest, usage=usage)
            site.feed(events.RunProgressed(run.id, latest))

        def on_progress(progress: Progress) -> None:
            """The runner knows only of the requests that were answered."""
            nonlocal latest
            known, latest = latest, replace(progress, usage=latest.usage)
            if latest != known:
                site.feed(events.RunProgressed(run.id, latest))

        return RunResources(
            model=self.counted(model, site, run.id, run.shadow.id, on_usage),
            toolbox=toolbox,
            workspace=None if run.setting.cwd is None else LocalWorkspace(run.setting.cwd),
            log=log,
            holdout=catalog.holdout.get(run.shadow.id, ()) if run.shadow.model_part.holdout else (),
            prefixes=self._prefixes,
            on_progress=on_progress,
            is_over_budget=lambda: Trigger.MANUAL not in run.triggers and site.is_over_budget(),
            extra=await self._extra(run, site),
        )

    async def _extra(self, run: Run, site: RunContext) -> ExtraContext:
        home, root = self._resources.home, run.setting.root or run.setting.cwd

        def look() -> ExtraContext:
            on_disk = DiskSource(root, (home.config_dir, home.state_dir)) if root else None
            return gather_context(
                run,
                site.catalog.config,
                differ=site.differ,
                rule_source=self._resources.rule_source or on_disk,
                withholds_outputs=site.catalog.withholds_outputs,
            )

        return await trio.to_thread.run_sync(look, abandon_on_cancel=True)
