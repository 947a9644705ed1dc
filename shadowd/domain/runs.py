"""The input, progress and result of one run of a Shadow."""

from collections.abc import Mapping
from dataclasses import field

from shadowd.domain.codes import Outcome, Reason, Stage, Thinking, Trigger
from shadowd.domain.entries import Facts, Record
from shadowd.domain.findings import Finding, Settlement
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.reports import Alert, Correction, Feedback, Hint
from shadowd.domain.shadow import Shadow, ShadowKind
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage


@frozen(kw_only=True)
class Run:
    id: str
    shadow: Shadow
    epoch: int
    triggers: tuple[Trigger, ...]
    captured_through_seq: int
    setting: AgentEnvironment
    view: Record | Facts
    """A `Record` for a model Shadow and `Facts` for a check or a command."""
    note: str | None = None
    model: str | None = None
    inherits_model: bool = False
    """Whether the model is the main agent's, and so may use the host's connection."""
    timeout_seconds: float = 120
    has_user: bool = True
    """False in `shadowd review`, which has no agent, and whose prompt is not the person's words."""
    marked_wrong: tuple[Feedback, ...] = ()
    """This Shadow's reports that the person marked wrong in this project, newest first."""
    open_findings: tuple[Finding, ...] = ()
    """This Shadow's open findings in this work tree, worst first. The run can close only these."""


@frozen
class RunLabel:
    """Identifies a run. Unlike `Run` it holds no trajectory, so it is cheap to keep."""

    id: str
    shadow_id: str
    name: str
    epoch: int
    triggers: tuple[Trigger, ...]
    captured_through_seq: int
    model: str | None = None
    kind: ShadowKind = ShadowKind.MODEL

    @property
    def needs_model(self) -> bool:
        return self.kind is ShadowKind.MODEL


@frozen(kw_only=True)
class Progress:
    """What a run has used so far. It is kept even if the run is cancelled."""

    stage: Stage = Stage.PREPARE
    usage: Usage = Usage()
    thinking_level: Thinking | None = None
    tools: Mapping[str, int] = field(default_factory=dict)
    first_token_ms: float | None = None
    prefix_hash: str | None = None
    """A hash of the request's start. Runs with equal hashes can share the provider's cache."""


@frozen(kw_only=True)
class Unread:
    """The changed files that a review should have read, and did not read whole."""

    paths: tuple[str, ...]
    cause: str = ""
    left: tuple[str, ...] = ()
    """The unread files that the next review should cover. The rest cannot be read by any review."""
    pieces_read: tuple[str, ...] = ()
    """The pieces of those files that were read, so that the next review goes on from there."""


@frozen
class RunResult:
    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    reason: Reason | None = None
    error: str | None = None
    hints: tuple[Hint, ...] = ()
    alerts: tuple[Alert, ...] = ()
    settlements: tuple[Settlement, ...] = ()
    corrections: tuple[Correction, ...] = ()
    unread: Unread | None = None
