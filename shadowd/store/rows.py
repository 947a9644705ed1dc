"""Converting the store's rows to the domain's types."""

import json
import sqlite3
from collections.abc import Iterable

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.changes import Line, Sign
from shadowd.domain.codes import (
    Decision,
    Outcome,
    Reason,
    ReportState,
    Stage,
    Thinking,
    Trigger,
    Verdict,
)
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.findings import Evidence, Finding, FindingState, Location, QuotedLines
from shadowd.domain.notices import Ruling, RunEnded, Scheduled
from shadowd.domain.reports import GivenHint, Hint, InboxItem, Report
from shadowd.domain.runs import Progress, RunLabel
from shadowd.domain.shadow import ShadowKind
from shadowd.domain.types import JsonObject
from shadowd.domain.usage import Usage

_PLAIN_FIELDS = (
    *("title", "output", "id", "shadow_id", "name"),
    *("why", "is_minor", "is_sent", "created_at"),
)
REPORTS = (
    "SELECT reports.*, key, session_id, project FROM reports"
    " JOIN sessions ON sessions.id = reports.session"
)
RUNS = (
    "SELECT runs.rowid AS position, runs.*, session_id, project FROM runs"
    " JOIN sessions ON sessions.id = runs.session"
)
SUM_OF_USAGE = """
    sum(input) AS input, sum(output) AS output, sum(cache_read) AS cache_read,
    sum(cache_write) AS cache_write, sum(cost_usd) AS cost_usd,
    sum(estimated_tokens) AS estimated_tokens, total(estimated_usd) AS estimated_usd
"""


def finding_of(stored: JsonObject) -> Finding:
    """Convert a finding's JSON. A finding that an older version stored lacks the later fields."""
    return Finding(
        content=stored["content"],
        verdict=stored["verdict"] and Verdict(stored["verdict"]),
        severity=stored["severity"],
        refs=tuple(stored["refs"]),
        evidence=tuple(map(_evidence_of, stored["evidence"])),
        data=stored["data"],
        key=stored["key"],
        failing=tuple(stored.get("failing", ())),
        locations=tuple(map(_location_of, stored.get("locations", ()))),
        state=FindingState(stored.get("state", FindingState.OPEN)),
        **{name: stored[name] for name in _PLAIN_FIELDS if name in stored},
    )


def stored_finding(row: sqlite3.Row) -> Finding:
    """Convert a row of `findings`."""
    current = {"state": row["state"], "why": row["why"], "is_sent": row["report_id"] is not None}
    return finding_of(json.loads(row["finding"]) | current)


def report_of(row: sqlite3.Row) -> Report:
    return Report(
        id=row["id"],
        shadow_id=row["shadow_id"],
        name=row["name"],
        run_id=row["run_id"],
        captured_through_seq=row["seq"],
        advice=finding_of(json.loads(row["finding"]) | {"shadow_id": row["shadow_id"]}),
        findings=tuple(map(finding_of, json.loads(row["findings"]))),
    )


def item_of(row: sqlite3.Row) -> InboxItem:
    """Convert a row of the `REPORTS` query."""
    return InboxItem(
        report=report_of(row),
        session_id=row["session_id"],
        project=row["project"],
        created_at=row["at"],
        state=ReportState(row["state"]),
        reason=row["reason"] and Reason(row["reason"]),
        read=bool(row["read"]),
    )


def _evidence_of(stored: JsonObject) -> Evidence:
    diff = stored.get("diff")
    if diff:
        diff = QuotedLines(diff["path"], _lines_of(diff["lines"]), tuple(diff["quoted"]))
    return Evidence(stored["quote"], stored["path"], stored["seq"], diff)


def _location_of(stored: JsonObject) -> Location:
    quoted, excerpt = _lines_of(stored["quoted"]), _lines_of(stored["excerpt"])
    return Location(stored["path"], stored["start"], stored["end"], quoted, excerpt)


def _lines_of(stored: Iterable[JsonObject]) -> tuple[Line, ...]:
    return tuple(Line(Sign(line["sign"]), line["text"], line["number"]) for line in stored)


def hint_of(row: sqlite3.Row) -> GivenHint:
    hint = Hint(row["text"], refs=tuple(json.loads(row["refs"])))
    return GivenHint(row["shadow_id"], row["name"], row["seq"], hint)


def run_of(row: sqlite3.Row) -> RunEnded:
    """Convert a row of the `RUNS` query."""
    triggers = tuple(map(Trigger, json.loads(row["triggers"])))
    label = RunLabel(
        row["id"],
        row["shadow_id"],
        row["name"],
        row["epoch"],
        triggers,
        row["seq"],
        row["model"],
        # The column only says that no model was used, so every such run reads back as a check.
        ShadowKind.CHECK if row["is_check"] else ShadowKind.MODEL,
    )
    progress = Progress(
        stage=Stage(row["stage"]),
        usage=usage_of(row),
        thinking_level=row["thinking_level"] and Thinking(row["thinking_level"]),
        tools=json.loads(row["tools"]),
        first_token_ms=row["first_token_ms"],
        prefix_hash=row["prefix_hash"],
    )
    outcome, reason = Outcome(row["outcome"]), row["reason"] and Reason(row["reason"])
    return RunEnded(label, outcome, reason, row["error"], row["duration_ms"], progress)


def usage_of(row: sqlite3.Row) -> Usage:
    return Usage(
        row["input"],
        row["output"],
        row["cache_read"],
        row["cache_write"],
        row["cost_usd"],
        row["estimated_tokens"] or 0,
        row["estimated_usd"] or 0,
    )


def turn_of(row: sqlite3.Row) -> Scheduled:
    rulings = tuple(
        Ruling(shadow_id, Decision(decision), trigger and Trigger(trigger), roll)
        for shadow_id, decision, trigger, roll in json.loads(row["rulings"])
    )
    return Scheduled(row["seq"], row["roll"], bool(row["fired"]), rulings)


def entry_of(
    seq: int, kind: str, tool: str | None, text: str, summary: str | None, failed: int | None
) -> Entry:
    if tool is None:
        return Entry(seq, EntryKind(kind), text)
    result = (
        None if summary is None else ToolResult(call_id="", summary=summary, failed=bool(failed))
    )
    return Entry(seq, EntryKind.TOOL, call=ToolCall(id="", name=tool, shown=text), result=result)
