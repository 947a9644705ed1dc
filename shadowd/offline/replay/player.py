"""Plays a transcript's events to a daemon, as its host would have sent them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import trio

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.methods import handle
from shadowd.domain.codes import Level
from shadowd.domain.config import Config
from shadowd.domain.errors import InvalidInputError, Problem
from shadowd.domain.messages import Prompt
from shadowd.domain.text import count
from shadowd.intake.intake import Intake
from shadowd.masking.text import mask
from shadowd.protocol.jsonrpc import Later, Request, RpcError
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.transcripts.readers.turns import Event

_LONGEST_IDLE_SECONDS = 10
_EVENTS_PER_CHECKPOINT = 100
# The runs' own timeouts end the wait long before this.
_DRAIN_SECONDS = 86_400


class Pace:
    """Times the events: as recorded if there is a `speed`, or else after each turn's runs."""

    def __init__(self, daemon: Daemon, speed: float | None) -> None:
        self._daemon = daemon
        self._speed = speed
        self._clock: float | None = None
        self._events = 0

    async def before(self, at: float | None) -> None:
        """Wait until it is time for an event that was recorded at this time."""
        self._events += 1
        if self._events % _EVENTS_PER_CHECKPOINT == 0:
            await trio.lowlevel.checkpoint()
        if self._speed is None or at is None:
            return
        if self._clock is not None and at > self._clock:
            await self._sleep((at - self._clock) / self._speed)
        self._clock = max(at, self._clock or at)

    async def after_turn(self) -> None:
        if self._clock is None:
            await self.settle()

    async def settle(self) -> None:
        """Wait until every run has ended and its reports have gone out."""
        for live in list(self._daemon.sessions.values()):
            if live.has_deadline and callable(wait := live.drain(_DRAIN_SECONDS, takes=False)):
                await wait()

    async def _sleep(self, seconds: float) -> None:
        """A long pause is cut short once no run is active, because the rest changes nothing."""
        end = trio.current_time() + seconds
        while True:
            await trio.sleep_until(min(end, trio.current_time() + _LONGEST_IDLE_SECONDS))
            idle = all(live.view.is_quiet for live in self._daemon.sessions.values())
            if idle or trio.current_time() >= end:
                return


async def play(
    stream: Iterable[Event], daemon: Daemon, pace: Pace, on_turn: Callable[[], None]
) -> int:
    """Returns how many events the daemon refused."""
    refused = 0
    for event in stream:
        await pace.before(event.at)
        try:
            await _send(event, daemon)
        except RpcError as error:
            refused += 1
            problem = Problem(Level.ERROR, mask(f"A {event.method} event was skipped. {error}"))
            daemon.diagnose(problem, DEFAULT_SESSION)
        daemon.services.background.run_deferred()
        if event.method == "turn_end":
            await pace.after_turn()
            on_turn()
    await pace.settle()
    return refused


async def _send(event: Event, daemon: Daemon) -> None:
    params = dict(event.params)
    if event.method not in ("session_start", "session_update"):
        if isinstance(outcome := handle(daemon, Request(event.method, params)), Later):
            await outcome.wait()
        return
    # A transcript does not get to choose which files the Shadows may read.
    handle(daemon, Request(event.method, params | {"cwd": daemon.resources.default_cwd}))
    # The agent's paths start from the folder where it first worked, perhaps on another machine.
    live = daemon.session(params.get("session_id") or DEFAULT_SESSION)
    if isinstance(cwd := params.get("cwd"), str) and not live.view.setting.recorded_cwd:
        live.describe(replace(live.view.setting, recorded_cwd=cwd))


def only_prompt(number: int, stream: Iterable[Event], daemon: Daemon, name: str) -> Iterator[Event]:
    """Yield the events up to the end of this prompt. Shadows are paused until it starts."""
    prompts = 0
    for event in stream:
        opens_prompt = _is_prompt(event)
        prompts += opens_prompt
        if prompts > number:
            return
        for live in list(daemon.sessions.values()):
            if prompts < number and not live.view.paused:
                live.feed(events.PauseSet(True))
            elif prompts == number and opens_prompt:
                live.feed(events.Skipped())
                live.feed(events.PauseSet(False))
        # Earlier events lose their times, so that they are played without waiting.
        yield event if prompts == number else event._replace(at=None)
    if prompts < number:
        raise InvalidInputError(f"{name} has {count(prompts, 'prompt')}, so no --prompt {number}")


def _is_prompt(event: Event) -> bool:
    if event.method != "message" or event.params.get("role") != "user":
        return False
    return any(isinstance(each, Prompt) for each in Intake().sanitize(event.params, Config()))
