"""The `/shadow` command. Text that is not a known subcommand is passed on to the main agent."""

import re
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from string import Template
from typing import Any, TypeVar

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.live import LiveSession
from shadowd.daemon.methods import findings, inbox, remember, runs
from shadowd.domain.codes import Outcome
from shadowd.domain.errors import InvalidInputError, NotFoundError, ShadowdError, UnavailableError
from shadowd.domain.reports import Mark
from shadowd.domain.text import plain
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.management import CommandParams, CommandResult
from shadowd.protocol.params import (
    InboxListParams,
    InboxSendParams,
    InboxUpdateParams,
    RunIdParams,
    RunParams,
)
from shadowd.protocol.reports import batch_data
from shadowd.store.feedback import dismiss, give, given, reopen, withdraw
from shadowd.store.findings import all_named
from shadowd.views.findings import answered_text, brief_text, handed_text
from shadowd.views.listings import (
    HELP,
    WITHDRAW,
    given_text,
    inbox_text,
    listing_text,
    status_text,
    withdrawn_text,
)

_T = TypeVar("_T")
_LISTED = 10
_ID = r"(?:[rf]-\w+|[0-9a-f]{6,})\b"
_IDS = rf"((?:[\s,]+{_ID})*)"
_WHY = r"(?:[:,]?\s+(?:(?:--|[–—])why(?:=|\s+|$))?(.*))?"
_ANSWER = re.compile(rf"(\S+)\s+(useful|wrong|withdraw){_WHY}", re.DOTALL | re.IGNORECASE)
_QUOTED = re.compile(r"""(["'])(.*)\1|“(.*)”""", re.DOTALL)


async def feedback(daemon: Daemon, params: CommandParams, rest: str | None) -> CommandResult:
    """Record feedback. It has no protocol method, so an agent cannot give it for the person."""
    live = daemon.session(params.session_id)
    if rest is None or rest.lower() == "list":
        project = live.announcer.label.project
        return {"text": listing_text(await _ask(daemon, lambda db: given(db, project)), _LISTED)}
    if not (found := _ANSWER.fullmatch(rest)):
        raise InvalidInputError(
            "Write /shadow feedback ID useful|wrong [--why TEXT], or /shadow feedback ID "
            "withdraw. /shadow feedback lists what you have given."
        )
    report_id, answer, why = found[1], found[2].lower(), found[3]
    if answer == WITHDRAW:
        return {"text": withdrawn_text(await _ask(daemon, lambda db: withdraw(db, report_id)))}
    item = await _ask(daemon, lambda db: give(db, report_id, Mark(answer), _unquoted(why)))
    for other in daemon.sessions.values():
        other.announcer.unread.discard(item.report.id)
    return {"text": given_text(item, "/shadow")}


def _unquoted(text: str | None) -> str | None:
    quoted = _QUOTED.fullmatch(text or "")
    return quoted[2] or quoted[3] if quoted else text


async def _findings(daemon: Daemon, params: CommandParams, wants_all: str | None) -> CommandResult:
    live = daemon.session(params.session_id)
    found = await live.findings(settled_too=bool(wants_all))
    return {"text": brief_text(found, _LISTED, has_slash_command=not live.view.traits.pulls)}


async def _fix(daemon: Daemon, params: CommandParams, ids: str) -> CommandResult:
    live = daemon.session(params.session_id)
    batch = await findings.hand_over(daemon, live, re.findall(_ID, ids, re.IGNORECASE))
    return {"text": handed_text(batch.reports[0].findings), "batch": batch_data(live.id, batch)}


async def _answer_findings(
    daemon: Daemon, _params: CommandParams, verb: str, ids: str, why: str | None = None
) -> CommandResult:
    def answer(db: sqlite3.Connection) -> str:
        if not (named := all_named(db, re.findall(_ID, ids, re.IGNORECASE))):
            return f"Say which: /shadow {verb} ID. /shadow findings all shows the ids."
        if verb.lower() == "reopen":
            return answered_text(named, reopen(db, named))
        return answered_text(named, dismiss(db, named, _unquoted(why)), "/shadow reopen")

    return {"text": await _ask(daemon, answer)}


async def mute(
    daemon: Daemon, params: CommandParams, verb: str, shadow_id: str | None
) -> CommandResult:
    live, verb = daemon.session(params.session_id), verb.lower()
    if shadow_id is None:
        muted = ", ".join(sorted(live.view.muted)) or "none"
        return {"text": plain(f"Say which Shadow: /shadow {verb} ID. Muted now: {muted}.")}
    shadow_id, more = _named_shadow(live, shadow_id)
    if more:
        return _request(daemon, params)
    live.feed(events.MuteSet(shadow_id, muted=verb == "mute"))
    if verb == "mute":
        text = f"{shadow_id} is muted in this session. /shadow unmute {shadow_id} brings it back."
    else:
        text = f"{shadow_id} is no longer muted."
    return {"text": plain(text)}


def _named_shadow(live: LiveSession, text: str) -> tuple[str, str | None]:
    """Split text into the id of the Shadow that it starts with, by id or by name, and the rest."""
    live.reload()
    words, shadows = text.split(), live.view.shadows
    for shadow in sorted(shadows.values(), key=lambda it: -len(it.name)):
        name = shadow.name.casefold().split()
        is_id = len(name) == 1 and words[0] in shadows
        if name and name == text.casefold().split()[: len(name)] and not is_id:
            return shadow.id, " ".join(words[len(name) :]) or None
    return words[0], text.removeprefix(words[0]).strip() or None


