"""Connects a core session to the outside: it feeds the core events and carries out the effects."""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

import trio

from shadowd.core import events
from shadowd.core.effects import Deliver, DrainDone, Effect, Probe, StartRun, TakeSnapshot
from shadowd.core.session import Session
from shadowd.daemon.announcer import Announcer
from shadowd.daemon.project_effects import Snapshots, answer_probe
from shadowd.definitions.catalog import Catalog
from shadowd.domain.codes import Reason
from shadowd.domain.config import Services
from shadowd.domain.errors import UnavailableError, log_bug
from shadowd.domain.findings import Finding
from shadowd.domain.host import AgentEnvironment, HostTraits, SessionLabel
from shadowd.domain.messages import Prompt
from shadowd.domain.notices import Notice, RunEnded
from shadowd.domain.ports import Journal
from shadowd.domain.reports import Report
from shadowd.domain.shadow import Sight
from shadowd.domain.snapshots import Loss
from shadowd.domain.types import frozen
from shadowd.intake.intake import Intake
from shadowd.intake.shapes import well_formed
from shadowd.runs.context import RunContext, RunServices, remember_keys
from shadowd.runs.runner import SessionRunner
from shadowd.runs.work_trees import in_latest_tree
from shadowd.store.folder_findings import FolderFindings

if TYPE_CHECKING:
    from shadowd.daemon.gate import Gate
    from shadowd.discovery.session import Discovery

Observer: TypeAlias = Callable[[events.Event, Sequence[Effect]], None]
"""Is called with each event and its effects, before any batch of reports goes to the host."""

_EVENTS_THAT_SEND_REPORTS = (Prompt, events.DrainRequested, events.RunFinished)
_DRAIN_GRACE_SECONDS = 5
_COUNT_SECONDS = 1


class Recorder(Protocol):
    def record(
        self,
        session: str,
        name: str,
        now: float,
        event: events.Event | events.Opened,
        effects: Sequence[Effect],
    ) -> None:
        """Never raises and never blocks."""


@frozen(kw_only=True)
class Resources:
    """The parts that the sessions of one daemon share. `serve` and `replay` choose their own."""

    services: RunServices
    catalog: Callable[[Path | None], Catalog]
    """Returns the definitions and config for a folder, as the same object until they change."""
    journal: Journal
    default_cwd: str | None
    seed: int | None = None
    recorder: Recorder | None = None
    observers: Callable[["LiveSession"], Iterable[Observer]] = lambda _: ()
    """Makes the observers of a new session."""
    dropped_events: Callable[[], int] = lambda: 0
    left_unreviewed: dict[str | None, events.ChangesInherited] = field(default_factory=dict)
    """The changes that an ended session left for the next one to review, by project root."""


