"""The `shadow-event` notifications, which are for the person and for logs, never for the agent."""

from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from pydantic import GetPydanticSchema
from typing_extensions import TypedDict

from shadowd.domain import notices
from shadowd.domain.codes import (
    Decision,
    Level,
    Outcome,
    Permission,
    Reason,
    ReportState,
    ReviewState,
    Stage,
    Thinking,
    Trigger,
)
from shadowd.domain.errors import Problem
from shadowd.domain.reports import GivenHint
from shadowd.domain.runs import RunLabel
from shadowd.domain.usage import Usage


def _one_of(codes: type[StrEnum]) -> GetPydanticSchema:
    """Give a `str` field the schema of an enum."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(codes))


# These codes are sent on every turn, and a plain string encodes much faster than an enum member.
_Decision = Annotated[str, _one_of(Decision)]
_Outcome = Annotated[str, _one_of(Outcome)]
_Stage = Annotated[str, _one_of(Stage)]
_Trigger = Annotated[str, _one_of(Trigger)]


class UsageData(TypedDict):
    """The token counts do not overlap. `null` means not reported."""

    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cost_usd: float | None


class EstimateData(TypedDict):
    """What budgets count on top of `usage`: requests whose usage or price is not known."""

    tokens: int
    cost_usd: float


class EventHead(TypedDict):
    """`running` counts the session's runs, and `indicator` suits a status line."""

    session_id: str
    epoch: int
    running: int
    indicator: str


class HeartbeatData(TypedDict):
    roll: float | None
    fired: bool


class DecisionData(TypedDict):
    shadow_id: str
    trigger: _Trigger | None
    roll: float | None
    decision: _Decision


class RunData(TypedDict):
    run_id: str
    shadow_id: str
    triggers: list[_Trigger]
    model: str | None
    captured_through_seq: int


class FinishedRunData(RunData):
    """`tools` counts the calls of each tool."""

    outcome: _Outcome
    reason: Reason | None
    stage: _Stage
    error: str | None
    duration_ms: float
    thinking_level: Thinking | None
    usage: UsageData
    estimate: EstimateData
    tools: dict[str, int]


class ScheduleEvent(EventHead):
    """Why each Shadow did or did not start at the end of a turn."""

    kind: Literal["schedule"]
    seq: int
    heartbeat: HeartbeatData
    decisions: list[DecisionData]


class RunStartedEvent(EventHead, RunData):
    kind: Literal["run_started"]


class RunFinishedEvent(EventHead, FinishedRunData):
    kind: Literal["run_finished"]


class ReportEvent(EventHead):
    kind: Literal["report"]
    report_id: str
    short_id: str
    shadow_id: str
    state: ReportState
    reason: Reason | None


class HintEvent(EventHead):
    """What a check suspects but has not seen. It is not for the agent."""

    kind: Literal["hint"]
    shadow_id: str
    text: str


class CallDecidedEvent(EventHead):
    """Show `text` to the person. It comes before the reply to its `before_tool`."""

    kind: Literal["call_decided"]
    call_id: str
    decision: Permission
    shadow_id: str | None
    text: str


class StillDecidingEvent(EventHead):
    """Sent each second while a `before_tool` waits. If `text` is not empty, it says why."""

    kind: Literal["still_deciding"]
    call_id: str
    text: str


class StatusLineData(TypedDict):
    """One line for the person, and never for the agent. Its wording may change."""

    state: ReviewState
    text: str


class StatusLineEvent(EventHead, StatusLineData):
    """Sent whenever the line changes."""

    kind: Literal["status_line"]


class DiagnosticEvent(EventHead):
    kind: Literal["diagnostic"]
    level: Level
    message: str
    path: str | None
    line: int | None


ShadowEvent: TypeAlias = (
    ScheduleEvent
    | RunStartedEvent
    | RunFinishedEvent
    | ReportEvent
    | HintEvent
    | CallDecidedEvent
    | StillDecidingEvent
    | StatusLineEvent
    | DiagnosticEvent
)
Announced: TypeAlias = (
    notices.Scheduled
    | notices.RunStarted
    | notices.RunEnded
    | notices.ReportMoved
    | notices.CallDecided
    | notices.StillDeciding
    | GivenHint
    | Problem
)


def shadow_event(head: EventHead, notice: Announced) -> ShadowEvent:
    match notice:
        case notices.Scheduled():
            return {
                **head,
                "kind": "schedule",
                "seq": notice.seq,
                "heartbeat": {"roll": notice.roll, "fired": notice.fired},
                "decisions": [_decision_data(ruling) for ruling in notice.rulings],
            }
        case notices.RunStarted():
            return {**head, "kind": "run_started", **run_data(notice.run)}
        case notices.RunEnded():
            return {**head, "kind": "run_finished", **finished_run_data(notice)}
        case notices.ReportMoved():
            return {
                **head,
                "kind": "report",
                "report_id": notice.report.id,
                "short_id": notice.report.short_id,
                "shadow_id": notice.report.shadow_id,
                "state": notice.state,
                "reason": notice.reason,
            }
        case notices.CallDecided():
            return {
                **head,
                "kind": "call_decided",
                "call_id": notice.call.id,
                "decision": notice.decision,
                "shadow_id": notice.shadow_id,
                "text": notice.text,
            }
        case notices.StillDeciding(call_id, text):
            return {**head, "kind": "still_deciding", "call_id": call_id, "text": text}
        case GivenHint():
            return {**head, "kind": "hint", "shadow_id": notice.shadow_id, "text": notice.hint.text}
        case Problem():
            return {
                **head,
                "kind": "diagnostic",
                "level": notice.level,
                "message": notice.message,
                "path": notice.path,
                "line": notice.line,
            }


def run_data(run: RunLabel) -> RunData:
    return {
        "run_id": run.id,
        "shadow_id": run.shadow_id,
        "triggers": list(map(str, run.triggers)),
        "model": run.model,
        "captured_through_seq": run.captured_through_seq,
    }


def finished_run_data(ended: notices.RunEnded) -> FinishedRunData:
    return {
        **run_data(ended.run),
        "outcome": str(ended.outcome),
        "reason": ended.reason,
        "stage": str(ended.progress.stage),
        "error": ended.error,
        "duration_ms": round(ended.duration_ms, 1),
        "thinking_level": ended.progress.thinking_level,
        "usage": usage_data(ended.progress.usage),
        "estimate": estimate_data(ended.progress.usage),
        "tools": dict(ended.progress.tools),
    }


def usage_data(usage: Usage) -> UsageData:
    return {
        "input": usage.input,
        "output": usage.output,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
        "cost_usd": usage.cost_usd,
    }


def estimate_data(usage: Usage) -> EstimateData:
    return {"tokens": usage.estimated_tokens, "cost_usd": usage.estimated_usd}


def _decision_data(ruling: notices.Ruling) -> DecisionData:
    return {
        "shadow_id": ruling.shadow_id,
        "trigger": ruling.trigger and str(ruling.trigger),
        "roll": ruling.roll,
        "decision": str(ruling.decision),
    }
