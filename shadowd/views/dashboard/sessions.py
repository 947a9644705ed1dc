"""The sessions page, and the buttons that pause a live session or run and cancel its reviews."""

import sqlite3
from collections import Counter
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
}


async def page(request: Request) -> Response:
    site, chosen_id = site_of(request), request.path_params.get("session")
    listed = number(request, "sessions", _SESSIONS_SHOWN, _MOST_SHOWN)
    shown = number(request, "reviews", _REVIEWS_SHOWN, _MOST_SHOWN)

    def read(db: sqlite3.Connection) -> dict[str, Any]:
        sessions = activity.sessions(db, listed + 1)
        chosen = activity.sessions(db, 1, chosen_id) if chosen_id else []
        if chosen_id and not chosen:
            raise NotFoundError("This session has ended, and the store keeps nothing of it.")
        reviews = activity.reviews(db, chosen or sessions, shown)
        return {
            "sessions": sessions,
            "chosen": chosen[0] if chosen else None,
            "reviews": reviews,
            "silent": activity.silent_checks(db, chosen_id) if chosen_id else Counter(),
        }

    found = await site.read(read)
    catalogs = {
        s.id: site.catalog(s.cwd) for s in (*found["sessions"], found["chosen"]) if s and s.is_open
    }
    return await site.page(
        "sessions.html",
        **found,
        catalogs=catalogs,
        listed=listed,
        shown=shown,
        most=_MOST_SHOWN,
    )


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
