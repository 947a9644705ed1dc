"""Plays a transcript's events to a daemon, as its host would have."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import trio

from shadowd.core import events
from shadowd.daemon.calls import admit
from shadowd.daemon.daemon import Daemon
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
    """With a `speed`, the recorded times hold. Otherwise each turn waits for its runs."""

    def __init__(self, daemon: Daemon, speed: float | None) -> None:
        self._daemon = daemon
        self._speed = speed
        self._clock: float | None = None
        self._events = 0

    async def before(self, at: float | None) -> None:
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
            # A running Shadow has a timeout, and a waiting report has its batch window.
            is_busy = live.core.deadline is not None
            if is_busy and callable(wait := live.drain(_DRAIN_SECONDS, takes=False)):
                await wait()

    async def _sleep(self, seconds: float) -> None:
        """The person's lunch break changes nothing once no run is left, and is cut short."""
        end = trio.current_time() + seconds
        while True:
            await trio.sleep_until(min(end, trio.current_time() + _LONGEST_IDLE_SECONDS))
            idle = all(live.view.is_quiet for live in self._daemon.sessions.values())
            if idle or trio.current_time() >= end:
                return


_Admitted: TypeAlias = tuple[Event, Callable[[], object] | RpcError]
_DESCRIBING = ("session_start", "session_update")


async def play(
    stretches: Iterable[list[Event]], daemon: Daemon, pace: Pace, on_turn: Callable[[], None]
) -> int:
    """Returns how many events the daemon refused."""
    refused = 0
    for event, carry_out in _admissions(stretches, daemon):
        await pace.before(event.at)
        try:
            if isinstance(carry_out, RpcError):
                raise carry_out
            outcome = carry_out()
            if event.method in _DESCRIBING:
                _note_folder(daemon, event)
            if isinstance(outcome, Later):
                await outcome.wait()
        except RpcError as error:
            refused += 1
            problem = Problem(Level.ERROR, mask(f"A {event.method} event was skipped. {error}"))
            daemon.diagnose(problem, DEFAULT_SESSION)
        daemon.resources.catch_up()
        if event.method == "turn_end":
            await pace.after_turn()
            on_turn()
    await pace.settle()
    return refused


def _admissions(stretches: Iterable[list[Event]], daemon: Daemon) -> Iterator[_Admitted]:
    for stretch in stretches:
        ahead = []
        for event in stretch:
            if _may_go_ahead(daemon, event):
                ahead.append(_admit(daemon, event))
            else:
                yield from ahead
                ahead = []
                yield _admit(daemon, event)
        yield from ahead


def _may_go_ahead(daemon: Daemon, event: Event) -> bool:
    """Whether it can be admitted early unnoticed, and later ones before it is carried out."""
    session_id = event.params.get("session_id", DEFAULT_SESSION)
    is_open = isinstance(session_id, str) and session_id in daemon.sessions
    return is_open and event.method in ("message", "turn_end")


def _admit(daemon: Daemon, event: Event) -> _Admitted:
    params = dict(event.params)
    if event.method in _DESCRIBING:
        # A transcript does not get to choose which files the Shadows may read.
        params["cwd"] = daemon.resources.default_cwd
    try:
        return event, admit(daemon, Request(event.method, params))
    except RpcError as error:
        return event, error


def _note_folder(daemon: Daemon, event: Event) -> None:
    """The agent's paths start from where it first worked, which may be another machine."""
    live = daemon.session(event.params.get("session_id") or DEFAULT_SESSION)
    if isinstance(cwd := event.params.get("cwd"), str) and not live.setting.recorded_cwd:
        live.describe(replace(live.setting, recorded_cwd=cwd))


def only_prompt(
    number: int, stream: Iterable[Event], daemon: Daemon, name: str
) -> Iterator[list[Event]]:
    """One event at a time, so that each has been carried out before the next is looked at."""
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
        # Without its time, since nobody wants to wait through the context at the recorded pace.
        yield [event if prompts == number else event._replace(at=None)]
    if prompts < number:
        raise InvalidInputError(f"{name} has {count(prompts, 'prompt')}, so no --prompt {number}")


def _is_prompt(event: Event) -> bool:
    if event.method != "message" or event.params.get("role") != "user":
        return False
    return any(isinstance(each, Prompt) for each in Intake().sanitize(event.params, Config()))
