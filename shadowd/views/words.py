"""Codes and numbers in the words that the terminal and the page both use."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from shadowd.domain.calls import ToolCall
from shadowd.domain.codes import Decision, Outcome, Reason, ReportState, Trigger
from shadowd.domain.entries import EntryKind
from shadowd.domain.text import count
from shadowd.domain.usage import cost_text
from shadowd.store.totals import Totals
from shadowd.views.timeline import RunCard, ShownReport, clip

SPEAKERS = {
    EntryKind.PROMPT: "User",
    EntryKind.AGENT: "Agent",
    EntryKind.TOOL: "Tool",
    EntryKind.SUMMARY: "Summary",
    EntryKind.NOTE: "Host",
    EntryKind.REPORT: "Shadow",
}
_DECISIONS = {
    Decision.QUEUED: "waited for other reviews to finish",
    Decision.MERGED: "already waiting to run",
    Decision.MODEL_MISMATCH: "not active for this model",
    Decision.UNCHANGED: "none of its files had changed",
    Decision.NOT_TRIGGERED: "nothing happened that it runs on",
    Decision.HEARTBEAT_MISSED: "this turn was not picked for a spot check",
    Decision.ROLL_MISSED: "it was not picked for this spot check",
    Decision.TOOL_FILTER: "the turn used none of its tools",
    Decision.NO_SLOT: "too many reviews were running",
    Decision.QUEUE_FULL: "the queue was full",
    Decision.ROUNDS_SPENT: "it had reviewed this prompt's answer often enough",
    Decision.REPORT_TURN: "a report started the turn",
    Decision.COOLING_DOWN: "cooling down after repeating itself",
    Decision.RUN_BUDGET: "max_runs_per_prompt was reached",
    Decision.TOKEN_BUDGET: "hard_budget_tokens was reached",
    Decision.UNREADABLE_SETTINGS: "your settings cannot be read",
    Decision.DAILY_BUDGET: "daily_budget_usd was spent",
}
_REASONS = {
    Reason.USER_MESSAGE_RECEIVED: "a new prompt arrived",
    Reason.USER_TURN_ABORTED: "the user interrupted the agent",
    Reason.SHADOW_TIMEOUT: "it timed out",
    Reason.SHADOW_PAUSED: "Shadows were paused",
    Reason.SUPERSEDED: "newer work took its place",
    Reason.HISTORY_REPLACED: "the session branched or resumed",
    Reason.SESSION_ENDED: "the session ended",
    Reason.DAEMON_SHUTDOWN: "the host closed",
    Reason.HEADLESS_DRAIN_TIMEOUT: "it outlasted the wait at exit",
    Reason.HOST_DROPPED: "the host could not use it",
    Reason.UNCONFIRMED: "the host never said that its agent got it",
    Reason.RECOVERED: "shadowd stopped while it waited",
    Reason.MODEL_UNAVAILABLE: "its model was out of reach",
    Reason.PROVIDER_ERROR: "the model's provider gave an error",
    Reason.PROVIDER_REFUSAL: "the model refused",
    Reason.PROVIDER_MAX_TOKENS: "the model's reply was cut off",
    Reason.CONTEXT_OVERFLOW: "the session did not fit the model",
    Reason.REQUIRED_TOOL_MISSING: "a tool that it needs was missing",
    Reason.TURN_LIMIT: "max_turns was reached",
    Reason.INVALID_REPORT: "the model's report was unusable",
    Reason.NO_VERDICT: "the model gave no verdict",
    Reason.DEGENERATE_OUTPUT: "the model's reply made no sense",
    Reason.COMMAND_UNAVAILABLE: "its command could not start",
    Reason.INTERNAL_ERROR: "shadowd met a bug of its own",
    Reason.NOTIFY: "this Shadow only notifies",
    Reason.STALE_EPOCH: "a new prompt had arrived",
    Reason.AGENT_IDLE: "the agent had already answered",
    Reason.DUPLICATE: "already said",
    Reason.EVIDENCE_CHANGED: "the quoted code has changed",
    Reason.REPORT_LIMIT: "max_reports_per_prompt was reached",
    Reason.FOLLOW_UP_LIMIT: "max_follow_ups was reached",
    Reason.LOW_VALUE: "not worth an interruption",
    Reason.MARKED_WRONG: "like one that you marked wrong",
    Reason.MUTED: "you muted this Shadow",
    Reason.BELOW_SEVERITY: "below min_severity",
}
TRIGGERS = {
    Trigger.MANUAL: "on request",
    Trigger.COMPLETION: "on the answer",
    Trigger.FAILURE: "after a failure",
    Trigger.HINT: "after a hint",
    Trigger.MUTATION: "after a change",
    Trigger.TOOL_TURN: "after a tool call",
    Trigger.INTERVAL: "at its interval",
    Trigger.HEARTBEAT: "as a spot check",
}
_OUTCOMES = {
    Outcome.REPORT: "reported",
    Outcome.SILENT: "found nothing",
    Outcome.NOT_RELEVANT: "had nothing to review",
    Outcome.ABORTED: "stopped",
}
_STATES = {
    ReportState.WAITING: "waiting to be sent",
    ReportState.SENT: "sent to the agent",
    ReportState.CONFIRMED: "received by the agent",
    ReportState.INBOX: "in the inbox",
}
_TELLING_ARGUMENTS = ("command", "cmd", "pattern", "file_path", "filePath", "path", "query", "url")


def counts(tally: Totals, total: Totals) -> dict[str, int]:
    """A row of a table of totals, by heading. Hints have a column only if there are any."""
    hints = {"Hints": tally.hints} if total.hints else {}
    return {"Runs": tally.runs, "Sent": tally.sent, "Inbox": tally.held, **hints}


def cost(tally: Totals, per: int = 1) -> str:
    return cost_text(tally.usage, tally.uncounted_runs, per)


def tokens(tally: Totals, per: int = 1) -> str:
    usage = tally.usage
    if tally.unpriced_runs and not usage.counted_tokens:
        return "not reported"
    return f"{usage.counted_tokens / per:,.0f}{' (est.)' if usage.estimated_tokens else ''}"


def decision(code: Decision) -> str:
    return _DECISIONS.get(code) or code.replace("_", " ")


def reason(code: str) -> str:
    """Like the two below, it also takes a code that a newer shadowd has stored."""
    return _worded(code, _REASONS)


def ending(code: str, why: str | None = None) -> str:
    """How a run ended."""
    return _worded(code, _OUTCOMES) + (f": {reason(why)}" if why else "")


def whereabouts(code: str, why: str | None = None) -> str:
    """Where a report is."""
    if code == ReportState.SENT and why == Reason.NOTIFY:
        return "shown by shadowd review"
    return _worded(code, _STATES) + (f": {reason(why)}" if why else "")


def reception(code: str, why: str | None, reaction: str | None) -> str:
    """Of a report that went out."""
    return whereabouts(code, why) + (f", and seemingly {reaction}" if reaction else "")


def _worded(code: str, table: Mapping[Any, str]) -> str:
    return table.get(code) or code.replace("_", " ").lower()


def why_not_run(tally: Totals) -> str:
    """A budget that stood in its way, or else the commonest cause."""
    ran = (Decision.STARTED, Decision.QUEUED)
    others = [(code, n) for code, n in tally.decisions.most_common() if code not in ran]
    causes = [*tally.over_budget.items(), *others]
    return f"{decision(causes[0][0])} ({count(causes[0][1], 'turn')})" if causes else ""


def shortfalls(tallies: Iterable[Totals]) -> Iterator[str]:
    """The reviews that are missing, without which silence would pass for a clean result."""
    for tally in tallies:
        skipped = tally.over_budget.items()
        causes = [f"{count(times, 'run')} skipped, as {decision(code)}" for code, times in skipped]
        if tally.unfinished:
            causes.insert(0, f"{tally.unfinished:,} of {count(tally.runs, 'run')} failed")
        if causes:
            extent = "nothing was" if tally.unfinished == tally.runs else "not everything was"
            yield f"{tally.name}: {extent} reviewed ({'; '.join(causes)})."


def outcome(card: RunCard) -> str:
    ended = card.ended
    return ending(ended.outcome, ended.reason) if ended else "still running"


def fate(shown: ShownReport, replayed: bool) -> str:
    if shown.was_sent and replayed:
        return "would reach the agent"
    if shown.was_sent:
        return reception(ReportState.SENT, shown.reason, shown.reaction)
    if shown.state is ReportState.INBOX and shown.reason:
        return f"inbox: {reason(shown.reason)}"
    return whereabouts(shown.state)


def gist(call: ToolCall) -> str:
    """The one argument that says what the call does, else all of them."""
    try:
        arguments = json.loads(call.shown)
    except (ValueError, RecursionError):
        arguments = None
    values = map(arguments.get, _TELLING_ARGUMENTS) if isinstance(arguments, dict) else ()
    telling = next((value for value in values if value and isinstance(value, str)), call.shown)
    return clip(" ".join(telling.split()), 120)
