"""The methods for the inbox. Later messages wait while one of these waits for the store."""

import sqlite3
from collections.abc import Callable
from typing import TypeVar

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.methods.conversation import answer_in
from shadowd.domain.codes import ReportState
from shadowd.domain.errors import UnavailableError
from shadowd.domain.reports import Batch, InboxItem
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.params import (
    InboxListParams,
    InboxSendParams,
    InboxUpdateParams,
)
from shadowd.protocol.reports import BatchData, InboxData, batch_data, inbox_data
from shadowd.protocol.results import InboxResult
from shadowd.store.inbox import ACTIONS, Inbox
from shadowd.store.writes import session_key

_T = TypeVar("_T")


def inbox_list(daemon: Daemon, params: InboxListParams) -> Later:
    async def wait() -> InboxResult:
        items = await _ask(daemon, params.session_id, params.scope, Inbox.items)
        return {"reports": [inbox_data(item) for item in items]}

    return Later(wait, in_order=True)


def inbox_update(daemon: Daemon, params: InboxUpdateParams) -> Later:
    async def wait() -> InboxData:
        act = ACTIONS[params.action]
        item = await _ask_about(daemon, params, lambda inbox: act(inbox, params.report_id))
        if params.action != "read":
            daemon.session(params.session_id).announcer.dismissed(item)
        return inbox_data(item)

    return Later(wait, in_order=True)


def inbox_send(daemon: Daemon, params: InboxSendParams) -> Later:
    async def wait() -> BatchData:
        # The report is marked as sent in the store first, so that two daemons cannot both send it.
        item = await _ask_about(
            daemon, params, lambda inbox: inbox.move(params.report_id, ReportState.SENT)
        )
        live = daemon.session(params.session_id)
        batch = answer_in(live.feed(events.SendRequested(item.report)), Batch)
        assert batch is not None
        return batch_data(live.id, batch)

    return Later(wait, in_order=True)


def inbox_send_unanswered(_daemon: Daemon, _params: InboxSendParams) -> None:
    raise UnavailableError("The batch comes in the reply, so send inbox_send with an id.")


async def _ask_about(
    daemon: Daemon, params: InboxSendParams, act: Callable[[Inbox], InboxItem]
) -> InboxItem:
    """Act on one report. Without a `scope`, only other open sessions' reports are off limits."""
    scope = params.scope if "scope" in params.model_fields_set else None
    item = await _ask(daemon, params.session_id, scope, act)
    for live in daemon.sessions.values():
        live.announcer.unread.discard(item.report.id)
    return item


async def _ask(
    daemon: Daemon, session_id: str, scope: str | None, act: Callable[[Inbox], _T]
) -> _T:
    store = daemon.services.store
    if store is None:
        raise UnavailableError("A replay has no inbox.")
    label = daemon.session(session_id).announcer.label
    key = session_key(label, store.daemon) if scope == "session" else None
    others = [live for live in daemon.sessions.values() if scope is None and live.id != session_id]
    hidden = {session_key(live.announcer.label, store.daemon) for live in others}

    def read(db: sqlite3.Connection) -> _T:
        store.recover(db)
        return act(Inbox(db, label.project, key, hidden))

    return await store.query(read)
