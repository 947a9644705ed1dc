"""What the dashboard says of a review, a report, a time or an amount."""

import time
from datetime import datetime
from pathlib import PurePath

from shadowd.domain.codes import Outcome, Reason, ReportState
from shadowd.domain.json import JsonObject
from shadowd.domain.usage import Usage
from shadowd.store.activity import Followed, Kind, Review
from shadowd.store.worth import Worth
from shadowd.views import words
from shadowd.views.words import count, dollars

__all__ = ["count", "dollars"]

_HOSTS = {"claude-code": "Claude Code", "pi": "Pi", "codex": "Codex", "opencode": "opencode"}
_SENT = (ReportState.SENT, ReportState.CONFIRMED)


def folder(path: str) -> str:
    return PurePath(path).name or path or "No project"


def host(client: str) -> str:
    return "Unnamed host" if client == "unknown" else _HOSTS.get(client, client)


def occasion(review: Review) -> str:
    return words.TRIGGERS[review.triggers[0]] if review.triggers else ""


def kind(row: JsonObject) -> Kind:
    """Of a row of the catalog's listing."""
    return (
        Kind.COMMAND
        if row["command"]
        else Kind.CHECK
        if row["check"] or row["pattern"]
        else Kind.MODEL
    )


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%a %d %b %Y, %H:%M:%S}"


def ago(at: float) -> str:
    minutes = int(time.time() - at) // 60
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    then = datetime.fromtimestamp(at)
    return f"{minutes // 60} h ago" if minutes < 24 * 60 else f"{then.day} {then:%b}"


def duration(milliseconds: float) -> str:
    seconds = round(milliseconds / 1000)
    return (
        f"{milliseconds / 1000:.1f} s" if seconds < 60 else f"{seconds // 60} min {seconds % 60} s"
    )


def price(usage: Usage) -> str:
    """Empty where nothing is known to have been used."""
    if usage.cost_usd is None and not usage.estimated_usd:
        return "cost unknown" if usage.counted_tokens else ""
    return dollars(usage.counted_usd) + " (est.)" * bool(usage.estimated_usd)


def spent(worth: Worth, per: int = 1) -> str:
    if not worth.usd:
        return "unknown" if worth.uncounted_runs else "$0"
    amount = "over " * bool(worth.uncounted_runs) + dollars(worth.usd / per)
    return amount + " (est.)" * bool(worth.estimated_usd)


def status(review: Review) -> tuple[str, str, str]:
    """A tone for the style sheet, a word or two, and a sentence if those are not enough."""
    ended = review.ended
    if ended is None:
        if review.is_running:
            return "running", "Running", ""
        return "stopped", "Interrupted", "Not reviewed: its daemon ended without finishing it."
    if review.reports:
        return "found", count(len(review.reports), "finding"), ""
    because = words.reason(ended.reason) if ended.reason else "it did not finish"
    match ended.outcome:
        case Outcome.SILENT:
            return "clean", "Passed" if review.kind is Kind.COMMAND else "Found nothing", ""
        case Outcome.NOT_RELEVANT:
            return "stopped", "Nothing to review", ""
        case Outcome.REPORT if review.kind is Kind.COMMAND:
            return "found", "Still failing", "Not sent again: the agent has been told of this."
        case Outcome.REPORT:
            return "stopped", "Nothing new", "Its report was a repeat, or has been deleted."
        case Outcome.ABORTED if ended.reason is Reason.CANCELLED:
            return "stopped", "Cancelled", ""
        case Outcome.ABORTED if ended.reason is Reason.SHADOW_TIMEOUT:
            return "failed", "Timed out", "Not reviewed: it ran past its timeout_seconds."
        case Outcome.ABORTED:
            return "stopped", "Stopped", f"Not reviewed: {because}."
    return "failed", "Failed", f"Not reviewed: {(ended.error or because).rstrip('.')}."


def fate(followed: Followed) -> tuple[str, str]:
    """A tone, and why the agent did or did not get it."""
    item = followed.item
    if item.state is ReportState.WAITING:
        return "waiting", "Waiting for the agent's next chance to hear it"
    if item.state in _SENT:
        seen = (
            "Received by the agent" if item.state is ReportState.CONFIRMED else "Sent to the agent"
        )
        return (
            "sent",
            f"{seen}, which seemingly {followed.reaction} it" if followed.reaction else seen,
        )
    opening = "Sent, but" if item.reason is Reason.UNCONFIRMED else "Not sent:"
    because = f"{opening} {words.reason(item.reason)}" if item.reason else "Not sent"
    return "held", because + ". Dismissed" * (item.state is ReportState.DISMISSED)
