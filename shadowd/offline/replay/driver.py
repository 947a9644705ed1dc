"""Replays one transcript on a daemon of its own, and collects the result."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import trio

from shadowd.core import events
from shadowd.core.effects import Deliver, Effect
from shadowd.core.session import Session
from shadowd.daemon.announcer import Announcer
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.live import Resources
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.calls import ToolResult
from shadowd.domain.host import HostTraits, SessionLabel
from shadowd.domain.messages import AgentMessage, Prompt
from shadowd.domain.notices import Notice
from shadowd.domain.shadow import Shadow, ShadowKind
from shadowd.domain.text import count
from shadowd.domain.types import JsonObject, frozen
from shadowd.offline.replay.exact import verify
from shadowd.offline.replay.inputs import TranscriptFile
from shadowd.offline.replay.player import Pace, only_prompt, play
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.runs.context import ModelSource, NoHost, RunServices
from shadowd.store.totals import Totals, by_shadow, together
from shadowd.transcripts.transcript import Transcript, open_transcript
from shadowd.views.timeline import Timeline
from shadowd.views.words import shortfalls

Notify: TypeAlias = Callable[[str, JsonObject], None]
# A replay runs no command, because the project is no longer as it was in the session.
_REPLAYED_KINDS = (ShadowKind.MODEL, ShadowKind.CHECK, ShadowKind.PATTERN)
_ENDLESS_WINDOW_MS = 86_400_000


@dataclass(slots=True)
class EventCounts:
    """What a transcript held. It is counted from the core's events, so every format agrees."""

    prompts: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tool_results: int = 0
    compactions: int = 0
    interrupts: int = 0
    skipped_lines: int = 0

    def observe(self, event: events.Event, _effects: Sequence[Effect]) -> None:
        match event:
            case AgentMessage():
                self.model_calls += 1
                self.tool_calls += len(event.calls)
            case ToolResult():
                self.tool_results += 1
            case Prompt():
                self.prompts += 1
            case events.Aborted():
                self.interrupts += 1
            case events.HistoryReplaced(events.HistoryReason.COMPACTION):
                self.compactions += 1


class ReplayListener(NoHost):
    """Takes the place of the host and of the store, and builds a timeline for each session."""

    def __init__(self, title: str, notify: Notify | None, *, complete: bool) -> None:
        self._title = title
        self._names: dict[str, str] = {}
        self._notify = notify
        self._complete = complete
        self._timelines: dict[str, Timeline] = {}

    @property
    def timelines(self) -> list[Timeline]:
        """One timeline for each session, or a single empty one if there was no session."""
        return list(self._timelines.values()) or [Timeline(self._title)]

    def introduce(self, shadows: Sequence[Shadow]) -> None:
        """Remember the Shadows' names, so that a timeline can name one that never runs."""
        self._names = {shadow.id: shadow.name for shadow in shadows}

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None:
        if self._notify:
            self._notify(method, params)

    def note(self, session: SessionLabel, notice: Notice) -> None:
        if session.id not in self._timelines:
            named = "" if session.session_id == DEFAULT_SESSION else f" ({session.session_id})"
            self._timelines[session.id] = Timeline(
                self._title + named, complete=self._complete, names=self._names
            )
        self._timelines[session.id].add(notice)


@frozen(kw_only=True)
class ReplayPlan:
    home: Home
    catalog: Catalog = field(default_factory=Catalog)
    cwd: Path | None = None
    speed: float | None = None
    """How many times faster than recorded to play. With None, each turn waits for its runs."""
    exact: bool = False
    """Check a recording against the core, and run no Shadow."""
    models: ModelSource | None = None
    prompt: int | None = None
    """The number of the only prompt to review, counted from 1."""
    in_turn: bool = False
    """Replay one file after another, even if there are models to wait for."""
    keeps_everything: bool = False
    """Whether the timelines hold every entry and run, which takes memory in proportion."""

    @property
    def needs_model(self) -> bool:
        return any(shadow.enabled and shadow.needs_model for shadow in self.catalog.shadows)

    def dry_run(self, models: ModelSource) -> "ReplayPlan":
        """The same plan with models that send nothing, and with no debug logs."""
        unlogged = tuple(replace(shadow, debug=False) for shadow in self.catalog.shadows)
        return replace(self, catalog=replace(self.catalog, shadows=unlogged), models=models)


