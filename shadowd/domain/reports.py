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
    """A quote's lines in the agent's diff, with a few around them."""

    path: str
    lines: tuple[Line, ...]
    quoted: tuple[int, ...]
    """Their positions in `lines`."""


@frozen
class Evidence:
    """A verified quote from a file, from an entry, or (with neither) from the agent's rules."""

    quote: str
    path: str | None = None
    seq: int | None = None
    diff: QuotedLines | None = None
    """For a person to look at. It goes to no agent and no model."""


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
    """A check's name for the fault. Its wording is a template, so only this tells repeats apart."""
    once: bool = False
    """Once told, its `key` is not told again: not on the answer, and not under a later prompt."""
    failing: tuple[str, ...] = ()
    """For a check: the tests and files that the failed runs in its `refs` name."""


@frozen
class Hint:
    """What a check suspects but has not seen. It never reaches the agent."""

    text: str
    _: KW_ONLY
    refs: tuple[int, ...] = ()
    key: str | None = None
    """Tells repeats apart, where the text does not."""


@frozen
class Alert:
    """What a check must tell the person at once, as a warning in their host."""

    text: str


@frozen
class GivenHint:
    shadow_id: str
    name: str
    seq: int
    """The newest entry when it was given."""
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
    """A report as the store has it."""

    report: Report
    session_id: str
    project: str
    created_at: float
    state: ReportState
    reason: Reason | None
    read: bool


def short_id(report_id: str) -> str:
    """For a person to answer by. It is the id's end, which tells a session's reports apart."""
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
