"""Carrying out what a person asks for on a dashboard."""

import os
import time
from contextlib import suppress
from functools import partial

import trio

from shadowd.daemon.daemon import Daemon
from shadowd.daemon.methods import runs
from shadowd.domain.errors import NotFoundError, ShadowdError, UnavailableError
from shadowd.domain.host import SessionLabel
from shadowd.domain.runs import RunLabel
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.params import RunIdParams, RunParams, SessionParams
from shadowd.store import live
from shadowd.store.live import DashboardAction
from shadowd.store.store import Store


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._noted: live.OpenSession | None = None

    def open(self, session: live.OpenSession) -> None:
        if session != self._noted:
            self._noted = session
            self._store.write(lambda db: live.write_open(db, self._store.daemon, session))

    def review_started(self, session: SessionLabel, run: RunLabel) -> None:
        at = time.time()
        self._store.write(lambda db: live.write_review(db, self._store.daemon, session, at, run))

    def close(self, session: SessionLabel) -> None:
        self._store.write(lambda db: live.write_closed(db, session.id))


_IDLE_SECONDS = 1
_ATTENTIVE_SECONDS = 0.1


async def answer_dashboards(daemon: Daemon) -> None:
    """While no page is in sight, this is one `stat` a second."""
    store = daemon.store
    assert store is not None
    state_dir = daemon.resources.home.state_dir
    heard = rung = 0.0
    await trio.sleep(_ATTENTIVE_SECONDS)
    store.write(partial(live.close_dead_sessions, state_dir=state_dir))
    while True:
        with suppress(OSError, UnavailableError):
            rung = os.stat(state_dir / live.BELL).st_mtime
            if rung != heard:
                for request in await store.query(lambda db: live.take_requests(db, store.daemon)):
                    refusal = await _refusal(daemon, request)
                    daemon.resources.catch_up()
                    store.write(partial(live.answer_request, request=request.id, refusal=refusal))
                heard = rung
        is_watched = abs(time.time() - rung) < 2 * live.RING_SECONDS
        await trio.sleep(_ATTENTIVE_SECONDS if is_watched else _IDLE_SECONDS)


async def _refusal(daemon: Daemon, request: live.DashboardRequest) -> str:
    try:
        if isinstance(outcome := _carry_out(daemon, request), Later):
            await outcome.wait()
    except ShadowdError as error:
        return str(error)
    return ""


def _carry_out(daemon: Daemon, request: live.DashboardRequest) -> object:
    names = {each.announcer.label.id: each.id for each in daemon.sessions.values()}
    if (name := names.get(request.session)) is None:
        raise NotFoundError("This session has ended.")
    match request.action:
        case DashboardAction.PAUSE:
            return runs.pause(daemon, SessionParams(session_id=name))
        case DashboardAction.RESUME:
            return runs.resume(daemon, SessionParams(session_id=name))
        case DashboardAction.RUN:
            return runs.run(daemon, RunParams(session_id=name, shadow_id=request.subject))
        case DashboardAction.CANCEL:
            return runs.cancel(daemon, RunIdParams(session_id=name, run_id=request.subject))
        case DashboardAction.RETRY:
            return runs.retry(daemon, RunIdParams(session_id=name, run_id=request.subject))
