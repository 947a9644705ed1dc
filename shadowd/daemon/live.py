"""A core session with the outside attached: files, timers, runs and the host."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from shadowd.core import events
from shadowd.core.effects import Deliver, DrainDone, Effect, Probe, StartRun, TakeSnapshot
from shadowd.core.session import Session
from shadowd.daemon.announcer import Announcer
from shadowd.daemon.dashboards import Presence
from shadowd.daemon.executor import Executor
from shadowd.daemon.feedback import MarkedWrong
from shadowd.daemon.fixes import FixWatcher
from shadowd.daemon.project_effects import Snapshots, stale_reports
from shadowd.daemon.resources import Resources
from shadowd.daemon.site import RunContext
from shadowd.definitions.catalog import Catalog
from shadowd.domain.codes import Level, Reason
from shadowd.domain.config import Services
from shadowd.domain.errors import Problem
from shadowd.domain.host import AgentEnvironment, HostTraits, SessionLabel
from shadowd.domain.messages import Prompt
from shadowd.domain.notices import Notice, RunEnded, RunStarted
from shadowd.domain.reports import Report
from shadowd.domain.shadow import Sight
from shadowd.intake.intake import Intake
from shadowd.intake.shapes import well_formed
from shadowd.protocol.reports import batch_data
from shadowd.store.live import OpenSession
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.discovery.session import Discovery

_RELEASING = (Prompt, events.DrainRequested, events.RunFinished)


class LiveSession:
    def __init__(
        self,
        session_id: str,
        resources: Resources,
        executor: Executor,
        *,
        client: str,
        traits: HostTraits,
        seed: int | None,
        cwd: str | None,
    ) -> None:
        opened = events.Opened(
            traits,
            secrets.token_hex(6),
            secrets.randbits(32) if seed is None else seed,
        )
        self.id = session_id
        self.core = Session(opened)
        self.view = self.core.view
        self.intake = Intake()
        self.catalog = Catalog()
        self.keeps_outputs = False
        label = SessionLabel(
            id=opened.nonce,
            session_id=session_id,
            client=client,
            project="",
            confirms_reports=traits.confirms_reports,
        )
        self.announcer = Announcer(resources, self.view, label)
        self.discovery: Discovery | None = None
        """Made when it is first needed."""
        self._resources = resources
        self._executor = executor
        self._snapshots = Snapshots(resources)
        journal = resources.journal if resources.answers_dashboards else None
        self._presence = Presence(journal) if isinstance(journal, Store) else None
        store = resources.journal if isinstance(resources.journal, Store) else None
        self._fixes = store and FixWatcher(store, self.view)
        self._marked_wrong = MarkedWrong(resources.home.state_dir if store else None)
        self._marks_told: tuple[Report, ...] = ()
        self._seed = seed
        self._cwd: Path | None = None
        self._drains: dict[int, Callable[[DrainDone], None]] = {}
        self._drain_tokens = count()
        self._alarm: trio.CancelScope | None = None
        self._closed = False
        if resources.recorder:
            resources.recorder.record(opened.nonce, session_id, trio.current_time(), opened, ())
        self.describe(AgentEnvironment(cwd=cwd))

    @property
    def epoch(self) -> int:
        return self.view.epoch

    @property
    def setting(self) -> AgentEnvironment:
        return self.view.setting

    @property
    def site(self) -> RunContext:
        """Never kept here: that cycle would hold an ended session until the next collection."""
        return RunContext(
            self.id,
            self.catalog,
            self.view.traits,
            self.feed,
            self.announcer,
            lambda: self.view.spent_budget is not None,
            self._snapshots.differ,
            partial(self._marked_wrong.read, self.announcer.label.project),
        )

    def feed(self, event: events.Event) -> list[Effect]:
        """Hand the core an event, and carry out what it asks for."""
        if self._closed:
            return []
        if self.catalog.config.daily_budget_usd is not None:
            spent = self._resources.spending.today
            if spent != self.view.spent_today:
                self._step(events.SpentToday(spent))
        if self._may_send_report(event):
            marked = self._marked_wrong.read(self.announcer.label.project)
            if (wrong := tuple(feedback.report for feedback in marked)) != self._marks_told:
                self._marks_told = wrong
                self._step(events.MarksChanged(wrong))
        return self._step(event)

    def describe(self, setting: AgentEnvironment) -> None:
        self._cwd = None if setting.cwd is None else Path(setting.cwd)
        catalog = self._resources.catalog(self._cwd)
        self.feed(events.Described(replace(setting, root=_root(catalog, setting))))
        self._adopt(catalog)
        self._note_presence()

    def set_paused(self, paused: bool) -> None:
        self.feed(events.PauseSet(paused=paused))
        self._note_presence()

    def reload(self) -> None:
        if (catalog := self._resources.catalog(self._cwd)) is not self.catalog:
            self._adopt(catalog)

    def drain(
        self, seconds: float, *, takes: bool
    ) -> DrainDone | Callable[[], Awaitable[DrainDone]]:
        """The outcome if there is nothing to wait for, else the way to wait for it."""
        if self._closed:
            return DrainDone(0, quiet=True, running=(), batches=())
        token = next(self._drain_tokens)
        for effect in self.feed(events.DrainRequested(token, seconds, takes)):
            if isinstance(effect, DrainDone) and effect.token == token:
                return effect
        outcome: list[DrainDone] = []
        arrived = trio.Event()

        def finish(done: DrainDone) -> None:
            outcome.append(done)
            arrived.set()

        async def wait() -> DrainDone:
            await arrived.wait()
            return outcome[0]

        self._drains[token] = finish
        return wait

    def close(self, reason: Reason) -> None:
        self.feed(events.Closed(reason))
        self._closed = True
        self._snapshots.close()
        if self._presence:
            self._presence.close(self.announcer.label)
        if self._alarm:
            self._alarm.cancel()

    def _note_presence(self) -> None:
        if self._presence and not self._closed:
            cwd = self.setting.cwd and well_formed(self.setting.cwd)
            self._presence.open(OpenSession(self.announcer.label, cwd, self.view.paused))

    def _may_send_report(self, event: events.Event) -> bool:
        """A new one, or one that has waited long: for the next prompt, or for a pull host."""
        if isinstance(event, events.RunFinished) and event.result.findings:
            return True
        return isinstance(event, _RELEASING) and self.view.has_waiting_reports

    def _adopt(self, catalog: Catalog) -> None:
        self._executor.prepare(catalog, self.setting, self.view.traits)
        if catalog is self.catalog:
            return
        self.catalog = catalog
        self.keeps_outputs = not catalog.withholds_outputs and any(
            shadow.enabled and Sight.OUTPUTS in shadow.model_part.sees for shadow in catalog.shadows
        )
        project = well_formed(str(catalog.project_root or self._cwd or ""))
        self.announcer.label = replace(self.announcer.label, project=project)
        # What the core is told may be recorded, and headers and URLs may hold secrets.
        config = replace(catalog.config, providers={}, services=Services())
        if self._seed is not None:
            config = replace(config, random_seed=self._seed)
        if (root := _root(catalog, self.setting)) != self.setting.root:
            self.feed(events.Described(replace(self.setting, root=root)))
        self.feed(events.Configured(config, catalog.shadows, catalog.models_blocked))
        self.announcer.files_changed(catalog.problems)
        self._snapshots.follow(catalog, self.feed)

    def _step(self, event: events.Event) -> list[Effect]:
        now = trio.current_time()
        effects = self.core.handle(event, now)
        if recorder := self._resources.recorder:
            recorder.record(self.announcer.label.id, self.id, now, event, effects)
        for effect in effects:
            if type(effect) is not Deliver:
                self._carry_out(effect)
        self.announcer.follow(event, effects)
        # A batch comes after all that is said about it, so a client may stop reading there.
        for effect in effects:
            if type(effect) is Deliver:
                self._carry_out(effect)
        if self._fixes:
            self._fixes.observe(self.announcer.label, event, effects)
        if self.discovery:
            self.discovery.observe(event)
        self._set_alarm()
        return effects

    def _carry_out(self, effect: Effect) -> None:
        if isinstance(effect, Notice):
            if isinstance(effect, RunEnded):
                self._executor.stop(effect)
                if effect.reason is Reason.SHADOW_TIMEOUT:
                    self._tell_of_timeout(effect.run.shadow_id)
            elif isinstance(effect, RunStarted) and self._presence:
                shadow = self.view.shadows.get(effect.run.shadow_id)
                if shadow and not shadow.part.is_instant:
                    self._presence.review_started(self.announcer.label, effect.run)
            self.announcer.announce(effect)
            return
        match effect:
            case StartRun(run):
                self._executor.start(run, self.site)
            case Deliver(batch):
                self._resources.host.notify("shadow-report", batch_data(self.id, batch))
            case Probe():
                self._resources.spawn(partial(self._probe, effect, self.setting.cwd))
            case TakeSnapshot():
                self._snapshots.take(effect, self.site)
            case DrainDone():
                if finish := self._drains.pop(effect.token, None):
                    finish(effect)

    def _tell_of_timeout(self, shadow_id: str) -> None:
        """Silence from a command would pass for success."""
        shadow = self.view.shadows.get(shadow_id)
        if shadow and shadow.part.tests_files:
            message = (
                f"The command of {shadow_id} was stopped after {shadow.timeout_seconds:g} seconds. "
                "Raise its timeout_seconds, or give it a quicker command."
            )
            self.announcer.warn_once(Problem(Level.ERROR, message))

    async def _probe(self, probe: Probe, cwd: str | None) -> None:
        self.feed(events.Probed(await stale_reports(probe.reports, cwd)))

    def _set_alarm(self) -> None:
        """An alarm that is left to ring too early does no harm, and saves a task on most turns."""
        deadline = self.core.deadline
        if deadline is None:
            return
        if self._alarm is None:
            self._alarm = trio.CancelScope(deadline=deadline)
            self._resources.spawn(partial(self._ring, self._alarm))
        elif deadline < self._alarm.deadline:
            self._alarm.deadline = deadline

    async def _ring(self, alarm: trio.CancelScope) -> None:
        with alarm:
            await trio.sleep_forever()
        self._alarm = None
        self.feed(events.Ticked())


def _root(catalog: Catalog, setting: AgentEnvironment) -> str | None:
    return setting.cwd and str(catalog.project_root or setting.cwd)
