"""The dashboard's routes, and the server that runs them on 127.0.0.1 until it gets a signal."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from hypercorn.typing import ASGIFramework
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from shadowd.definitions.home import Home
from shadowd.domain.errors import (
    ConflictError,
    LimitError,
    NotFoundError,
    ShadowdError,
    UnavailableError,
)
from shadowd.domain.text import plain
from shadowd.store.database import reading
from shadowd.views.dashboard import costs, edits, events, findings, inbox, sessions, shadows
from shadowd.views.dashboard.access import ADDRESS, AccessCheck
from shadowd.views.dashboard.site import Site

_PAGES = {
    "/": findings.page,
    "/settled": findings.settled,
    "/sessions": sessions.listing,
    "/sessions/{session}": sessions.page,
    "/inbox": inbox.page,
    "/shadows": shadows.listing,
    "/shadows/{shadow}": shadows.editor,
    "/new-shadow": shadows.editor,
    "/settings": shadows.settings,
    "/cost": costs.page,
    "/events": events.stream,
}
_ACTIONS = {
    "/findings/{finding}/{action}": findings.act,
    "/sessions/{session}/{action}": sessions.act,
    "/reports/{report}/{action}": inbox.act,
    "/inbox/read": inbox.read_all,
    "/gallery/{shadow}": edits.add,
    "/new-shadow": edits.edit,
    "/shadows/{shadow}": edits.edit,
    "/shadows/{shadow}/switch": edits.switch,
    "/shadows/{shadow}/delete": edits.delete,
    "/rules/{rule}/remove": edits.remove_rule,
    "/settings": edits.configure,
    "/changes/{change}": edits.confirm,
}
_STATUS: dict[type, int] = {NotFoundError: 404, ConflictError: 409, LimitError: 413}


def application(site: Site) -> Starlette:
    async def failure(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, message = error.status_code, "There is no such page."
        else:
            status, message = _STATUS.get(type(error), 400), plain(str(error))
        if request.method == "POST":
            return JSONResponse({"message": message}, status)
        return HTMLResponse(site.render("failure.html", unread=0, message=message), status)

    app = Starlette(
        routes=[
            *(Route(path, page) for path, page in _PAGES.items()),
            *(Route(path, action, methods=["POST"]) for path, action in _ACTIONS.items()),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers={ShadowdError: failure, HTTPException: failure},
    )
    app.state.site = site
    return app


# With the same port after a restart, browser tabs that are still open can reconnect.
USUAL_PORT = 7423


def run(home: Home, port: int | None, on_ready: Callable[[str], None]) -> None:
    # Open the store now, so that a slow migration or an error happens before any page is served.
    with reading(home.state_dir):
        pass
    trio.run(_serve, home, _listen(port), on_ready)


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((ADDRESS, USUAL_PORT))
    try:
        return socket.create_server((ADDRESS, port or 0))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise UnavailableError(
            f"cannot listen on port {port} ({cause}); name another, or leave --port out"
        ) from None


async def _serve(home: Home, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    port = listener.getsockname()[1]
    site = Site(home, secrets.token_urlsafe(24))
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel = "WARNING"
    config.include_server_header = False
    config.graceful_timeout = 1
    app = cast(ASGIFramework, AccessCheck(application(site), site.token, port))

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

        async def stopped() -> None:
            await anext(signals)
            site.is_closing = True

        on_ready(f"http://{ADDRESS}:{port}{site.url('/')}")
        await serve(app, config, shutdown_trigger=stopped)
