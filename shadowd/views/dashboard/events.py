"""The event stream that tells a page when to reload its content. It carries no data."""

import contextlib
import sqlite3
import time
from collections.abc import Generator
from itertools import count

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from shadowd.domain.errors import ShadowdError
from shadowd.store import live
from shadowd.store.database import FILE_NAME, open_database
from shadowd.views.dashboard.site import Site, site_of
from shadowd.views.dashboard.targets import target_of

_POLL_SECONDS = 0.1
_POLLS_PER_SCAN = 5
"""Only every fifth poll checks for changed definition files and for dead daemons."""


async def stream(request: Request) -> Response:
    return _Stream(site_of(request), (await target_of(request)).project)


class _Stream(Response):
    def __init__(self, site: Site, project: str | None) -> None:
        self._site = site
        self._project = project

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def until_the_page_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            nursery.cancel_scope.cancel()

        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_the_page_leaves)
            # After an error the page reconnects and reloads, which shows the error.
            with contextlib.suppress(ShadowdError, sqlite3.Error, OSError):
                await self._follow(send)
            await send({"type": "http.response.body", "body": b""})
            nursery.cancel_scope.cancel()

    async def _follow(self, send: Send) -> None:
        site, state_dir = self._site, self._site.home.state_dir
        last_sent: object = None
        with contextlib.closing(_store_versions(site)) as versions:
            for poll in count():
                if site.is_closing:
                    return
                if poll % round(live.RING_SECONDS / _POLL_SECONDS) == 0:
                    live.ring(state_dir)
                if poll % _POLLS_PER_SCAN == 0:
                    await site.store(site.recover_dead_daemons)
                    catalog = site.catalog(self._project)
                # The minute is part of the state, so that texts like "5 minutes ago" stay current.
                state = (next(versions), catalog, time.time() // 60)
                if state != last_sent:
                    last_sent = state
                    body = b"data: changed\n\n"
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                await trio.sleep(_POLL_SECONDS)


def _store_versions(site: Site) -> Generator[int | None, None, None]:
    """Yield a value that changes whenever another connection has written to the store."""
    while not (site.home.state_dir / FILE_NAME).exists():
        yield None
    with contextlib.closing(open_database(site.home.state_dir)) as db:
        while True:
            yield db.execute("PRAGMA data_version").fetchone()[0]
