"""The stream that tells a page when to fetch itself again. It carries no data."""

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

_LOOK_SECONDS = 0.1
_SLOW_LOOKS = 5
"""Files and dead daemons are looked for on every fifth look."""


async def stream(request: Request) -> Response:
    site = site_of(request)
    project, _ = await site.project(request)
    return _Stream(site, project)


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
            # The page connects again, and then shows what is wrong with the store.
            with contextlib.suppress(ShadowdError, sqlite3.Error, OSError):
                await self._follow(send)
            await send({"type": "http.response.body", "body": b""})
            nursery.cancel_scope.cancel()

    async def _follow(self, send: Send) -> None:
        site, state_dir = self._site, self._site.home.state_dir
        told: object = None
        with contextlib.closing(_store_versions(site)) as versions:
            for look in count():
                if site.is_closing:
                    return
                if look % round(live.RING_SECONDS / _LOOK_SECONDS) == 0:
                    live.ring(state_dir)
                if look % _SLOW_LOOKS == 0:
                    await site.store(site.bury_the_dead)
                    catalog = site.catalog(self._project)
                # Times such as "5 min ago" change too.
                state = (next(versions), catalog, time.time() // 60)
                if state != told:
                    told = state
                    body = b"data: changed\n\n"
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                await trio.sleep(_LOOK_SECONDS)


def _store_versions(site: Site) -> Generator[int | None, None, None]:
    """A value that differs whenever another connection has written."""
    while not (site.home.state_dir / FILE_NAME).exists():
        yield None
    with contextlib.closing(open_database(site.home.state_dir)) as db:
        while True:
            yield db.execute("PRAGMA data_version").fetchone()[0]