@frozen
class Replayed:
    file: str
    format: str
    counts: EventCounts
    timelines: list[Timeline]
    """One timeline for each session in the file."""
    difference: str | None
    """Describes the first decision of an exact replay that differs from the recording."""
    warning: str | None = None

    @property
    def tallies(self) -> dict[str, Totals]:
        return by_shadow(timeline.tallies for timeline in self.timelines)

    @property
    def summary(self) -> JsonObject:
        total = together(self.tallies.values())
        found = {"runs": total.runs, "reports": total.sent}
        rare = {
            "hints": total.hints,
            "failed_runs": total.unfinished,
            "runs_over_budget": sum(total.over_budget.values()),
            "incomplete": list(shortfalls(self.tallies.values())),
        }
        present = {key: value for key, value in rare.items() if value}
        return {"file": self.file, "format": self.format, **asdict(self.counts), **found, **present}


async def replay(
    source: TranscriptFile, plan: ReplayPlan, notify: Notify | None, on_turn: Callable[[], None]
) -> Replayed:
    """Replay a file, or raise `InvalidInputError`. `notify` gets what `serve` would send a host."""
    counts, difference, warning = EventCounts(), None, None
    listener = ReplayListener(source.name, notify, complete=plan.keeps_everything)
    listener.introduce(plan.catalog.shadows)
    if plan.exact:
        format_name, difference = "recording", _reproduce(source, listener, counts)
    else:
        with open_transcript(source.path, source.name) as transcript:
            async with _open_daemon(plan, transcript, listener, counts) as daemon:
                stream = transcript.events()
                if plan.prompt is not None:
                    stream = only_prompt(plan.prompt, stream, daemon, source.name)
                refused = await play(stream, daemon, Pace(daemon, plan.speed), on_turn)
            counts.skipped_lines = refused + transcript.skipped_lines
            format_name, warning = transcript.format, transcript.warning
    timelines = listener.timelines
    timelines[0].details = _details(format_name, counts)
    return Replayed(source.name, format_name, counts, timelines, difference, warning)


@asynccontextmanager
async def _open_daemon(
    plan: ReplayPlan, transcript: Transcript, listener: ReplayListener, counts: EventCounts
) -> AsyncIterator[Daemon]:
    """Put together a daemon that has no store, takes no snapshots and changes no file."""
    config = plan.catalog.config
    discovery = replace(config.discovery, capability_prediction=False, action_prediction=False)
    config = replace(config, snapshots=False, discovery=discovery)
    if plan.speed is None:
        # With this setting, a turn's reports make one batch, whichever model answers first.
        config = replace(config, result_batch_window_ms=_ENDLESS_WINDOW_MS)
    catalog = replace(plan.catalog, config=config)
    async with trio.open_nursery() as nursery:
        services = RunServices(
            nursery,
            plan.home,
            listener,
            store=None,
            warn=lambda problem: daemon.warn(problem),
            kinds=_REPLAYED_KINDS,
            read_only_tools=True,
            model_source=plan.models,
        )
        resources = Resources(
            services=services,
            catalog=lambda _: catalog,
            journal=listener,
            default_cwd=str(plan.cwd) if plan.cwd else None,
            # With one seed for all files, every session of an eval would get the same rolls.
            seed=transcript.checksum if config.random_seed is None else None,
            observers=lambda _: [counts.observe],
        )
        daemon: Daemon = Daemon(resources, Library(plan.home), HostTraits(shows_reports=False))
        async with services.open():
            with closing(daemon):
                yield daemon


def _reproduce(source: TranscriptFile, listener: ReplayListener, counts: EventCounts) -> str | None:
    """Feed a recording to the core alone, and return the first decision that differs."""
    announcers: dict[str, Announcer] = {}

    def observe(
        label: SessionLabel, session: Session, event: events.Event, effects: list[Effect]
    ) -> None:
        counts.observe(event, effects)
        if isinstance(event, events.Configured):
            listener.introduce(event.shadows)
        if label.id not in announcers:
            announcers[label.id] = Announcer(listener, listener, session.view, label)
        for effect in effects:
            if isinstance(effect, Notice):
                announcers[label.id].announce(effect)
            elif isinstance(effect, Deliver):
                announcers[label.id].deliver(effect.batch)
        if isinstance(event, events.Closed):
            del announcers[label.id]

    comparison = verify(source.path, observe)
    counts.skipped_lines = comparison.skipped_lines
    return comparison.difference


def _details(format_name: str, counts: EventCounts) -> list[str]:
    numbers = {
        "prompt": counts.prompts,
        "model call": counts.model_calls,
        "tool call": counts.tool_calls,
        "compaction": counts.compactions,
        "interrupt": counts.interrupts,
        "skipped line": counts.skipped_lines,
    }
    return [format_name, *(count(number, noun) for noun, number in numbers.items() if number)]
