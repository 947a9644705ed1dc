"""What the screens share: the store, the definitions, links and rendering."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import trio
from markupsafe import Markup
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.changes import ChangeProposals
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.errors import InvalidInputError, LimitError, NotFoundError
from shadowd.domain.text import plain
from shadowd.store import activity
from shadowd.store.database import reading
from shadowd.store.live import close_dead_sessions, recover
from shadowd.views import words
from shadowd.views.page import template_environment

_T = TypeVar("_T")
MAX_FORM_BYTES = 1 << 20


class Site:
    """The pages' shared state. Use definitions on the event loop, and the store in threads."""

    def __init__(self, home: Home, token: str) -> None:
        self.home = home
        self.token = token
        self.library = Library(home)
        self.changes = ChangeProposals(self.library)
        self.is_closing = False
        self._has_recovered = False
        self._templates = template_environment("shadowd.views.dashboard")
        self._templates.globals["url"] = self.url

    def url(self, *path: str, **query: object) -> str:
        """Build a link with the token. Every path part after the first is percent-encoded."""
        given = {name: value for name, value in query.items() if value}
        whole = "/".join([path[0], *(quote(plain(part), safe="") for part in path[1:])])
        return f"{whole}?{urlencode({**given, 'token': self.token})}"

    def catalog(self, folder: str | None) -> Catalog:
        return self.library.catalog(Path(folder) if folder else None)

    async def store(self, use: Callable[[sqlite3.Connection], _T]) -> _T:
        def work() -> _T:
            with reading(self.home.state_dir) as db:
                return use(db)

        return await trio.to_thread.run_sync(work)

    async def read(self, read: Callable[[sqlite3.Connection], _T]) -> _T:
        """Read the store in one transaction, after closing the sessions of dead daemons."""

        def at_one_moment(db: sqlite3.Connection) -> _T:
            self.recover_dead_daemons(db)
            db.execute("BEGIN")
            with db:
                return read(db)

        return await self.store(at_one_moment)

    def recover_dead_daemons(self, db: sqlite3.Connection) -> None:
        if close_dead_sessions(db, self.home.state_dir) or not self._has_recovered:
            recover(db, self.home.state_dir)
            self._has_recovered = True

    async def project(self, request: Request) -> tuple[str | None, list[str]]:
        """Return the project that the request chose, and all known projects.

        Only a folder in which a stored session has worked can be chosen.
        """
        known = await self.store(activity.projects)
        chosen = request.query_params.get("project") or None
        if chosen is not None and chosen not in known:
            raise NotFoundError("No stored session has worked in that project.")
        return chosen, sorted(known, key=lambda path: words.folder(path).lower())

    def render(self, template: str, **values: Any) -> Markup:
        return Markup(plain(self._templates.get_template(template).render(values)))

    async def page(self, template: str, **values: Any) -> HTMLResponse:
        unread = await self.store(activity.unread)
        return HTMLResponse(self.render(template, unread=unread, **values))


async def form_of(request: Request) -> QueryParams:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise LimitError(f"The form holds over {MAX_FORM_BYTES:,} bytes. Shorten the text.")
    return QueryParams(body)


def number(request: Request, name: str, default: int, most: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and 0 < int(text) <= most):
        raise InvalidInputError(f"`{name}` must be a number from 1 to {most:,}.")
    return int(text)


def done(message: str = "", **more: object) -> JSONResponse:
    """Build the JSON response to an action, which `act` in app.js handles."""
    return JSONResponse({"message": plain(message), **more})


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
