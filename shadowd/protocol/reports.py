"""Reports and batches, as a host receives them."""

from typing import Any

from typing_extensions import TypedDict

from shadowd.domain.changes import Sign
from shadowd.domain.codes import Delivery, Reason, ReportState, Verdict
from shadowd.domain.findings import Evidence, Finding, FindingState, Location
from shadowd.domain.reports import Batch, InboxItem, Report


class EvidenceData(TypedDict, total=False):
    """A quote from a file, from an entry, or (with neither) from the agent's rules."""

    quote: str
    path: str
    seq: int


class LocationData(TypedDict):
    """`path` starts at the project's root. `removed` says that the change removed quoted lines."""

    path: str
    line: int | None
    end_line: int | None
    quote: str
    removed: bool


class FindingData(TypedDict):
    """One fault. `why` is the reason that was given when it was settled. A `minor` one is below
    `min_severity`, and `sent` says whether an agent has been given it."""

    id: str
    shadow_id: str
    name: str
    title: str
    content: str
    verdict: Verdict | None
    severity: float | None
    evidence: list[EvidenceData]
    locations: list[LocationData]
    state: FindingState
    why: str | None
    minor: bool
    sent: bool
    created_at: float


class ReportData(TypedDict):
    """`short_id` is for a person to answer the report by."""

    id: str
    short_id: str
    shadow_id: str
    name: str
    run_id: str
    content: str
    verdict: Verdict | None
    severity: float | None
    refs: list[int]
    evidence: list[EvidenceData]
    data: Any
    captured_through_seq: int
    findings: list[FindingData]


class BatchData(TypedDict):
    """The host puts `text` in front of its agent."""

    session_id: str
    id: str
    epoch: int
    prompt_id: str | None
    delivery: Delivery
    wake: bool
    text: str
    reports: list[ReportData]


class InboxData(ReportData):
    """A stored report. `created_at` is in seconds since 1970."""

    session_id: str
    project: str
    created_at: float
    state: ReportState
    reason: Reason | None
    read: bool


def report_data(report: Report) -> ReportData:
    finding = report.advice
    return {
        "id": report.id,
        "short_id": report.short_id,
        "shadow_id": report.shadow_id,
        "name": report.name,
        "run_id": report.run_id,
        "content": finding.text,
        "verdict": finding.verdict,
        "severity": finding.severity,
        "refs": list(finding.refs),
        "evidence": [_evidence_data(evidence) for evidence in finding.evidence],
        "data": finding.data,
        "captured_through_seq": report.captured_through_seq,
        "findings": [finding_data(each) for each in report.findings],
    }


def finding_data(finding: Finding) -> FindingData:
    return {
        "id": finding.id,
        "shadow_id": finding.shadow_id,
        "name": finding.name,
        "title": finding.heading,
        "content": finding.text,
        "verdict": finding.verdict,
        "severity": finding.severity,
        "evidence": [_evidence_data(evidence) for evidence in finding.evidence],
        "locations": [location_data(location) for location in finding.locations],
        "state": finding.state,
        "why": finding.why or None,
        "minor": finding.is_minor,
        "sent": finding.is_sent,
        "created_at": finding.created_at,
    }


def location_data(location: Location) -> LocationData:
    return {
        "path": location.path,
        "line": location.start,
        "end_line": location.end,
        "quote": "\n".join(line.text for line in location.quoted),
        "removed": any(line.sign is Sign.REMOVED for line in location.quoted),
    }


def batch_data(session_id: str, batch: Batch) -> BatchData:
    return {
        "session_id": session_id,
        "id": batch.id,
        "epoch": batch.epoch,
        "prompt_id": batch.prompt_id,
        "delivery": batch.delivery,
        "wake": batch.wake,
        "text": batch.text,
        "reports": [report_data(report) for report in batch.reports],
    }


def inbox_data(item: InboxItem) -> InboxData:
    return {
        **report_data(item.report),
        "session_id": item.session_id,
        "project": item.project,
        "created_at": item.created_at,
        "state": item.state,
        "reason": item.reason,
        "read": item.read,
    }


def _evidence_data(evidence: Evidence) -> EvidenceData:
    data: EvidenceData = {"quote": evidence.quote}
    if evidence.path is not None:
        data["path"] = evidence.path
    if evidence.seq is not None:
        data["seq"] = evidence.seq
    return data
