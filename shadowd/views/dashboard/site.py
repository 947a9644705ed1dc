"""What the screens share: the store, the definitions, links and rendering."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePath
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
from shadowd.views.findings import standing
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
        self._templates.globals |= {"url": self.url, "now": time.time, "standing": standing}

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

    async def projects(self) -> list[str]:
        """The folders in which a stored session has worked, sorted by name."""
        known = await self.store(activity.projects)
        return sorted(known, key=lambda path: (words.folder(path).lower(), path))

    def render(self, template: str, **values: Any) -> Markup:
        return Markup(plain(self._templates.get_template(template).render(values)))

    async def page(self, template: str, **values: Any) -> HTMLResponse:
        unread, projects = await self.store(lambda db: (activity.unread(db), activity.projects(db)))
        name_of = partial(distinct_name, projects)
        return HTMLResponse(self.render(template, unread=unread, name_of=name_of, **values))


def distinct_name(projects: Sequence[str], path: str) -> str:
    """A folder's name, with enough parent folders to tell it apart from the other projects."""
    parts = PurePath(path).parts
    for length in range(1, len(parts)):
        name = str(PurePath(*parts[-length:]))
        if not any(other != path and other.endswith(os.sep + name) for other in projects):
            return name
    return path or words.folder(path)


def chosen_project(request: Request, known: Sequence[str]) -> str | None:
    """The project that the request's URL names. Only a known project is accepted."""
    chosen = request.query_params.get("project") or None
    if chosen is not None and chosen not in known:
        raise NotFoundError("No stored session has worked in that project.")
    return chosen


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
