"""Serving the dashboard on 127.0.0.1, until a signal comes."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from hypercorn.typing import ASGIFramework

from shadowd.definitions.home import Home
from shadowd.domain.errors import UnavailableError
from shadowd.store.database import reading
from shadowd.views.dashboard.app import application
from shadowd.views.dashboard.guard import ADDRESS, Guard
from shadowd.views.dashboard.site import Site

# The same port after a restart lets the tabs that are still open carry on.
USUAL_PORT = 7423


def run(home: Home, port: int | None, on_ready: Callable[[str], None]) -> None:
    # A store that must be migrated, or cannot be used, is better met here than in a page.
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
    app = cast(ASGIFramework, Guard(application(site), site.token, port))

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

        async def stopped() -> None:
            await anext(signals)
            site.is_closing = True

        on_ready(f"http://{ADDRESS}:{port}{site.url('/')}")
        await serve(app, config, shutdown_trigger=stopped)
