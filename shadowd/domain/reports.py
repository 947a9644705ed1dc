"""What a Shadow finds, and the batches in which that reaches a host."""

from dataclasses import KW_ONLY
from enum import StrEnum, auto
from typing import Any

from shadowd.domain.changes import Line
from shadowd.domain.codes import Delivery, Reason, ReportState, Verdict
from shadowd.domain.types import frozen

REPORT_TOOL_NAME = "report_to_main"


@frozen
class QuotedLines:
    """The lines of the agent's diff that a finding quotes, with a few lines of context."""

    path: str
    lines: tuple[Line, ...]
    quoted: tuple[int, ...]
    """The indexes in `lines` of the quoted lines."""


@frozen
class Evidence:
    """A verified quote from the file `path`, the entry `seq`, or else the agent's rules."""

    quote: str
    path: str | None = None
    seq: int | None = None
    diff: QuotedLines | None = None
    """The quote in its diff, to show to the person. It is sent to no agent and no model."""


@frozen
class Finding:
    content: str
    _: KW_ONLY
    verdict: Verdict | None = None
    severity: float | None = None
    refs: tuple[int, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    data: Any = None
    key: str | None = None
    """Identifies the fault that a check found. Two findings with the same key are duplicates."""
    once: bool = False
    """If true, a finding with this `key` is sent once in the session, and never repeated."""
    failing: tuple[str, ...] = ()
    """For a check: the tests and files that the failed runs in its `refs` name."""


@frozen
class Hint:
    """Something that a check suspects but cannot prove. Only reviewers are shown it."""

    text: str
    _: KW_ONLY
    refs: tuple[int, ...] = ()
    key: str | None = None
    """Two hints with the same key are duplicates. Without a key, their texts are compared."""


@frozen
class Alert:
    """What a check must tell the person at once, as a warning in their host."""

    text: str


@frozen
class GivenHint:
    shadow_id: str
    name: str
    seq: int
    """The number of the newest entry at the time of the hint."""
    hint: Hint


@frozen(kw_only=True)
class Report:
    id: str
    shadow_id: str
    name: str
    run_id: str
    captured_through_seq: int
    finding: Finding

    @property
    def short_id(self) -> str:
        return short_id(self.id)


@frozen(kw_only=True)
class Batch:
    id: str
    epoch: int
    prompt_id: str | None
    delivery: Delivery
    wake: bool
    text: str
    reports: tuple[Report, ...]


@frozen(kw_only=True)
class InboxItem:
    """A stored report, with its session and its delivery state."""

    report: Report
    session_id: str
    project: str
    created_at: float
    state: ReportState
    reason: Reason | None
    read: bool


def short_id(report_id: str) -> str:
    """A short id that a person can type. It is the end of the full id, where a session's ids
    differ."""
    return f"r-{report_id.removeprefix('r-')[-6:]}"


class Mark(StrEnum):
    USEFUL = auto()
    WRONG = auto()


@frozen(kw_only=True)
class Feedback:
    report: Report
    project: str
    mark: Mark
    why: str | None
    """Masked."""
    at: float
