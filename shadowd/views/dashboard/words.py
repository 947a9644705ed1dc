"""What the dashboard says of a review, a report, a time or an amount."""

import time
from datetime import datetime
from pathlib import PurePath

from shadowd.domain import text
from shadowd.domain.codes import Outcome, Reason, ReportState
from shadowd.domain.text import count
from shadowd.domain.types import JsonObject
from shadowd.domain.usage import Usage, cost_text, dollars
from shadowd.store.activity import ReportRecord, ReviewKind, ReviewRecord
from shadowd.store.worth import Worth
from shadowd.views import words

__all__ = ["count", "dollars"]

_HOSTS = {"claude-code": "Claude Code", "pi": "Pi", "codex": "Codex", "opencode": "opencode"}
_SENT = (ReportState.SENT, ReportState.CONFIRMED)


def folder(path: str) -> str:
    return PurePath(path).name or path or "No project"


def host(client: str) -> str:
    return "Unnamed host" if client == "unknown" else _HOSTS.get(client, client)


def occasion(review: ReviewRecord) -> str:
    return words.TRIGGERS[review.triggers[0]] if review.triggers else ""


def kind(row: JsonObject) -> ReviewKind:
    """Of a row of the catalog's listing."""
    return (
        ReviewKind.COMMAND
        if row["command"]
        else ReviewKind.CHECK
        if row["check"] or row["pattern"]
        else ReviewKind.MODEL
    )


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%a %d %b %Y, %H:%M:%S}"


def ago(at: float) -> str:
    return text.ago(time.time() - at)


def duration(milliseconds: float) -> str:
    seconds = round(milliseconds / 1000)
    return (
        f"{milliseconds / 1000:.1f} s" if seconds < 60 else f"{seconds // 60} min {seconds % 60} s"
    )


def price(usage: Usage) -> str:
    """Empty where nothing is known to have been used."""
    if usage.has_cost:
        return cost_text(usage)
    return "cost unknown" if usage.counted_tokens else ""


def spent(worth: Worth, per: int = 1) -> str:
    return cost_text(worth.usage, worth.uncounted_runs, per)


def status(review: ReviewRecord) -> tuple[str, str, str]:
    """A tone for the style sheet, a word or two, and a sentence if those are not enough."""
    ended = review.ended
    if ended is None:
        if review.is_running:
            return "running", "Running", ""
        return "stopped", "Interrupted", "Not reviewed: its daemon ended without finishing it."
    if review.reports:
        return "found", count(len(review.reports), "finding"), ""
    because = words.reason(ended.reason) if ended.reason else "it did not finish"
    ending = words.ending(ended.outcome).capitalize()
    match ended.outcome:
        case Outcome.SILENT:
            return "clean", "Passed" if review.kind is ReviewKind.COMMAND else ending, ""
        case Outcome.NOT_RELEVANT:
            return "stopped", ending, ""
        case Outcome.REPORT if review.kind is ReviewKind.COMMAND:
            return "found", "Still failing", "Not sent again: the agent has been told of this."
        case Outcome.REPORT:
            return "stopped", "Nothing new", "Its report was a repeat, or has been deleted."
        case Outcome.ABORTED if ended.reason is Reason.CANCELLED:
            return "stopped", "Cancelled", ""
        case Outcome.ABORTED if ended.reason is Reason.SHADOW_TIMEOUT:
            return "failed", "Timed out", "Not reviewed: it ran past its timeout_seconds."
        case Outcome.ABORTED:
            return "stopped", ending, f"Not reviewed: {because}."
    return "failed", ending, f"Not reviewed: {(ended.error or because).rstrip('.')}."


def fate(followed: ReportRecord) -> tuple[str, str]:
    """A tone, and why the agent did or did not get it."""
    item = followed.item
    if item.state is ReportState.WAITING:
        return "waiting", words.whereabouts(item.state).capitalize()
    if item.state in _SENT:
        # A fix was seen, and outweighs a guess.
        reaction = None if followed.is_fixed else followed.reaction
        return "sent", words.reception(item.state, item.reason, reaction).capitalize()
    opening = "Sent, but" if item.reason is Reason.UNCONFIRMED else "Not sent:"
    because = f"{opening} {words.reason(item.reason)}" if item.reason else "Not sent"
    return "held", because + ". Dismissed" * (item.state is ReportState.DISMISSED)
