"""Runs the daemon on stdin and stdout, for `shadowd serve`.

At the end of input it drains, and on `shutdown` it drains as asked. On a signal, or when stdout
has no reader left, it stops at once.
"""

import contextlib
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

import trio

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.daemon.daemon import Daemon, open_store
from shadowd.daemon.dashboards import Presence, answer_dashboards
from shadowd.daemon.live import LiveSession, Observer, Recorder, Resources
from shadowd.daemon.methods import HANDLERS, handle
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.host import HostTraits
from shadowd.domain.messages import Prompt
from shadowd.domain.ports import HostLink
from shadowd.masking.text import mask
from shadowd.protocol.connection import Connection
from shadowd.protocol.jsonrpc import Request, RpcError
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.protocol.streams import Output, claim_stdio
from shadowd.runs.context import RunServices
from shadowd.runs.runner import Preloader
from shadowd.store.store import Store

_SIGNALS = [getattr(signal, n) for n in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, n)]
_FINAL_FLUSH_SECONDS = 0.1
_STALLED_READER_SECONDS = 30


async def serve(home: Home, *, seed: int | None, recorder: Recorder | None) -> None:
    with claim_stdio() as (reader, writer), trio.open_signal_receiver(*_SIGNALS) as signals:
        connection = Connection(reader, writer, cancel_method="shadow-cancel")
        async with trio.open_nursery() as plumbing:
            plumbing.start_soon(writer.pump)
            plumbing.start_soon(writer.watch_reader)
            async with open_daemon(
                home, connection, seed=seed, recorder=recorder, dropped=lambda: connection.dropped
            ) as daemon:
                await _first_of(
                    partial(_serve_and_drain, daemon, connection, writer),
                    signals.__anext__,
                    writer.gone.wait,
                )
            writer.corked = False
            writer.flush()
            with trio.move_on_after(_FINAL_FLUSH_SECONDS):
                await writer.wait_below(1)
            plumbing.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def open_daemon(
    home: Home,
    host: HostLink,
    *,
    seed: int | None = None,
    recorder: Recorder | None = None,
    dropped: Callable[[], int] = lambda: 0,
) -> AsyncIterator[Daemon]:
    """Put together the daemon that serves a host. Leaving the block closes all its sessions."""

    def warn(problem: Problem) -> None:
        daemon.warn(problem)

    library = Library(home)
    library.ensure_config()
    async with open_store(home.state_dir, library, warn) as store, trio.open_nursery() as nursery:
        services = RunServices(nursery, home, host, store, warn)
        resources = Resources(
            services=services,
            catalog=library.catalog,
            journal=store,
            default_cwd=_working_directory(),
            seed=seed,
            recorder=recorder,
            observers=partial(_observers, store, services, Preloader(services)),
            dropped_events=dropped,
        )
        daemon = Daemon(resources, library, HostTraits(shows_reports=True))
        services.background.spawn(partial(answer_dashboards, daemon, store))
        async with services.open():
            with contextlib.closing(daemon):
                yield daemon


def _observers(
    store: Store, services: RunServices, preloader: Preloader, live: LiveSession
) -> list[Observer]:
    def preload(event: events.Event, _effects: Sequence[Effect]) -> None:
        if type(event) is events.Described:
            preloader.preload(live.catalog, live.view.setting, live.view.traits)

    def count_findings(event: events.Event, _effects: Sequence[Effect]) -> None:
        # Count again after an answer, since the agent may have removed a finding's code.
        has_answered = type(event) is events.TurnEnded and live.view.agent_has_answered
        if isinstance(event, events.Described | Prompt) or (
            has_answered and live.announcer.open_findings
        ):
            services.background.spawn(live.count_findings)

    return [
        live.announcer.update_status_line,
        count_findings,
        Presence(store, live).observe,
        preload,
    ]


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


async def _serve_and_drain(daemon: Daemon, connection: Connection, writer: Output) -> None:
    async with trio.open_nursery() as waiting_requests:
        listen = partial(
            connection.serve,
            waiting_requests,
            dict.fromkeys(HANDLERS, partial(handle, daemon)),
            on_bad_notification=partial(_report_bad_notification, daemon),
            after_frame=daemon.services.background.run_deferred,
        )
        await _first_of(listen, daemon.closed.wait)
        await daemon.drain_and_close(None)
    if daemon.services.store:
        await daemon.services.store.flush()
    while backlog := writer.backlog:
        with trio.move_on_after(_STALLED_READER_SECONDS) as patience:
            await writer.wait_below(backlog)
        if patience.cancelled_caught:
            break


def _report_bad_notification(daemon: Daemon, request: Request, error: RpcError) -> None:
    named = request.params.get("session_id") if isinstance(request.params, dict) else None
    message = mask(f"The notification {request.method[:100]!r} was not carried out. {error}")
    session_id = named[:1024] if isinstance(named, str) else DEFAULT_SESSION
    daemon.diagnose(Problem(Level.ERROR, message), session_id)


async def _first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    async def race(wait: Callable[[], Awaitable[object]]) -> None:
        await wait()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for wait in waits:
            nursery.start_soon(race, wait)
