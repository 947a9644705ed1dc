"""Reports, which carry what a Shadow finds, and the batches in which they reach a host."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from enum import StrEnum, auto

from shadowd.domain.codes import Delivery, Reason, ReportState
from shadowd.domain.findings import Finding, Location
from shadowd.domain.types import frozen

REPORT_TOOL_NAME = "report_to_main"


@frozen
class Hint:
    """Something that a check suspects but cannot prove. Only reviewers are shown it."""

    text: str
    _: KW_ONLY
    refs: tuple[int, ...] = ()
    key: str | None = None
    """Two hints with the same key are duplicates. Without a key, their texts are compared."""
    location: Location | None = None


@frozen
class Alert:
    """What a check must tell the person at once, as a warning in their host."""

    text: str


@frozen
class Correction:
    """Something that the person said, and that a reviewer thinks they may want kept as a rule."""

    text: str
    prompt_digest: str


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
    advice: Finding
    """The report's whole text as one `Finding`. If the report has findings, it combines them."""
    findings: tuple[Finding, ...] = ()
    """The report's findings, worst first. It has none if it names no place in the project."""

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
    """A short id that a person can type. It is the end of the full id."""
    return f"{report_id[:2]}{report_id[2:][-6:]}"


def advice_of(findings: Sequence[Finding]) -> Finding:
    """Combine a report's findings into its `advice`. The worst finding must come first."""
    if len(findings) == 1:
        return replace(findings[0], content=findings[0].text, output="")
    texts = (f"{each.headline}\n{each.text}".strip() for each in findings)
    return replace(
        findings[0],
        id="",
        title="",
        content="\n\n".join(f"{number}. {text}" for number, text in enumerate(texts, 1)),
        output="",
        refs=tuple(dict.fromkeys(seq for each in findings for seq in each.refs)),
        evidence=tuple(dict.fromkeys(quote for each in findings for quote in each.evidence)),
        locations=tuple(location for each in findings for location in each.locations),
    )


class Mark(StrEnum):
    USEFUL = auto()
    WRONG = auto()


@frozen(kw_only=True)
class Feedback:
    report: Report
    project: str
    mark: Mark
    why: str | None
    """The reason that the person gave, with secrets masked."""
    at: float
