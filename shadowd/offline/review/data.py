"""Formats a review for programs, as JSON, SARIF 2.1.0 or GitLab's code quality report."""

import hashlib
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
_MAX_DESCRIPTION = 1024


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
        *(("error", words.gap_text(gap, review)) for gap in review.gaps),
        *(("warning", warning) for warning in review.warnings),
        *(("note", line) for line in words.accounts(review)),
        *(("note", f"Hint from {hint.shadow.name}: {hint.text}") for hint in review.hints),
    ]
    invocation = {
        # A review with findings counts as successful even if it has gaps, since GitHub would
        # otherwise discard the findings. The gaps are listed in the notifications.
        "executionSuccessful": bool(review.findings) or not review.gaps,
        "exitCode": review.exit_code,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notifications
        ],
    }
    driver = {"name": "shadowd", "version": __version__, "rules": [*map(_rule, shadows.values())]}
    results = [_result(finding, review) for finding in review.findings]
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def as_code_quality(review: Review) -> list[JsonObject]:
    """Format GitLab's code quality report.

    Unreviewed work is listed as an issue too, so that an empty report always means a clean review.
    """
    issues = []
    for finding in review.findings:
        place = _shown_at(finding, review)
        severity = "critical" if (finding.severity or 0) >= _ERROR_SEVERITY else "major"
        issues.append(_issue(finding.shadow.id, finding.text, finding.fingerprint, severity, place))
    for gap in review.gaps:
        text = f"The review is incomplete. {words.gap_text(gap, review)}"
        fingerprint = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
        place = Location(next(iter(gap.files or review.files), "."))
        issues.append(_issue("shadowd", text, fingerprint, "info", place))
    return issues


def _issue(check: str, text: str, fingerprint: str, severity: str, place: Location) -> JsonObject:
    return {
        "description": text,
        "check_name": check,
        "fingerprint": fingerprint,
        "severity": severity,
        "location": {"path": place.path, "lines": {"begin": place.start or 1}},
    }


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
    description = {"text": (shadow.description or shadow.name)[:_MAX_DESCRIPTION]}
    advice = f"If this finding is wrong, dismiss it, or edit the Shadow '{shadow.id}'."
    return {
        "id": shadow.id,
        "name": shadow.name,
        "shortDescription": description,
        "fullDescription": description,
        "help": {"text": f"{description['text']}\n\n{advice}"},
    }


def _shown_at(finding: Remark, review: Review) -> Location:
    """Choose the line at which to show a finding, since a pull request shows only added lines.

    A finding with no line, or about removed lines, goes to the nearest added line of its file. One
    with no file goes to a changed file that its Shadow watches.
    """
    if finding.places:
        place = finding.places[0]
    else:
        ours = [path for path in review.files if path.startswith(review.prefix)]
        watched = [it for it in ours if finding.shadow.watches(it.removeprefix(review.prefix))]
        paths = watched or ours or review.files
        place = Location(next(filter(review.added_lines.get, paths), paths[0]))
    is_removed = bool(place.quoted) and all(line.sign is Sign.REMOVED for line in place.quoted)
    added = review.added_lines.get(place.path)
    if not added or (place.start and not is_removed):
        return place
    nearest = min(added, key=lambda number: abs(number - (place.start or 0)))
    return Location(place.path, nearest, nearest)


def _result(finding: Remark, review: Review) -> JsonObject:
    others = finding.places[1:]
    return {
        "ruleId": finding.shadow.id,
        "level": "error" if (finding.severity or 0) >= _ERROR_SEVERITY else "warning",
        "message": _message(f"{finding.text}\n\n{finding.output}".strip()),
        "locations": [_location(_shown_at(finding, review))],
        "relatedLocations": [{"id": at, **_location(it)} for at, it in enumerate(others, 1)],
        # `primaryLocationLineHash` is left out, since GitHub's upload adds it and warns if it
        # exists.
        "partialFingerprints": {"shadowd/v1": finding.fingerprint},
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