class LiveSession:
    def __init__(
        self, session_id: str, resources: Resources, client: str, traits: HostTraits
    ) -> None:
        """Call `describe` next, which loads the session's definitions and config."""
        seed = secrets.randbits(32) if resources.seed is None else resources.seed
        opened = events.Opened(traits, secrets.token_hex(6), seed)
        label = SessionLabel(
            id=opened.nonce,
            session_id=session_id,
            client=client,
            project="",
            confirms_reports=traits.confirms_reports,
        )
        self._resources = resources
        self._services = resources.services
        self._core = Session(opened)
        self._runner = SessionRunner()
        self._marks_in_core: tuple[Report, ...] = ()
        self._drains: dict[int, trio.MemorySendChannel[DrainDone]] = {}
        self._drain_tokens = count()
        self._alarm: trio.CancelScope | None = None
        self._event_came = trio.lowlevel.ParkingLot()
        self._closed = False
        self._has_had_prompt = False
        self.id = session_id
        self.view = self._core.view
        self.intake = Intake()
        self.catalog = Catalog()
        self.keeps_outputs = False
        self.announcer = Announcer(self._services.host, resources.journal, self.view, label)
        self._snapshots = Snapshots(
            self._services, session_id, self.announcer.warn_once, resources.catalog
        )
        self.discovery: Discovery | None = None
        self.gate: Gate | None = None
        self.proposed_patterns: dict[str, Callable[[], None]] = {}
        """For each rule whose pattern the person has seen, the function that accepts it."""
        self.observers = list(resources.observers(self))
        if resources.recorder:
            resources.recorder.record(opened.nonce, session_id, trio.current_time(), opened, ())

    @property
    def is_closed(self) -> bool:
        return self._closed

    @property
    def has_deadline(self) -> bool:
        """Whether a run is active or a report waits for its batch, since each has a time limit."""
        return self._core.deadline is not None

    @property
    def awaits_snapshot(self) -> bool:
        return self.view.awaited_snapshot is not None

    async def snapshot_taken(self) -> None:
        """Wait until the snapshots asked for so far are taken or given up. Bound this wait."""
        number = self.view.awaited_snapshot or 0
        while not self.view.has_snapshot(number):
            await self.next_event()

    async def next_event(self) -> None:
        """Wait until the core has handled another event. Bound this wait."""
        await self._event_came.park()

    def agents_files(self) -> dict[str, str]:
        """Maps the absolute path of each file that is wholly the agent's work to its blob id."""
        return self._snapshots.agents_files()

    @property
    def work_setting(self) -> AgentEnvironment:
        """The agent's environment, in the work tree where it last changed a file."""
        return in_latest_tree(self.view.setting, self.view.changes_since(0))

    async def findings(self, *, settled_too: bool = False) -> list[Finding]:
        """The project's findings, as the work tree in which the agent works sees them."""
        store, root = self._services.store, self.work_setting.root
        if store is None:
            raise UnavailableError("A replay keeps no findings.")
        return await store.query(
            lambda db: FolderFindings(db, root).listed(settled_too=settled_too) if root else []
        )

    async def count_findings(self) -> None:
        """Bring the status line's count up to date. If the store is slow, the old count stays."""
        with trio.move_on_after(_COUNT_SECONDS), suppress(UnavailableError, OSError):
            if (found := await self.findings()) != list(self.announcer.open_findings):
                self.announcer.open_findings = found
                for observer in self.observers:
                    _guarded(observer, events.Ticked(), ())

    def run_context(self) -> RunContext:
        return RunContext(
            services=self._services,
            session=self.announcer.label,
            catalog=self.catalog,
            traits=self.view.traits,
            warn=self.announcer.warn_once,
            is_over_budget=lambda: self.view.spent_budget is not None,
            differ=self._snapshots.differ,
            all_changes=partial(self.view.changes_since, 0),
            count_findings=self.count_findings,
        )

    def feed(self, event: events.Event) -> list[Effect]:
        """Hand the core an event, and carry out what it asks for."""
        if self._closed:
            return []
        if self.catalog.config.daily_budget_usd is not None:
            spent = self._services.spending.today
            if spent != self.view.spent_today:
                self._step(events.SpentToday(spent))
        if isinstance(event, Prompt):
            self._before_prompt()
        if self._may_send_report(event):
            marked = self._services.marked_wrong.read(self.announcer.label.project)
            if (wrong := tuple(feedback.report for feedback in marked)) != self._marks_in_core:
                self._marks_in_core = wrong
                self._step(events.MarksChanged(wrong))
        effects = self._step(event)
        is_over = self.view.has_ended and not (self.view.running or self.view.queued)
        if is_over and not self._closed:
            self.close(Reason.SESSION_ENDED)
        return effects

    def describe(self, setting: AgentEnvironment) -> None:
        """Tell the core about the agent's environment, and about the files that apply there."""
        catalog = self._catalog_for(setting)
        root = setting.cwd and str(catalog.project_root or setting.cwd)
        is_new, self.catalog = catalog is not self.catalog, catalog
        if is_new:
            self.announcer.label = replace(self.announcer.label, project=well_formed(root or ""))
        self.feed(events.Described(replace(setting, root=root)))
        if is_new:
            self._configure(catalog)

    def reload(self) -> None:
        """Take up any change to the definitions and config."""
        if self._catalog_for(self.view.setting) is not self.catalog:
            self.describe(self.view.setting)

    def drain(
        self, seconds: float, *, takes: bool
    ) -> DrainDone | Callable[[], Awaitable[DrainDone]]:
        """Returns the outcome if there is nothing to wait for, or else a function to await."""
        if self._closed:
            return DrainDone(0, quiet=True, running=(), batches=())
        token = next(self._drain_tokens)
        for effect in self.feed(events.DrainRequested(token, seconds, takes)):
            if isinstance(effect, DrainDone) and effect.token == token:
                return effect
        self._drains[token], outcome = trio.open_memory_channel[DrainDone](1)

        async def wait() -> DrainDone:
            # The core answers within `seconds`. This limit is reached only if the core has a bug.
            with trio.move_on_after(seconds + _DRAIN_GRACE_SECONDS):
                return await outcome.receive()
            running = tuple(run.id for run in self.view.running)
            return DrainDone(token, quiet=False, running=running, batches=())

        return wait

    def close(self, reason: Reason) -> None:
        if self._closed:
            return
        self._closed = True
        self._step(events.Closed(reason))
        changes = (change.what for change in self.view.unreviewed_changes)
        if left := tuple(what for what in changes if not isinstance(what, Loss)):
            self._resources.left_unreviewed[self.view.setting.root] = events.ChangesInherited(left)
        self._snapshots.close(may_resume=reason is not Reason.SESSION_ENDED)
        # Observers refer back to the session, and that cycle would delay freeing its memory.
        self.observers, self.gate = [], None
        if self._alarm:
            self._alarm.cancel()

    def _before_prompt(self) -> None:
        if not self._has_had_prompt:
            self._has_had_prompt = True
            if inherited := self._resources.left_unreviewed.pop(self.view.setting.root, None):
                self._step(inherited)
        elif not self.view.has_snapshots:
            self._snapshots.follow(self.catalog, self.feed)  # There may be a repository by now.

    def _catalog_for(self, setting: AgentEnvironment) -> Catalog:
        """Load the definitions and config for the agent's folder.

        If the agent moves to a folder that the session's snapshots cover, the session keeps its
        project.
        """
        there = self._resources.catalog(None if setting.cwd is None else Path(setting.cwd))
        root = self.catalog.project_root
        if there.project_root == root or not self._snapshots.reaches(there.project_root):
            return there
        here = self._resources.catalog(root)
        # A setting that restricts shadowd in the new folder applies at once. Any Shadows that the
        # folder adds are loaded only at the next prompt.
        has_same_rules = there.limits == here.limits
        keeps_shadows = all(shadow in there.shadows for shadow in here.shadows)
        may_wait = self.view.agent_is_working or len(there.shadows) == len(here.shadows)
        return here if has_same_rules and keeps_shadows and may_wait else there

    def _may_send_report(self, event: events.Event) -> bool:
        """Whether the event may send a report, so that the core needs the latest feedback first."""
        if isinstance(event, events.RunFinished) and event.result.findings:
            return True
        return isinstance(event, _EVENTS_THAT_SEND_REPORTS) and self.view.has_waiting_reports

    def _configure(self, catalog: Catalog) -> None:
        remember_keys(catalog.config)
        self.keeps_outputs = not catalog.withholds_outputs and any(
            shadow.enabled and Sight.OUTPUTS in shadow.model_part.sees for shadow in catalog.shadows
        )
        # Events may be recorded, so the core gets no headers or URLs, which may hold secrets.
        config = replace(catalog.config, providers={}, services=Services())
        if self._resources.seed is not None:
            config = replace(config, random_seed=self._resources.seed)
        self.feed(events.Configured(config, catalog.shadows, catalog.models_blocked))
        self.announcer.files_changed(catalog.problems)
        self._snapshots.follow(catalog, self.feed)

    def _step(self, event: events.Event) -> list[Effect]:
        now = trio.current_time()
        effects = self._core.handle(event, now)
        if recorder := self._resources.recorder:
            recorder.record(self.announcer.label.id, self.id, now, event, effects)
        for effect in effects:
            if type(effect) is not Deliver:
                _guarded(self._carry_out, effect)
        for observer in self.observers:
            _guarded(observer, event, effects)
        # A batch is sent after every event about it, so that a client may stop reading there.
        for effect in effects:
            if type(effect) is Deliver:
                _guarded(self.announcer.deliver, effect.batch)
        if self._event_came:
            self._event_came.unpark_all()
        self._set_alarm()
        return effects

    def _carry_out(self, effect: Effect) -> None:
        if isinstance(effect, Notice):
            if isinstance(effect, RunEnded):
                self._runner.stop(effect)
            self.announcer.announce(effect)
            return
        match effect:
            case StartRun(run):
                if not run.shadow.part.tests_files:
                    changes = self.view.changes_since(0)
                    run = replace(run, setting=in_latest_tree(run.setting, changes))
                self._runner.start(run, self.run_context(), self.feed)
            case Probe(reports):
                setting, store = self.work_setting, self._services.store
                probe = partial(answer_probe, reports, setting, store, self.feed)
                self._services.background.spawn(probe)
            case TakeSnapshot():
                self._snapshots.take(effect, self.feed)
            case DrainDone() if effect.token in self._drains:
                self._drains.pop(effect.token).send_nowait(effect)

    def _set_alarm(self) -> None:
        """Schedule the next tick. An earlier alarm is kept, since an early tick does no harm."""
        deadline = self._core.deadline
        if deadline is None:
            return
        if self._alarm is None:
            self._alarm = trio.CancelScope(deadline=deadline)
            self._services.background.spawn(partial(self._tick_at, self._alarm))
        elif deadline < self._alarm.deadline:
            self._alarm.deadline = deadline

    async def _tick_at(self, alarm: trio.CancelScope) -> None:
        with alarm:
            await trio.sleep_forever()
        self._alarm = None
        self.feed(events.Ticked())


def _guarded(call: Callable[..., None], *arguments: object) -> None:
    """A bug in one effect or observer must not lose the rest, such as the answer to a drain."""
    try:
        call(*arguments)
    except Exception as error:
        log_bug(error)
