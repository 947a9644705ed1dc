"""Everything that can happen to a session. A recording is a list of these."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TypeAlias

from shadowd.domain.codes import Reason
from shadowd.domain.config import Config
from shadowd.domain.host import HostTraits, Setting
from shadowd.domain.messages import Message
from shadowd.domain.reports import Report
from shadowd.domain.runs import Progress, RunResult
from shadowd.domain.shadow import Shadow
from shadowd.domain.usage import Usage


@dataclass(frozen=True, slots=True)
class Opened:
    """What a session is made from: all the chance that it will ever use."""

    traits: HostTraits
    nonce: str
    """Makes its ids unique."""
    seed: int
    """For the rolls, unless the config has `random_seed`."""


@dataclass(frozen=True, slots=True)
class Configured:
    config: Config
    shadows: tuple[Shadow, ...]


@dataclass(frozen=True, slots=True)
class Described:
    setting: Setting


@dataclass(frozen=True, slots=True)
class TurnEnded:
    ok: bool = True
    final: bool | None = None


@dataclass(frozen=True, slots=True)
class Aborted:
    pass


class HistoryReason(StrEnum):
    RESUME = auto()
    COMPACTION = auto()
    BRANCH = auto()


@dataclass(frozen=True, slots=True)
class HistoryReplaced:
    reason: HistoryReason
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class DrainRequested:
    token: int
    timeout_seconds: float
    takes: bool = True
    """False when nobody will read the reply, so that it must carry no batch."""


@dataclass(frozen=True, slots=True)
class Acknowledged:
    batch_id: str
    injected: bool


@dataclass(frozen=True, slots=True)
class PauseSet:
    paused: bool


@dataclass(frozen=True, slots=True)
class RunRequested:
    shadow_id: str
    note: str | None = None


@dataclass(frozen=True, slots=True)
class RetryRequested:
    run_id: str


@dataclass(frozen=True, slots=True)
class CancelRequested:
    run_id: str


@dataclass(frozen=True, slots=True)
class SendRequested:
    """The person picked a report from the inbox."""

    report: Report


@dataclass(frozen=True, slots=True)
class RunProgressed:
    run_id: str
    progress: Progress


@dataclass(frozen=True, slots=True)
class RunFinished:
    run_id: str
    result: RunResult


@dataclass(frozen=True, slots=True)
class Charged:
    """Tokens spent for this prompt outside any run."""

    usage: Usage


@dataclass(frozen=True, slots=True)
class SpentToday:
    usd: float


@dataclass(frozen=True, slots=True)
class Probed:
    """Which of a `Probe`'s reports quote a passage that has left its file."""

    stale: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Ticked:
    """`Session.deadline` has passed."""


@dataclass(frozen=True, slots=True)
class Closed:
    reason: Reason


Event: TypeAlias = (
    Message
    | Configured
    | Described
    | TurnEnded
    | Aborted
    | HistoryReplaced
    | DrainRequested
    | Acknowledged
    | PauseSet
    | RunRequested
    | RetryRequested
    | CancelRequested
    | SendRequested
    | RunProgressed
    | RunFinished
    | Charged
    | SpentToday
    | Probed
    | Ticked
    | Closed
)
