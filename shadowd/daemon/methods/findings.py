"""Lists a session's findings, and hands them to its agent when the person asks."""

import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import replace

from shadowd.core import events
from shadowd.core.envelope import with_request
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.live import LiveSession
from shadowd.daemon.methods.conversation import answer_in
from shadowd.domain.errors import ConflictError, NotFoundError, UnavailableError
from shadowd.domain.findings import Finding, FindingState
from shadowd.domain.reports import Batch, Report, advice_of
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.params import FindingsListParams
from shadowd.protocol.reports import finding_data
from shadowd.protocol.results import FindingsResult
from shadowd.store.findings import all_named

_REQUEST = "The user has picked these findings for you to fix. If one does not hold, say why."


def findings_list(daemon: Daemon, params: FindingsListParams) -> Later:
    async def wait() -> FindingsResult:
        found = await daemon.session(params.session_id).findings(settled_too=params.all)
        return {"findings": [finding_data(finding) for finding in found]}

    return Later(wait, in_order=True)


async def hand_over(daemon: Daemon, live: LiveSession, ids: Sequence[str]) -> Batch:
    """Make a batch of these open findings, or of all. The caller gives it to the host."""
    found = await live.findings()
    if ids and (store := daemon.services.store):
        found = await store.query(lambda db: _picked(db, ids, found))
    if not found:
        raise NotFoundError("There are no open findings.")
    report = Report(
        id=f"r-{secrets.token_hex(8)}",
        shadow_id=found[0].shadow_id,
        name=", ".join(dict.fromkeys(finding.name for finding in found)),
        run_id="",
        captured_through_seq=live.view.seq,
        advice=advice_of(found),
        findings=tuple(found),
    )
    if (batch := answer_in(live.feed(events.SendRequested(report)), Batch)) is None:
        raise UnavailableError("This session has ended.")
    return replace(batch, text=with_request(batch.text, _REQUEST))


def _picked(db: sqlite3.Connection, ids: Sequence[str], here: Sequence[Finding]) -> list[Finding]:
    """Return the open findings in `here` that the ids name. Each id must name at least one."""
    open_ids, wanted = {finding.id for finding in here}, set()
    for typed in ids:
        named = all_named(db, [typed])
        wanted |= {finding.id for finding in named}
        if not any(finding.id in open_ids for finding in named):
            state = named[0].state
            why = "in another project, work tree or branch" if state is FindingState.OPEN else state
            raise ConflictError(f"{typed} is {why}, so nothing was sent. See /shadow findings.")
    return [finding for finding in here if finding.id in wanted]
