"""The first screen, which lists the open findings of all projects, and its buttons."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from shadowd.domain.errors import NotFoundError
from shadowd.domain.findings import FindingState
from shadowd.domain.reports import Mark
from shadowd.store import activity, feedback, live, open_findings
from shadowd.store.costs import midnight
from shadowd.store.findings import all_named
from shadowd.store.open_findings import PlacedFinding
from shadowd.views.dashboard.site import done, form_of, number, site_of

_SHOWN = 40
_MOST_SHOWN = 5000
_DONE = {"dismiss": "Dismissed.", "wrong": "Marked wrong.", "reopen": "It is open again."}


async def page(request: Request) -> Response:
    opened_at = time.time()
    # When the page refreshes itself, its `Opened-At` header says when it was first opened. Findings
    # that were settled since then stay in the list, so that they do not just vanish.
    with suppress(KeyError, ValueError):
        opened_at = float(request.headers["Opened-At"])
    found = await site_of(request).store(lambda db: open_findings.current(db, opened_at))
    return await _page(request, found, is_settled=False)


async def settled(request: Request) -> Response:
    shown = number(request, "findings", _SHOWN, _MOST_SHOWN)
    found = await site_of(request).read(lambda db: open_findings.settled(db, shown + 1))
    return await _page(request, found, is_settled=True)


async def _page(request: Request, found: Sequence[PlacedFinding], *, is_settled: bool) -> Response:
    site, shown = site_of(request), number(request, "findings", _SHOWN, _MOST_SHOWN)

    def read(db: sqlite3.Connection) -> dict[str, Any]:
        sessions = activity.sessions(db, 1, also={each.session for each in found[:shown]})
        return {
            "sessions": {session.id: session for session in sessions},
            "clean_count": activity.clean_reviews(db, since=midnight(date.today())),
        }

    return await site.page(
        "findings.html",
        **await site.read(read),
        is_settled=is_settled,
        groups=open_findings.by_checkout(found[:shown]),
        open_count=sum(each.finding.state is FindingState.OPEN for each in found),
        more=min(shown * 3, _MOST_SHOWN) if shown < min(len(found), _MOST_SHOWN) else None,
    )


async def act(request: Request) -> Response:
    site, action = site_of(request), request.path_params["action"]
    if action not in _DONE:
        raise NotFoundError("There is no such action.")
    finding_id, why = request.path_params["finding"], (await form_of(request)).get("why")

    def write(db: sqlite3.Connection) -> object:
        if action == "wrong":
            return feedback.give(db, finding_id, Mark.WRONG, why)
        if action == "dismiss":
            return feedback.dismiss(db, all_named(db, [finding_id]), why)
        return feedback.reopen(db, all_named(db, [finding_id]))

    await site.store(write)
    live.ring(site.home.state_dir)
    return done(_DONE[action])
