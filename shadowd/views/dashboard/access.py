"""The dashboard's access control and security headers, which apply to every route.

The token is in each URL and never in a cookie, since a browser would hand a cookie to every other
program that serves a port of this host.
"""

import base64
import hashlib
import hmac
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ADDRESS = "127.0.0.1"
_REFUSAL = "This needs the link that `shadowd ui` printed when it last started.\n"
# The page for a refused browser can load no file, so its script and its style are part of it.
_SCRIPT, _STYLE, _PAGE = (
    (Path(__file__).parent / name).read_text("utf-8")
    for name in ("static/token.js", "static/base.css", "templates/refused.html")
)
_REFUSAL_PAGE = _PAGE.format(script=_SCRIPT, style=_STYLE)


def _hashed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self' {_hashed(_SCRIPT)}; "
        f"style-src 'self' {_hashed(_STYLE)}; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class AccessCheck:
    """ASGI middleware that refuses a request without the right token, host and origin."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token.encode()
        self._host = ADDRESS if port == 80 else f"{ADDRESS}:{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        else:
            app = self._app if self._admits(scope) else _refusal(scope)
            await app(scope, receive, send_with_headers)

    def _admits(self, scope: Scope) -> bool:
        request = HTTPConnection(scope)
        origins, ours = request.headers.getlist("origin"), [f"http://{self._host}"]
        token = request.query_params.get("token", "").encode()
        return (
            hmac.compare_digest(token, self._token)
            and request.headers.getlist("host") == [self._host]
            # A browser sends no Origin header when it follows a link, and always sends one on POST.
            and (origins == ours or (not origins and scope["method"] in ("GET", "HEAD")))
        )


def _refusal(scope: Scope) -> Response:
    if "text/html" in HTTPConnection(scope).headers.get("accept", ""):
        return HTMLResponse(_REFUSAL_PAGE, 403)
    return PlainTextResponse(_REFUSAL, 403)
