"""Everything that can happen to a session. A recording is a list of these."""

from enum import StrEnum, auto
from typing import TypeAlias

from shadowd.domain.calls import ToolCall
from shadowd.domain.changes import FileDiff
from shadowd.domain.codes import Reason
from shadowd.domain.config import Config
from shadowd.domain.findings import Finding
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.messages import Message
from shadowd.domain.reports import Report
from shadowd.domain.runs import Progress, RunResult
from shadowd.domain.shadow import Shadow
from shadowd.domain.snapshots import FileStep, Observation
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage


@frozen
class Opened:
    """The start of a session. It holds the only random values that the session ever uses."""

    traits: HostTraits
    nonce: str
    """A random string that makes the session's run and report ids unique."""
    seed: int
    """The seed for the heartbeat's random rolls, unless the config has `random_seed`."""


@frozen
class Configured:
    config: Config
    shadows: tuple[Shadow, ...]
    models_blocked: str | None = None
    """Set when the person's settings cannot be read. It says why, and no model may be used."""


@frozen
class Described:
    setting: AgentEnvironment


@frozen
class CallStarting:
    """A call of the agent's or a sub-agent's is about to run, or has just been refused."""

    call: ToolCall
    cwd: str | None = None
    """The absolute folder in which the call runs, if the host says."""


@frozen
class CallHeld:
    """A tool call is waiting for reviews, and changes no file meanwhile.

    No finding is sent while the call waits, because the agent may get it in the call's refusal.
    """

    call_id: str


@frozen
class CallReleased:
    call: ToolCall
    cwd: str | None = None


@frozen
class ReviewsRequested:
    """A tool call is waiting for these Shadows to review the changes. The budgets still apply."""

    shadow_ids: tuple[str, ...]


@frozen
class TurnEnded:
    ok: bool = True
    final: bool | None = None


@frozen
class Aborted:
    pass


class HistoryReason(StrEnum):
    RESUME = auto()
    COMPACTION = auto()
    BRANCH = auto()


@frozen
class HistoryReplaced:
    reason: HistoryReason
    messages: tuple[Message, ...]


@frozen
class DrainRequested:
    token: int
    timeout_seconds: float
    takes: bool = True
    """Whether batches may be returned in the reply. It is false if nobody will read the reply."""


@frozen
class Acknowledged:
    batch_id: str
    injected: bool


@frozen
class PauseSet:
    paused: bool


@frozen
class MuteSet:
    shadow_id: str
    muted: bool


@frozen
class MarksChanged:
    """All the reports that are now marked wrong in the session's project."""

    wrong: tuple[Report, ...]


@frozen
class Skipped:
    """Mark the work so far as needing no review, as when a replay starts at a later prompt."""


@frozen
class ChangesInherited:
    """Changes that an earlier session in this project left unreviewed when it ended."""

    changes: tuple[FileStep | FileDiff, ...]


@frozen
class RunRequested:
    shadow_id: str
    note: str | None = None


@frozen
class RetryRequested:
    run_id: str


@frozen
class CancelRequested:
    run_id: str


@frozen
class SendRequested:
    """The person picked a report from the inbox, or findings to fix."""

    report: Report


@frozen
class RunProgressed:
    run_id: str
    progress: Progress


@frozen
class RunFinished:
    run_id: str
    result: RunResult


@frozen
class Charged:
    """Tokens spent for this prompt outside any run."""

    usage: Usage


@frozen
class SpentToday:
    usd: float


@frozen
class Probed:
    """The answer to a `Probe`."""

    stale: tuple[str, ...]
    """The ids of the reports that quote what is no longer in the files, or were not checked."""
    claimed: tuple[tuple[str, tuple[Finding, ...]], ...] = ()
    """Pairs of a report's id and the current form of its findings that are still valid."""


@frozen
class SnapshotsSwitched:
    on: bool


@frozen
class SnapshotTaken:
    number: int
    observation: Observation | None
    """What the snapshot showed, or None if it failed."""


@frozen
class Ticked:
    """`Session.deadline` has passed."""


@frozen
class Left:
    """The host has ended the session. `Closed` follows once its `carry` reviews are over."""


@frozen
class Closed:
    reason: Reason


Event: TypeAlias = (
    Message
    | Configured
    | Described
    | CallStarting
    | CallHeld
    | CallReleased
    | ReviewsRequested
    | TurnEnded
    | Aborted
    | HistoryReplaced
    | DrainRequested
    | Acknowledged
    | PauseSet
    | MuteSet
    | MarksChanged
    | Skipped
    | ChangesInherited
    | RunRequested
    | RetryRequested
    | CancelRequested
    | SendRequested
    | RunProgressed
    | RunFinished
    | Charged
    | SpentToday
    | Probed
    | SnapshotsSwitched
    | SnapshotTaken
    | Ticked
    | Left
    | Closed
)