async def _ask(daemon: Daemon, act: Callable[[sqlite3.Connection], _T]) -> _T:
    if (store := daemon.services.store) is None:
        raise UnavailableError("A replay keeps no feedback.")

    def on_disk(db: sqlite3.Connection) -> _T:
        if store.failure:
            raise UnavailableError(store.failure)
        return act(db)

    answer = await store.query(on_disk)
    for live in list(daemon.sessions.values()):
        await live.count_findings()
    return answer


_INBOX_SHOWN = 10


def command(daemon: Daemon, params: CommandParams) -> Later:
    async def wait() -> CommandResult:
        for pattern, carry_out in _COMMANDS.items():
            if found := re.fullmatch(pattern, params.text.strip(), re.DOTALL | re.IGNORECASE):
                try:
                    return await carry_out(daemon, params, *found.groups())
                except ShadowdError as error:
                    return {"text": plain(str(error))}
        return _request(daemon, params)

    # `remember` may have to wait for the host's model. That answer arrives as a later message, so
    # this handler must not block the messages behind it.
    return Later(wait, in_order=not re.match(r"(?i)\s*remember\b", params.text))


async def _overview(daemon: Daemon, params: CommandParams) -> CommandResult:
    return {"text": f"{(await _status(daemon, params))['text']}\n\n{HELP}"}


async def _status(daemon: Daemon, params: CommandParams) -> CommandResult:
    live = daemon.session(params.session_id)
    await live.count_findings()
    return {"text": status_text(runs.status(daemon, params), len(live.announcer.open_findings))}


async def _pause(daemon: Daemon, params: CommandParams) -> CommandResult:
    runs.pause(daemon, params)
    return {"text": "Shadows are paused in this session. /shadow resume starts them again."}


async def _resume(daemon: Daemon, params: CommandParams) -> CommandResult:
    runs.resume(daemon, params)
    return {"text": "Shadows are running again."}


async def _now(daemon: Daemon, params: CommandParams, rest: str | None) -> CommandResult:
    if rest is None:
        return {"text": "Say which Shadow: /shadow now ID. /shadow status lists them."}
    shadow_id, note = _named_shadow(daemon.session(params.session_id), rest)
    run = RunParams(session_id=params.session_id, shadow_id=shadow_id, note=note)
    await _result(runs.run(daemon, run))
    return {"text": plain(f"Running {shadow_id}.")}


async def _retry(daemon: Daemon, params: CommandParams, run_id: str | None) -> CommandResult:
    recent = runs.status(daemon, params)["recent"]
    unfinished = [r["run_id"] for r in recent if r["outcome"] in (Outcome.FAILED, Outcome.ABORTED)]
    if run_id is None and not unfinished:
        raise NotFoundError("No recent run has failed or been cancelled.")
    retry = RunIdParams(session_id=params.session_id, run_id=run_id or unfinished[-1])
    await _result(runs.retry(daemon, retry))
    return {"text": plain(f"Retrying {retry.run_id}.")}


async def _inbox(daemon: Daemon, params: CommandParams) -> CommandResult:
    listing = InboxListParams(session_id=params.session_id, scope="project")
    reports = (await _result(inbox.inbox_list(daemon, listing)))["reports"]
    for report in reports[:_INBOX_SHOWN]:
        read = InboxUpdateParams(
            session_id=params.session_id, report_id=report["id"], action="read"
        )
        await _result(inbox.inbox_update(daemon, read))
    return {"text": inbox_text(reports, _INBOX_SHOWN)}


async def _send(daemon: Daemon, params: CommandParams, report_id: str) -> CommandResult:
    send = InboxSendParams(session_id=params.session_id, report_id=report_id)
    return {"text": f"Sent {report_id}.", "batch": await _result(inbox.inbox_send(daemon, send))}


async def _dismiss(daemon: Daemon, params: CommandParams, report_id: str) -> CommandResult:
    update = InboxUpdateParams(session_id=params.session_id, report_id=report_id, action="dismiss")
    await _result(inbox.inbox_update(daemon, update))
    return {"text": f"Dismissed {report_id}."}


def _request(daemon: Daemon, params: CommandParams) -> CommandResult:
    shadows = runs.status(daemon, params)["shadows"]
    guide = Template(Path(__file__).with_name("guide.txt").read_text("utf-8")).substitute(
        shadows="\n".join(f"- {s['id']}: {s['firing_rate']}" for s in shadows) or "None yet.",
        request=params.text.strip(),
    )
    return {"text": "Passing your request to the agent. You confirm any change.", "guide": guide}


async def _result(outcome: object) -> Any:
    return await outcome.wait() if isinstance(outcome, Later) else outcome


_COMMANDS: dict[str, Callable[..., Awaitable[CommandResult]]] = {
    r"|help": _overview,
    r"status|list": _status,
    r"pause": _pause,
    r"resume": _resume,
    r"now(?:\s+(.+))?": _now,
    r"retry(?:\s+(\S+))?": _retry,
    r"inbox": _inbox,
    r"send\s+(r-\w+)": _send,
    r"dismiss\s+(r-\w+)": _dismiss,
    r"findings(\s+(?:--|[–—])?all)?": _findings,
    rf"(?:findings\s+)?fix(?:\s+all)?{_IDS}": _fix,
    rf"(?:findings\s+)?(dismiss)(?=$|\s+{_ID}){_IDS}{_WHY}": _answer_findings,
    rf"(?:findings\s+)?(reopen){_IDS}": _answer_findings,
    r"remember(?:[:\s]+(.*))?": remember.remember,
    r"enforce(?:\s+(\S+))?": remember.enforce,
    r"rules": remember.rules,
    r"feedback(?:\s+(.+))?": feedback,
    r"(mute|unmute)(?:\s+(.+))?": mute,
}
