"""Formats a review for programs, as JSON or as SARIF 2.1.0."""

import os
import re
from dataclasses import asdict
from urllib.parse import quote

from shadowd import __version__
from shadowd.domain.changes import Sign
from shadowd.domain.findings import Location
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import JsonObject
from shadowd.offline.review import words
from shadowd.offline.review.result import Remark, Review

_SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ERROR_SEVERITY = 0.8


def as_json(review: Review) -> JsonObject:
    return {
        "status": review.status,
        "base": review.base,
        "merge_base": review.merge_base,
        "head": review.head,
        "files": review.files,
        "parts": review.parts,
        "findings": [*map(_remark, review.findings)],
        "hints": [*map(_remark, review.hints)],
        "settled": [*map(asdict, review.settled)],
        "unreviewed": [*map(asdict, review.gaps)],
        "left_out": review.left_out,
        "ran": [shadow.id for shadow in review.ran],
        "skipped": review.skipped,
        "warnings": review.warnings,
        "usage": asdict(review.usage),
    }


def as_sarif(review: Review) -> JsonObject:
    remarks = (*review.findings, *review.hints)
    shadows = {shadow.id: shadow for shadow in (*review.ran, *(it.shadow for it in remarks))}
    notifications = [
        *(("error", words.gap_text(gap)) for gap in review.gaps),
        *(("warning", warning) for warning in review.warnings),
        *(("note", line) for line in words.accounts(review)),
        *(("note", f"Hint from {hint.shadow.name}: {hint.text}") for hint in review.hints),
    ]
    invocation = {
        "executionSuccessful": not review.gaps,
        "exitCode": review.exit_code,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notifications
        ],
    }
    driver = {"name": "shadowd", "version": __version__, "rules": [*map(_rule, shadows.values())]}
    results = [_result(finding, review) for finding in review.findings]
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _remark(remark: Remark) -> JsonObject:
    return {
        "id": remark.id,
        "title": remark.title or None,
        "already_open": remark.is_old,
        "shadow_id": remark.shadow.id,
        "name": remark.shadow.name,
        "content": remark.text,
        "output": remark.output or None,
        "verdict": remark.verdict,
        "severity": remark.severity,
        "locations": [
            {
                "path": place.path,
                "line": place.start,
                "end_line": place.end,
                "quote": "\n".join(line.text for line in place.quoted),
                "removed": any(line.sign is Sign.REMOVED for line in place.quoted),
            }
            for place in remark.places
        ],
        "quotes": remark.quotes,
        "data": remark.data,
        "fingerprint": remark.fingerprint,
        "report_id": remark.report_id,
    }


def _rule(shadow: Shadow) -> JsonObject:
    description = shadow.description or shadow.name
    return {"id": shadow.id, "name": shadow.name, "shortDescription": {"text": description}}


def _result(finding: Remark, review: Review) -> JsonObject:
    # GitHub code scanning rejects a result with no location, so fall back to a changed file.
    ours = [path for path in review.files if path.startswith(review.prefix)]
    watched = [path for path in ours if finding.shadow.watches(path.removeprefix(review.prefix))]
    first, *others = finding.places or (Location((watched or ours or review.files)[0]),)
    return {
        "ruleId": finding.shadow.id,
        "level": "error" if (finding.severity or 0) >= _ERROR_SEVERITY else "warning",
        "message": _message(f"{finding.text}\n\n{finding.output}".strip()),
        "locations": [_location(first)],
        "relatedLocations": [{"id": at, **_location(it)} for at, it in enumerate(others, 1)],
        # GitHub reads only `primaryLocationLineHash`; the other key is for other tools.
        "partialFingerprints": dict.fromkeys(
            ("primaryLocationLineHash", "shadowd/v1"), finding.fingerprint
        ),
    }


def _location(place: Location) -> JsonObject:
    region: dict[str, object] = {"startLine": place.start or 1}
    current = [line.text for line in place.quoted if line.sign is not Sign.REMOVED]
    if current:
        region |= {"endLine": place.end, "snippet": {"text": "\n".join(current)}}
    artifact = {"uri": quote(os.fsencode(place.path)), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _message(text: str) -> JsonObject:
    """Build a SARIF message. `[words](target)` is broken up, since SARIF treats it as a link."""
    return {"text": re.sub(r"\](?=\()", "] ", text)}
