"""`/shadow feedback` and `/shadow mute`. No method offers these, so no agent's tool can."""

import re
import sqlite3
from collections.abc import Callable
from typing import TypeVar

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.domain.errors import InvalidInputError, UnavailableError
from shadowd.domain.reports import Mark
from shadowd.domain.text import plain
from shadowd.protocol.management import CommandParams, CommandResult
from shadowd.store.feedback import give, given, withdraw
from shadowd.views.listings import WITHDRAW, given_text, listing_text, withdrawn_text

_T = TypeVar("_T")
_LISTED = 10
_ANSWER = re.compile(
    r"(\S+)\s+(useful|wrong|withdraw)(?:[:,]?\s+(?:(?:--|[–—])why(?:=|\s+|$))?(.*))?",
    re.DOTALL | re.IGNORECASE,
)
_QUOTED = re.compile(r"""(["'])(.*)\1|“(.*)”""", re.DOTALL)


async def feedback(daemon: Daemon, params: CommandParams, rest: str | None) -> CommandResult:
    live = daemon.session(params.session_id)
    if rest is None or rest.lower() == "list":
        project = live.announcer.label.project
        return {"text": listing_text(await _ask(daemon, lambda db: given(db, project)), _LISTED)}
    if not (found := _ANSWER.fullmatch(rest)):
        raise InvalidInputError(
            "Write /shadow feedback REPORT useful|wrong [--why TEXT], or /shadow feedback REPORT "
            "withdraw. /shadow feedback lists what you have given."
        )
    report_id, answer, why = found[1], found[2].lower(), found[3]
    if answer == WITHDRAW:
        return {"text": withdrawn_text(await _ask(daemon, lambda db: withdraw(db, report_id)))}
    if quoted := _QUOTED.fullmatch(why or ""):
        why = quoted[2] or quoted[3]
    item = await _ask(daemon, lambda db: give(db, report_id, Mark(answer), why))
    for other in daemon.sessions.values():
        other.announcer.unread.discard(item.report.id)
    return {"text": given_text(item, "/shadow")}


async def mute(
    daemon: Daemon, params: CommandParams, verb: str, shadow_id: str | None
) -> CommandResult:
    live, verb = daemon.session(params.session_id), verb.lower()
    if shadow_id is None:
        muted = ", ".join(sorted(live.view.muted)) or "none"
        return {"text": plain(f"Say which Shadow: /shadow {verb} ID. Muted now: {muted}.")}
    live.reload()
    live.feed(events.MuteSet(shadow_id, muted=verb == "mute"))
    if verb == "mute":
        text = f"{shadow_id} is muted in this session. /shadow unmute {shadow_id} brings it back."
    else:
        text = f"{shadow_id} is no longer muted."
    return {"text": plain(text)}


async def _ask(daemon: Daemon, act: Callable[[sqlite3.Connection], _T]) -> _T:
    if (store := daemon.store) is None:
        raise UnavailableError("A replay keeps no feedback.")

    def on_disk(db: sqlite3.Connection) -> _T:
        if store.failure:
            raise UnavailableError(store.failure)
        return act(db)

    return await store.query(on_disk)
