"""What a session makes known. The host's events, the store and the timeline all draw on these."""

from typing import TypeAlias

from shadowd.domain.codes import Decision, Outcome, Reaction, Reason, ReportState, Trigger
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
    """The turn that ended at `seq`, with the session's heartbeat roll if there was one."""

    seq: int
    roll: float | None
    fired: bool
    rulings: tuple[Ruling, ...]


@frozen
class RunStarted:
    run: RunLabel


@frozen
class RunEnded:
    """Exactly one for each run id, also for a manual run that never left the queue."""

    run: RunLabel
    outcome: Outcome
    reason: Reason | None
    error: str | None
    duration_ms: float
    progress: Progress


@frozen
class ReportMade:
    """A report starts out waiting. `cited` holds the entries that its refs name."""

    report: Report
    cited: tuple[Entry, ...]


@frozen
class ReportMoved:
    report: Report
    state: ReportState
    reason: Reason | None = None


@frozen
class Reacted:
    report_id: str
    reaction: Reaction


Notice: TypeAlias = (
    EntriesWritten
    | Scheduled
    | RunStarted
    | RunEnded
    | ReportMade
    | ReportMoved
    | Reacted
    | GivenHint
    | Problem
)
