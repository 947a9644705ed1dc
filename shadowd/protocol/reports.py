"""Reports and batches, as a host receives them."""

from typing import Any

from typing_extensions import TypedDict

from shadowd.domain.codes import Delivery, Reason, ReportState, Verdict
from shadowd.domain.reports import Batch, Evidence, InboxItem, Report


class EvidenceData(TypedDict, total=False):
    """A quote from a file, from an entry, or (with neither) from the agent's rules."""

    quote: str
    path: str
    seq: int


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
    finding = report.finding
    return {
        "id": report.id,
        "short_id": report.short_id,
        "shadow_id": report.shadow_id,
        "name": report.name,
        "run_id": report.run_id,
        "content": finding.content,
        "verdict": finding.verdict,
        "severity": finding.severity,
        "refs": list(finding.refs),
        "evidence": [_evidence_data(evidence) for evidence in finding.evidence],
        "data": finding.data,
        "captured_through_seq": report.captured_through_seq,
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
