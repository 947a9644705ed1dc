"""What the session methods return, and what the daemon asks of a host."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from shadowd.domain.codes import Permission, Thinking, Trigger
from shadowd.protocol.events import (
    EstimateData,
    FinishedRunData,
    RunData,
    StatusLineData,
    UsageData,
)
from shadowd.protocol.management import ProblemData, ToolData
from shadowd.protocol.reports import BatchData, FindingData, InboxData


class Empty(TypedDict):
    """An object with no fields."""


class ServerData(TypedDict):
    name: str
    version: str


class InitializeResult(TypedDict):
    protocol_version: int
    server: ServerData
    methods: list[str]


class EpochResult(TypedDict):
    epoch: int


class SeqResult(EpochResult):
    """`seq` is the number of the newest entry. A tool result adds none."""

    seq: int


class BeforeToolResult(TypedDict):
    """The agent reads the `reason` for `deny`. The person reads any other."""

    decision: Permission
    reason: str
    shadow_id: str | None


class TurnEndResult(EpochResult):
    """A host that can should `drain` for `hold_seconds` before it lets the answer settle."""

    started: list[str]
    hold_seconds: float


class AbortResult(TypedDict):
    cancelled: list[str]


class DrainResult(TypedDict):
    """`batches` is filled for a pull host alone."""

    quiet: bool
    running: list[str]
    batches: list[BatchData]


class PausedResult(TypedDict):
    paused: bool


class RunIdResult(TypedDict):
    run_id: str


class QueuedData(TypedDict):
    """Only a manual run has its id while it is queued."""

    shadow_id: str
    triggers: list[Trigger]
    run_id: str | None


class StatusResult(EpochResult):
    """`recent` is oldest first. `dropped_events` counts those that a slow reader has lost."""

    paused: bool
    running: list[RunData]
    queued: list[QueuedData]
    recent: list[FinishedRunData]
    shadows: list[dict[str, Any]]
    problems: list[ProblemData]
    config: dict[str, Any]
    usage: UsageData
    estimate: EstimateData
    indicator: str
    status_line: StatusLineData
    muted: list[str]
    dropped_events: int


class FindingsResult(TypedDict):
    """The open findings come first, worst first."""

    findings: list[FindingData]


class InboxResult(TypedDict):
    """Newest first."""

    reports: list[InboxData]


class ToolCallRequest(TypedDict):
    session_id: str
    run_id: str
    name: str
    arguments: dict[str, Any]


class ToolCallResponse(TypedDict):
    content: str
    is_error: NotRequired[bool]


class ModelCallRequest(TypedDict):
    """`messages` have the protocol's own shape. The first also has its text as `blocks`."""

    session_id: str
    run_id: str
    model: str | None
    system: str
    messages: list[dict[str, Any]]
    tools: list[ToolData]
    thinking_level: Thinking | None
    cache_key: NotRequired[str]
    output_schema: NotRequired[dict[str, Any] | None]


class ModelCallResponse(TypedDict):
    message: dict[str, Any]
    stop_reason: NotRequired[Literal["end", "tool_use", "max_tokens", "refusal"]]
    usage: NotRequired[UsageData]


class CancelNotice(TypedDict):
    id: str
