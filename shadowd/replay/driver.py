"""Plays one transcript to a daemon of its own, as its host would have."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeAlias

from shadowd.daemon.calls import call
from shadowd.daemon.daemon import Daemon, open_daemon
from shadowd.daemon.resources import ModelSource, Rehearsal
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.host import SessionLabel
from shadowd.domain.json import JsonObject
from shadowd.domain.notices import Notice
from shadowd.replay.counts import Counts
from shadowd.replay.pace import Pace
from shadowd.replay.readers.turns import Event
from shadowd.replay.sources import Source
from shadowd.replay.transcript import open_transcript
from shadowd.rpc.errors import RpcError
from shadowd.trajectory.masking import mask
from shadowd.views.tally import Tally, by_shadow, together
from shadowd.views.timeline import Timeline
from shadowd.views.words import count
from shadowd.wire.base import DEFAULT_SESSION

Notify: TypeAlias = Callable[[str, JsonObject], None]
_SEED = 0
# So that a turn's reports make one batch, whichever model happens to answer first.
_ENDLESS_WINDOW_MS = 86_400_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    home: Home
    catalog: Catalog
    cwd: Path | None = None
    speed: float | None = None
    """How much faster than recorded; None waits for the runs after each turn."""
    models: ModelSource | None = None
    keeps_everything: bool = False
    """Whether the timelines hold every entry and run, which takes memory in proportion."""

    @property
    def needs_model(self) -> bool:
        return any(shadow.enabled and shadow.needs_model for shadow in self.catalog.shadows)


@dataclass(frozen=True, slots=True)
class Replayed:
    file: str
    format: str
    counts: Counts
    timelines: list[Timeline]
    """One for each session in the file."""

    @property
    def tallies(self) -> dict[str, Tally]:
        return by_shadow(timeline.tallies for timeline in self.timelines)

    @property
    def summary(self) -> JsonObject:
        total = together(self.tallies.values())
        found = {"runs": total.runs, "reports": total.sent}
        return {"file": self.file, "format": self.format, **asdict(self.counts), **found}


class _Audience:
    """Stands in for the host and for the store."""

    def __init__(self, source: Source, plan: Plan, notify: Notify | None) -> None:
        self.timelines: dict[str, Timeline] = {}
        self._source = source
        self._plan = plan
        self._notify = notify

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None:
        if self._notify:
            self._notify(method, params)

    async def request(self, method: str, params: JsonObject) -> object:
        raise ConnectionError("A replay has no host.")

    def note(self, session: SessionLabel, notice: Notice) -> None:
        if session.id not in self.timelines:
            named = "" if session.session_id == DEFAULT_SESSION else f" ({session.session_id})"
            self.timelines[session.id] = Timeline(
                self._source.name + named,
                complete=self._plan.keeps_everything,
                names={shadow.id: shadow.name for shadow in self._plan.catalog.shadows},
            )
        self.timelines[session.id].add(notice)


async def replay(
    source: Source,
    plan: Plan,
    *,
    notify: Notify | None = None,
    on_turn: Callable[[], None] = lambda: None,
) -> Replayed:
    """`notify` gets what `serve` would send. Raises `InvalidInputError` for an unreadable file."""
    catalog, counts, audience = plan.catalog, Counts(), _Audience(source, plan, notify)
    if plan.speed is None:
        config = replace(catalog.config, result_batch_window_ms=_ENDLESS_WINDOW_MS)
        catalog = replace(catalog, config=config)
    rehearsal = Rehearsal(
        catalog=lambda _: catalog, journal=audience, models=plan.models, sends_events=bool(notify)
    )
    seed = _SEED if catalog.config.random_seed is None else None
    with open_transcript(source.path, source.name) as transcript:
        async with open_daemon(
            plan.home, audience, seed=seed, recorder=counts, rehearsal=rehearsal
        ) as daemon:
            daemon.resources.default_cwd = str(plan.cwd) if plan.cwd else None
            pace = Pace(daemon, plan.speed)
            for event in transcript.events():
                await pace.before(event.at)
                counts.skipped_lines += not await _play(daemon, event)
                if event.method == "turn_end":
                    await pace.after_turn()
                    on_turn()
            await pace.settle()
        counts.skipped_lines += transcript.skipped_lines
    timelines = list(audience.timelines.values()) or [Timeline(source.name)]
    timelines[0].details = _details(transcript.format, counts)
    return Replayed(source.name, transcript.format, counts, timelines)


async def _play(daemon: Daemon, event: Event) -> bool:
    method, params, _ = event
    if method in ("session_start", "session_update"):
        # A transcript does not get to choose which files the Shadows may read.
        params = {**params, "cwd": daemon.resources.default_cwd}
    try:
        await call(daemon, method, params)
    except RpcError as error:
        problem = Problem(Level.ERROR, mask(f"A {method} event was skipped. {error}"))
        daemon.diagnose(problem, DEFAULT_SESSION)
        return False
    return True


def _details(format_name: str, counts: Counts) -> list[str]:
    numbers = {
        "prompt": counts.prompts,
        "model call": counts.model_calls,
        "tool call": counts.tool_calls,
        "compaction": counts.compactions,
        "interrupt": counts.interrupts,
        "skipped line": counts.skipped_lines,
    }
    return [format_name, *(count(number, noun) for noun, number in numbers.items() if number)]
