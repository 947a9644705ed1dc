"""The pages of sessions, and the buttons that act on a live one."""

import sqlite3
from typing import Any

import trio
from starlette.requests import Request
from starlette.responses import Response

from shadowd.domain.errors import ConflictError, NotFoundError, UnavailableError
from shadowd.store import activity, live
from shadowd.store.live import DashboardAction
from shadowd.views.dashboard.site import done, form_of, number, site_of

_SESSIONS_SHOWN = 12
_REVIEWS_SHOWN = 30
_MOST_SHOWN = 5000
_ANSWER_POLL_SECONDS = 0.05
_DONE = {
    DashboardAction.PAUSE: "Paused. No Shadow starts in this session until you resume.",
    DashboardAction.RESUME: "Resumed.",
    DashboardAction.RUN: "Asked for a review. It starts as soon as a slot is free.",
    DashboardAction.CANCEL: "Cancelled.",
    DashboardAction.RETRY: "Running it again, on the session as it is now.",
    DashboardAction.FIX: "Handed to the agent.",
}


async def listing(request: Request) -> Response:
    site, listed = site_of(request), number(request, "sessions", _SESSIONS_SHOWN, _MOST_SHOWN)

    def read(db: sqlite3.Connection) -> dict[str, Any]:
        sessions = activity.sessions(db, listed, also=activity.sessions_with_open_findings(db))
        running = activity.unended_reviews(db, [each for each in sessions if each.is_open])
        return {"sessions": sessions, "running": running}

    found = await site.read(read)
    catalogs = {each.id: site.catalog(each.cwd) for each in found["sessions"] if each.is_open}
    return await site.page(
        "sessions.html", **found, catalogs=catalogs, listed=listed, most=_MOST_SHOWN
    )


async def page(request: Request) -> Response:
    site, chosen = site_of(request), request.path_params["session"]
    shown = number(request, "reviews", _REVIEWS_SHOWN, _MOST_SHOWN)

    def read(db: sqlite3.Connection) -> dict[str, Any]:
        session = next((it for it in activity.sessions(db, 0, [chosen]) if it.id == chosen), None)
        if session is None:
            raise NotFoundError("This session has ended, and the store keeps nothing of it.")
        return {
            "session": session,
            "unended": activity.unended_reviews(db, [session]),
            "reviews": activity.ended_reviews(db, session, shown, clean=False),
            "clean": activity.ended_reviews(db, session, shown, clean=True),
            "clean_count": activity.clean_reviews(db, session=chosen),
            "refused": activity.refused_runs(db, chosen),
            "stops": activity.stops(db, chosen, shown),
            "silent": activity.silent_checks(db, chosen),
        }

    found = await site.read(read)
    catalog = site.catalog(found["session"].cwd)
    return await site.page("session.html", **found, catalog=catalog, shown=shown, most=_MOST_SHOWN)


async def act(request: Request) -> Response:
    site, session = site_of(request), request.path_params["session"]
    if request.path_params["action"] not in _DONE:
        raise NotFoundError("There is no such action.")
    action = DashboardAction(request.path_params["action"])
    subject = (await form_of(request)).get("subject", "")
    asked = await site.store(lambda db: live.leave_request(db, session, action, subject))
    if asked is None:
        raise ConflictError("This session has ended.")
    with trio.move_on_after(live.REQUEST_SECONDS + 0.5):
        while (refusal := await site.store(lambda db: live.refusal_of(db, asked))) is None:
            live.ring(site.home.state_dir)
            await trio.sleep(_ANSWER_POLL_SECONDS)
        if refusal:
            raise ConflictError(refusal)
        return done(_DONE[action])
    raise UnavailableError("The session's daemon did not answer. Is its host suspended?")
