"""One transcript's replay: a daemon of its own, and what came of it."""

from collections.abc import Callable
from dataclasses import asdict, field, replace
from functools import partial
from pathlib import Path

from shadowd.core import events
from shadowd.core.effects import Deliver, Effect
from shadowd.core.session import Session
from shadowd.daemon.announcer import Announcer
from shadowd.daemon.daemon import open_daemon
from shadowd.daemon.resources import ModelSource, ReplaySetup, Resources
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import Notice
from shadowd.domain.text import count
from shadowd.domain.types import JsonObject, frozen
from shadowd.offline.replay.counts import Counts
from shadowd.offline.replay.exact import verify
from shadowd.offline.replay.listener import Notify, ReplayListener
from shadowd.offline.replay.one_prompt import only_prompt
from shadowd.offline.replay.pace import Pace
from shadowd.offline.replay.player import play
from shadowd.offline.replay.sources import Source
from shadowd.protocol.reports import batch_data
from shadowd.store.totals import Totals, by_shadow, together
from shadowd.transcripts.transcript import open_transcript
from shadowd.views.timeline import Timeline
from shadowd.views.words import shortfalls

# So that a turn's reports make one batch, whichever model happens to answer first.
_ENDLESS_WINDOW_MS = 86_400_000


@frozen(kw_only=True)
class Plan:
    home: Home
    catalog: Catalog = field(default_factory=Catalog)
    cwd: Path | None = None
    speed: float | None = None
    """How much faster than recorded; None waits for the runs after each turn."""
    exact: bool = False
    """Check a recording against the core, and run no Shadow."""
    models: ModelSource | None = None
    prompt: int | None = None
    """Review only this one, counted from 1."""
    in_turn: bool = False
    """Replay one file after another, even if there are models to wait for."""
    keeps_everything: bool = False
    """Whether the timelines hold every entry and run, which takes memory in proportion."""

    @property
    def needs_model(self) -> bool:
        return any(shadow.enabled and shadow.needs_model for shadow in self.catalog.shadows)


@frozen
class Replayed:
    file: str
    format: str
    counts: Counts
    timelines: list[Timeline]
    """One for each session in the file."""
    difference: str | None
    """Where an exact replay first decided otherwise than the recording."""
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
    source: Source, plan: Plan, notify: Notify | None, on_turn: Callable[[], None]
) -> Replayed:
    """`notify` gets what `serve` would send. Raises `InvalidInputError` for an unreadable file."""
    catalog, counts, difference, warning = plan.catalog, Counts(), None, None
    if plan.speed is None:
        config = replace(catalog.config, result_batch_window_ms=_ENDLESS_WINDOW_MS)
        catalog = replace(catalog, config=config)
    listener = ReplayListener(source.name, notify, complete=plan.keeps_everything)
    listener.introduce(catalog.shadows)
    setup = ReplaySetup(
        catalog=lambda _: catalog, journal=listener, models=plan.models, sends_events=bool(notify)
    )
    opening = partial(open_daemon, plan.home, listener, recorder=counts, replay=setup)
    if plan.exact:
        async with opening() as daemon:
            difference = _reproduce(source, daemon.resources, listener, counts)
        format_name = "recording"
    else:
        with open_transcript(source.path, source.name) as transcript:
            # One seed for all would have every session of an eval roll alike.
            seed = transcript.checksum if catalog.config.random_seed is None else None
            async with opening(seed=seed) as daemon:
                daemon.resources.default_cwd = str(plan.cwd) if plan.cwd else None
                stretches = (
                    transcript.stretches()
                    if plan.prompt is None
                    else only_prompt(plan.prompt, transcript.events(), daemon, source.name)
                )
                refused = await play(stretches, daemon, Pace(daemon, plan.speed), on_turn)
            counts.skipped_lines = refused + transcript.skipped_lines
            format_name, warning = transcript.format, transcript.warning
    timelines = listener.timelines
    timelines[0].details = _details(format_name, counts)
    return Replayed(source.name, format_name, counts, timelines, difference, warning)


def _reproduce(
    source: Source, resources: Resources, listener: ReplayListener, counts: Counts
) -> str | None:
    """The core alone decides. The daemon only tells the listener, as it told the host then."""
    announcers: dict[str, Announcer] = {}

    def observe(
        label: SessionLabel, session: Session, event: events.Event, effects: list[Effect]
    ) -> None:
        counts.add(event)
        if isinstance(event, events.Configured):
            listener.introduce(event.shadows)
        if label.id not in announcers:
            announcers[label.id] = Announcer(resources, session.view, label)
        for effect in effects:
            if isinstance(effect, Notice):
                announcers[label.id].announce(effect)
            elif isinstance(effect, Deliver):
                resources.host.notify("shadow-report", batch_data(label.session_id, effect.batch))
        if isinstance(event, events.Closed):
            del announcers[label.id]

    comparison = verify(source.path, observe)
    counts.skipped_lines = comparison.skipped_lines
    return comparison.difference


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
