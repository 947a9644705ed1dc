"""The routes, and what a failure looks like."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from shadowd.domain.errors import ConflictError, LimitError, NotFoundError, ShadowdError
from shadowd.domain.text import plain
from shadowd.views.dashboard import costs, events, inbox, sessions, shadows
from shadowd.views.dashboard.site import Site

_PAGES = {
    "/": sessions.page,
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
    "/sessions/{session}/{action}": sessions.act,
    "/reports/{report}/{action}": inbox.act,
    "/inbox/read": inbox.read_all,
    "/gallery/{shadow}": shadows.add,
    "/new-shadow": shadows.edit,
    "/shadows/{shadow}": shadows.edit,
    "/shadows/{shadow}/switch": shadows.switch,
    "/shadows/{shadow}/delete": shadows.delete,
    "/settings": shadows.configure,
    "/changes/{change}": shadows.confirm,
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
