"""The inbox page, and the buttons that read, dismiss or give feedback on a report."""

import math
import sqlite3

from starlette.requests import Request
from starlette.responses import Response

from shadowd.domain.codes import ReportState
from shadowd.domain.errors import NotFoundError
from shadowd.domain.reports import Mark
from shadowd.store import activity, feedback, live
from shadowd.store.activity import ReportList
from shadowd.store.inbox import ACTIONS, Inbox
from shadowd.views.dashboard.site import done, form_of, number, site_of

_PAGE = 25
_DONE = {
    "read": "",
    "dismiss": "Dismissed.",
    "restore": "It is back in the inbox.",
    Mark.USEFUL: "Marked useful.",
    Mark.WRONG: "Marked wrong. In this project, reports like it now go to the inbox.",
    "withdraw": "Your feedback is withdrawn.",
}


async def page(request: Request) -> Response:
    site, name = site_of(request), request.query_params.get("shelf", ReportList.INBOX)
    if name not in list(ReportList):
        raise NotFoundError("There is no such list of reports.")
    shelf, wanted = ReportList(name), number(request, "page", 1, 1_000_000)

    def read(db: sqlite3.Connection) -> dict[str, object]:
        sizes = activity.list_sizes(db)
        pages = max(math.ceil(sizes[shelf] / _PAGE), 1)
        at = min(wanted, pages)
        reports = activity.reports_in(db, shelf, _PAGE, (at - 1) * _PAGE)
        return {"sizes": sizes, "reports": reports, "page": at, "pages": pages}

    return await site.page("inbox.html", shelf=shelf, **await site.read(read))


async def act(request: Request) -> Response:
    report_id, action = request.path_params["report"], request.path_params["action"]
    if action not in _DONE:
        raise NotFoundError("There is no such action.")
    why = (await form_of(request)).get("why", "").strip() or None

    def write(db: sqlite3.Connection) -> object:
        if action in ACTIONS:
            return ACTIONS[action](Inbox(db), report_id)
        if action == "restore":
            return Inbox(db).move(report_id, ReportState.INBOX)
        if action == "withdraw":
            return feedback.withdraw(db, report_id)
        return feedback.give(db, report_id, Mark(action), why)

    site = site_of(request)
    await site.store(write)
    live.ring(site.home.state_dir)
    undo = site.url("/reports", report_id, "restore") if action == "dismiss" else None
    return done(_DONE[action], undo=undo)


async def read_all(request: Request) -> Response:
    await site_of(request).store(lambda db: Inbox(db).mark_all_read())
    return done("All marked as read.")
