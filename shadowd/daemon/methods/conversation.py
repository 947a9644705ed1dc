"""The methods that report the agent's conversation, and that hand reports back into it."""

import math
import os
from collections.abc import Callable
from typing import TypeVar

from shadowd.core import events
from shadowd.core.effects import Answer, DrainDone, Effect
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.gate import Gate
from shadowd.daemon.live import LiveSession
from shadowd.daemon.methods import discovery
from shadowd.domain.messages import Message
from shadowd.domain.notices import RunEnded, RunStarted
from shadowd.guard.guard import CallDecision
from shadowd.intake.shapes import calls_of
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.params import (
    AckParams,
    BeforeToolParams,
    DrainParams,
    HistoryParams,
    HostMessage,
    MessageParams,
    SessionParams,
    TurnEndParams,
)
from shadowd.protocol.reports import batch_data
from shadowd.protocol.results import (
    AbortResult,
    BeforeToolResult,
    DrainResult,
    Empty,
    SeqResult,
    TurnEndResult,
)

_T = TypeVar("_T")


def message(daemon: Daemon, params: MessageParams) -> SeqResult:
    live = daemon.session(params.session_id)
    if params.role == "user":
        # A change to `argument_disclosure` must apply from the first message of a task.
        live.reload()
        discovery.start_if_enabled(daemon, live)
    for sanitized in _sanitize(live, params):
        live.feed(sanitized)
    return {"seq": live.view.seq, "epoch": live.view.epoch}


def before_tool(daemon: Daemon, params: BeforeToolParams) -> BeforeToolResult | Later:
    live = daemon.session(params.session_id)
    if live.gate is None:
        live.gate = Gate(live, daemon.services.home, daemon.services.store)
        live.observers.append(live.gate.observe)
    (raw,) = calls_of({"tool_calls": vars(params)})
    cwd = live.view.setting.cwd
    if params.cwd:
        cwd = os.path.normpath(os.path.join(cwd or "", os.path.expanduser(params.cwd)))
    seconds = math.inf if params.timeout_seconds is None else params.timeout_seconds
    masked = live.intake.masked_call(raw, live.catalog.config)
    outcome = live.gate.decide(masked, raw.arguments, cwd, seconds)

    def result(answer: CallDecision) -> BeforeToolResult:
        reason = answer.reason or answer.notice
        return {"decision": answer.decision, "reason": reason, "shadow_id": answer.shadow_id}

    if isinstance(outcome, CallDecision):
        return result(outcome)

    async def wait() -> BeforeToolResult:
        return result(await outcome())

    return Later(wait)


def turn_end(daemon: Daemon, params: TurnEndParams) -> TurnEndResult | Later:
    live = daemon.session(params.session_id)
    live.reload()

    def end() -> TurnEndResult:
        aborted = params.outcome == "aborted"
        ended = events.TurnEnded(params.outcome == "ok", params.final)
        effects = live.feed(events.Aborted() if aborted else ended)
        return {
            "epoch": live.view.epoch,
            "started": [effect.run.id for effect in effects if type(effect) is RunStarted],
            "hold_seconds": answer_in(effects, float) or 0,
        }

    return with_fresh_spending(daemon, live, end)


def abort(daemon: Daemon, params: SessionParams) -> AbortResult:
    effects = daemon.session(params.session_id).feed(events.Aborted())
    return {"cancelled": [effect.run.id for effect in effects if isinstance(effect, RunEnded)]}


def history(daemon: Daemon, params: HistoryParams) -> SeqResult:
    live = daemon.session(params.session_id)
    messages = tuple(sanitized for raw in params.messages for sanitized in _sanitize(live, raw))
    live.feed(events.HistoryReplaced(events.HistoryReason(params.reason), messages))
    return {"seq": live.view.seq, "epoch": live.view.epoch}


def drain(daemon: Daemon, params: DrainParams, *, takes: bool = True) -> DrainResult | Later:
    live = daemon.session(params.session_id)
    seconds = params.timeout_seconds
    if seconds is None:
        seconds = live.catalog.config.headless_drain_seconds

    def result(done: DrainDone) -> DrainResult:
        batches = [batch_data(live.id, batch) for batch in done.batches]
        return {"quiet": done.quiet, "running": list(done.running), "batches": batches}

    # The last turn's checks are brief, so they run now and their reports are included.
    daemon.services.background.run_deferred()
    outcome = live.drain(seconds, takes=takes)
    if isinstance(outcome, DrainDone):
        return result(outcome)

    async def wait() -> DrainResult:
        return result(await outcome())

    return Later(wait)


def drain_unanswered(daemon: Daemon, params: DrainParams) -> DrainResult | Later:
    return drain(daemon, params, takes=False)


def report_ack(daemon: Daemon, params: AckParams) -> Empty:
    event = events.Acknowledged(params.id, injected=params.outcome == "injected")
    daemon.session(params.session_id).feed(event)
    return {}


def with_fresh_spending(daemon: Daemon, live: LiveSession, act: Callable[[], _T]) -> _T | Later:
    """Call `act`. Under a daily budget, first read what other daemons have spent today."""
    spending = daemon.services.spending
    if live.catalog.config.daily_budget_usd is None or not spending.is_stale:
        return act()

    async def refresh_first() -> _T:
        await spending.refresh()
        return act()

    return Later(refresh_first, in_order=True)


def answer_in(effects: list[Effect], kind: type[_T]) -> _T | None:
    for effect in effects:
        if type(effect) is Answer and isinstance(effect.value, kind):
            return effect.value
    return None


def _sanitize(live: LiveSession, raw: HostMessage) -> list[Message]:
    fields = vars(raw) | (raw.model_extra or {})
    return live.intake.sanitize(fields, live.catalog.config, keeps_outputs=live.keeps_outputs)
