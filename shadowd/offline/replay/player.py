"""Plays a transcript's events to a daemon, as its host would have."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from shadowd.daemon.calls import admit
from shadowd.daemon.daemon import Daemon
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.masking.text import mask
from shadowd.offline.replay.pace import Pace
from shadowd.protocol.jsonrpc import Later, Request, RpcError
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.transcripts.readers.turns import Event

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
