"""The daemon on stdio, from its start to one of its four ends.

At the end of input it drains, and on `shutdown` it drains as asked. On a signal, or when stdout
has no reader left, it stops at once.
"""

import signal
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from shadowd.daemon.calls import HANDLERS, handle
from shadowd.daemon.daemon import Daemon, open_daemon
from shadowd.daemon.dashboards import answer_dashboards
from shadowd.daemon.resources import Recorder
from shadowd.definitions.home import Home
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.masking.text import mask
from shadowd.protocol.connection import Connection
from shadowd.protocol.jsonrpc import Request, RpcError
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.protocol.streams import Output, claim_stdio

_SIGNALS = [getattr(signal, n) for n in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, n)]
_LAST_WORDS_SECONDS = 0.1
_STALLED_READER_SECONDS = 30


async def serve(home: Home, *, seed: int | None, recorder: Recorder | None) -> None:
    with claim_stdio() as (reader, writer), trio.open_signal_receiver(*_SIGNALS) as signals:
        connection = Connection(reader, writer, cancel_method="shadow-cancel")
        async with trio.open_nursery() as plumbing:
            plumbing.start_soon(writer.pump)
            plumbing.start_soon(writer.watch_reader)
            async with open_daemon(home, connection, seed=seed, recorder=recorder) as daemon:
                daemon.dropped_events = lambda: connection.dropped
                daemon.resources.answers_dashboards = True
                daemon.resources.spawn(partial(answer_dashboards, daemon))
                await _first_of(
                    partial(_work, daemon, connection, writer),
                    signals.__anext__,
                    writer.gone.wait,
                )
            writer.corked = False
            writer.flush()
            with trio.move_on_after(_LAST_WORDS_SECONDS):
                await writer.wait_below(1)
            plumbing.cancel_scope.cancel()


async def _work(daemon: Daemon, connection: Connection, writer: Output) -> None:
    async with trio.open_nursery() as waiting_requests:
        listen = partial(
            connection.serve,
            waiting_requests,
            dict.fromkeys(HANDLERS, partial(handle, daemon)),
            on_bad_notification=partial(_complain, daemon),
            after_frame=daemon.resources.catch_up,
        )
        await _first_of(listen, daemon.closed.wait)
        await daemon.drain_and_close(None)
    if daemon.store:
        await daemon.store.flush()
    while backlog := writer.backlog:
        with trio.move_on_after(_STALLED_READER_SECONDS) as patience:
            await writer.wait_below(backlog)
        if patience.cancelled_caught:
            break


def _complain(daemon: Daemon, request: Request, error: RpcError) -> None:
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
