"""Things that happened in a session. They feed the host's events, the store and the timeline."""

from typing import TypeAlias

from shadowd.domain.calls import ToolCall
from shadowd.domain.codes import (
    Decision,
    Outcome,
    Permission,
    Reason,
    ReportState,
    Trigger,
)
from shadowd.domain.entries import Entry
from shadowd.domain.errors import Problem
from shadowd.domain.reports import GivenHint, Report
from shadowd.domain.runs import Progress, RunLabel
from shadowd.domain.types import frozen


@frozen
class EntriesWritten:
    """New entries, or a tool entry again now that it has its result."""

    entries: tuple[Entry, ...]


@frozen
class Ruling:
    shadow_id: str
    decision: Decision
    trigger: Trigger | None = None
    roll: float | None = None


@frozen
class Scheduled:
    """What the scheduler decided for each Shadow at the end of the turn at entry `seq`."""

    seq: int
    roll: float | None
    fired: bool
    rulings: tuple[Ruling, ...]


@frozen
class RunStarted:
    run: RunLabel


@frozen
class RunEnded:
    """A run has ended. Every run id gets exactly one, even a manual run that never started."""

    run: RunLabel
    outcome: Outcome
    reason: Reason | None
    error: str | None
    duration_ms: float
    progress: Progress
    unread: tuple[str, ...] = ()
    """The files that the run should have read, and did not."""


@frozen
class ReportMade:
    """A run made a report, which now waits to be sent. `cited` has the entries in its `refs`."""

    report: Report
    cited: tuple[Entry, ...]


@frozen
class ReportMoved:
    report: Report
    state: ReportState
    reason: Reason | None = None


@frozen(kw_only=True)
class CallDecided:
    """A call was stopped before it ran, or was allowed with something to tell the person."""

    call: ToolCall
    seq: int
    """The newest entry at the time."""
    decision: Permission
    shadow_id: str | None
    reason: str
    text: str
    """What the person is told. Like the reason, it is masked."""
    question: str
    """A hash of the call, if the agent was told to ask the person about it."""


@frozen
class StillDeciding:
    call_id: str
    text: str
    """Why the call waits, if the person should know."""


Notice: TypeAlias = (
    EntriesWritten
    | Scheduled
    | RunStarted
    | RunEnded
    | ReportMade
    | ReportMoved
    | CallDecided
    | StillDeciding
    | GivenHint
    | Problem
)
