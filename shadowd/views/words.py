"""The vocabulary of every view: the words for codes, amounts, times and names."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from shadowd.domain.calls import ToolCall
from shadowd.domain.codes import Decision, Outcome, Reason, ReportState, Trigger, Verdict
from shadowd.domain.entries import EntryKind
from shadowd.domain.text import ago, count, one_line
from shadowd.domain.usage import Usage, cost_text

if TYPE_CHECKING:  # The daemon imports this module at start-up, and needs neither of these.
    from shadowd.store.activity import ReviewRecord
    from shadowd.store.totals import Totals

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
    Reason.BUDGET_SPENT: "daily_budget_usd was spent",
    Reason.PROVIDER_ERROR: "the model's provider gave an error",
    Reason.PROVIDER_REFUSAL: "the model refused",
    Reason.PROVIDER_MAX_TOKENS: "the model's reply was cut off",
    Reason.CONTEXT_OVERFLOW: "the session did not fit the model",
    Reason.REQUIRED_TOOL_MISSING: "a tool that it needs was missing",
    Reason.TURN_LIMIT: "max_turns was reached",
    Reason.INVALID_REPORT: "the model's report was unusable",
    Reason.NO_VERDICT: "the model gave no verdict",
    Reason.PARTLY_READ: "some changed files were not read",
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
# The status line has little room, so it uses these shorter forms. `{}` is the Shadow's name.
SHORT_REASONS = {
    Reason.MODEL_UNAVAILABLE: "no model for {}",
    Reason.BUDGET_SPENT: "today's budget is spent",
    Reason.PROVIDER_ERROR: "{} failed (provider error)",
    Reason.NO_VERDICT: "{} gave no verdict",
    Reason.SHADOW_TIMEOUT: "{} timed out",
    Reason.COMMAND_UNAVAILABLE: "{} cannot start",
    Reason.USER_MESSAGE_RECEIVED: "cancelled by your new prompt",
    Reason.USER_TURN_ABORTED: "cancelled by your interrupt",
    Reason.SHADOW_PAUSED: "cancelled by the pause",
    Reason.MUTED: "{} is muted",
    Reason.SUPERSEDED: "the agent went on working",
}
SHORT_DECISIONS = {
    Decision.DAILY_BUDGET: "today's budget is spent",
    Decision.TOKEN_BUDGET: "this prompt's token budget is spent",
    Decision.RUN_BUDGET: "this prompt's run budget is spent",
    Decision.UNREADABLE_SETTINGS: "your settings cannot be read",
    Decision.QUEUE_FULL: "the queue was full",
    Decision.MODEL_MISMATCH: "no Shadow is active for this model",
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
    Trigger.BEFORE_TOOL: "before a tool call",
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
    "shown": "shown by shadowd review",
}
_HOSTS = {
    "claude-code": "Claude Code",
    "pi": "Pi",
    "codex": "Codex",
    "review": "Branch review",
    "unknown": "Unnamed host",
}
_MAIN_ARGUMENTS = ("command", "cmd", "pattern", "file_path", "filePath", "path", "query", "url")


def _worded(code: str, table: Mapping[Any, str]) -> str:
    """Look up the words for a code. A code that a newer shadowd stored is shown as it is spelt."""
    return table.get(code) or code.replace("_", " ").lower()


def decision(code: Decision) -> str:
    return _worded(code, _DECISIONS)


def reason(code: str) -> str:
    return _worded(code, _REASONS)


def outcome_word(outcome: str, why: str | None) -> str:
    """Name a run's outcome. A silent run without a verdict must not read as "found nothing"."""
    if outcome == Outcome.SILENT and why == Reason.NO_VERDICT:
        return "not reviewed"
    if outcome == Outcome.SILENT and why == Reason.PARTLY_READ:
        return "partly reviewed"
    return _worded(outcome, _OUTCOMES)


def ending(outcome: str, why: str | None = None) -> str:
    """Say how a run ended, and why."""
    return outcome_word(outcome, why) + (f": {reason(why)}" if why else "")


def whereabouts(state: str, why: str | None = None) -> str:
    """Say where a report is and why."""
    if state == ReportState.SENT and why == Reason.NOTIFY:
        return _STATES["shown"]
    return _worded(state, _STATES) + (f": {reason(why)}" if why else "")


def review_status(review: "ReviewRecord") -> tuple[str, str, str]:
    """Describe a review for its dashboard card: a CSS class, a label, and perhaps a sentence."""
    ended = review.ended
    if ended is None:
        if review.is_running:
            return "running", "Running", ""
        return "stopped", "Interrupted", "Not reviewed: its daemon ended without finishing it."
    if reports := [record.item.report for record in review.reports]:
        gap = (ended.error or "") if ended.reason else ""
        if findings := sum(len(report.findings) for report in reports):
            return "found", count(findings, "finding"), gap
        if all(report.advice.verdict is Verdict.CONFIRM for report in reports):
            return "clean", "Confirmed the work", gap
        return "found", count(len(reports), "report"), gap
    because = reason(ended.reason) if ended.reason else "it did not finish"
    label = outcome_word(ended.outcome, ended.reason).capitalize()
    match ended.outcome:
        case Outcome.SILENT if ended.reason is Reason.NO_VERDICT:
            label = "No verdict"
        case Outcome.SILENT if ended.reason is Reason.PARTLY_READ:
            return "failed", label, ended.error or because
        case Outcome.SILENT:
            return "clean", "Passed" if review.kind == "command" else label, ""
        case Outcome.NOT_RELEVANT:
            return "stopped", label, ""
        case Outcome.REPORT if review.kind == "command":
            return "found", "Still failing", "Nothing was sent, since no failure is new."
        case Outcome.REPORT:
            return "stopped", "Nothing new", "Its report was a repeat, or has been deleted."
        case Outcome.ABORTED if ended.reason is Reason.CANCELLED:
            return "stopped", "Cancelled", ""
        case Outcome.ABORTED if ended.reason is Reason.SHADOW_TIMEOUT:
            return "failed", "Timed out", "Not reviewed: it ran past its timeout_seconds."
        case Outcome.ABORTED:
            return "stopped", label, f"Not reviewed: {because}."
    return "failed", label, f"Not reviewed: {(ended.error or because).rstrip('.')}."


def counts(row: "Totals", total: "Totals") -> dict[str, int]:
    """Return one row of a table of totals, by heading. Hints get a column only if there are any."""
    hints = {"Hints": row.hints} if total.hints else {}
    return {"Runs": row.runs, "Sent": row.sent, "Inbox": row.held, **hints}


def cost(totals: "Totals", per: int = 1) -> str:
    text = cost_text(totals.usage, per)
    if totals.is_cost_incomplete:
        return f"over {text}" if totals.usage.has_cost else "unknown"
    return text


def tokens(totals: "Totals", per: int = 1) -> str:
    usage = totals.usage
    if totals.unpriced_runs and not usage.counted_tokens:
        return "not reported"
    return f"{usage.counted_tokens / per:,.0f}{' (est.)' if usage.estimated_tokens else ''}"


def price(usage: Usage) -> str:
    """Write the cost, or the tokens if the cost is unknown, or nothing if nothing was used."""
    if usage.has_cost:
        return cost_text(usage)
    return usage.text if usage.counted_tokens else ""


def why_not_run(totals: "Totals") -> str:
    """Say why a Shadow never ran: a budget that stopped it, or else the most common cause."""
    ran = (Decision.STARTED, Decision.QUEUED)
    others = [(code, n) for code, n in totals.decisions.most_common() if code not in ran]
    causes = [*totals.over_budget.items(), *others]
    return f"{decision(causes[0][0])} ({count(causes[0][1], 'turn')})" if causes else ""


def shortfalls(shadows: Iterable["Totals"]) -> Iterator[str]:
    """Yield a sentence for each Shadow that missed reviews, so its silence does not look clean."""
    for totals in shadows:
        missed = {"failed": totals.unfinished, "gave no verdict": totals.without_verdict}
        causes = [f"{n:,} of {count(totals.runs, 'run')} {how}" for how, n in missed.items() if n]
        for code, times in totals.over_budget.items():
            causes.append(f"{count(times, 'run')} skipped, as {decision(code)}")
        if causes:
            extent = "nothing was" if sum(missed.values()) == totals.runs else "not everything was"
            yield f"{totals.name}: {extent} reviewed ({'; '.join(causes)})."


def gist(call: ToolCall, most: int = 120) -> str:
    """Return the argument that best says what a tool call does, or else all its arguments."""
    try:
        arguments = json.loads(call.shown)
    except (ValueError, RecursionError):
        arguments = None
    values = map(arguments.get, _MAIN_ARGUMENTS) if isinstance(arguments, dict) else ()
    return one_line(next((v for v in values if v and isinstance(v, str)), call.shown), most)


def folder(path: str) -> str:
    return PurePath(path).name or path or "No project"


def host(client: str) -> str:
    return _HOSTS.get(client, client)


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%a %d %b %Y, %H:%M:%S}"


def time_since(at: float) -> str:
    return ago(time.time() - at)


def duration(milliseconds: float) -> str:
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{milliseconds / 1000:.1f} s"
