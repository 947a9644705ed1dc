"""Turns the reports and hints of a review's runs into its result."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from shadowd.domain.changes import FileDiff, Sign
from shadowd.domain.codes import Reason, Verdict
from shadowd.domain.findings import Finding, Location
from shadowd.domain.shadow import Shadow
from shadowd.findings.quotes import occurrences
from shadowd.offline.review.driver import ReviewDriver
from shadowd.offline.review.plan import ReviewPlan
from shadowd.offline.review.result import Gap, Remark, Review
from shadowd.project.branch import CLONE_WHOLE
from shadowd.views.words import reason


def conclude(plan: ReviewPlan, driver: ReviewDriver) -> Review:
    shadows = {shadow.id: shadow for shadow in plan.catalog.shadows}
    findings: list[Remark] = []
    hints: list[Remark] = []

    def add(remark: Remark, why_aside: Reason | None) -> None:
        if why_aside:
            hints.append(replace(remark, text=f"{remark.text} (Set aside: {reason(why_aside)}.)"))
        else:
            (hints if remark.verdict is Verdict.CONFIRM else findings).append(remark)

    # A fault that shows in two parts may be told twice.
    reports = {it.advice.id or (it.shadow_id, it.advice.content): it for it in driver.reports}
    for report in reports.values():
        remark = _remark(report.advice, shadows[report.shadow_id], plan)
        is_old = 0 < report.advice.created_at < driver.started_at
        add(
            replace(remark, report_id=report.short_id, is_old=is_old),
            driver.set_aside.get(report.id),
        )
    for finding in driver.still_open:
        if finding.id not in reports and _is_in_change(finding, plan.files):
            # The Shadow that found it may take no part in this review.
            absent = Shadow.from_fields(id=finding.shadow_id, name=finding.name, body="")
            remark = _remark(finding, shadows.get(finding.shadow_id, absent), plan)
            add(replace(remark, is_old=True), Reason.BELOW_SEVERITY if finding.is_minor else None)
    found_at = {(it.shadow_id, it.advice.locations[:1]) for it in driver.reports}
    for shadow_id, hint in driver.hints:
        locations = (hint.location,) if hint.location else ()
        if not (locations and (shadow_id, locations) in found_at):
            hints.append(_remark(Finding(hint.text, locations=locations), shadows[shadow_id], plan))
    gaps = [*plan.outline.gaps, *driver.gaps]
    if (base := plan.branch.base_files) and base.missing:
        message = f"Git does not have the base's version here. {CLONE_WHOLE}"
        gaps.append(Gap(message, files=tuple(sorted(base.missing))))
    findings = sorted(_identified(findings), key=lambda it: -(it.severity or 0.5))
    return replace(
        plan.outline,
        added_lines={plan.prefix + file.path: _added_lines(file) for file in plan.files},
        ran=tuple(shadow for shadow in shadows.values() if shadow.id in driver.finished),
        findings=tuple(findings),
        hints=tuple(_identified(hints)),
        settled=tuple(driver.settled),
        gaps=tuple(gaps),
        warnings=(*plan.outline.warnings, *driver.warnings),
        usage=driver.usage,
    )


def _added_lines(file: FileDiff) -> list[int]:
    lines = (line for hunk in file.hunks for line in hunk.lines)
    return [line.number for line in lines if line.sign is Sign.ADDED and line.number]


def _remark(finding: Finding, shadow: Shadow, plan: ReviewPlan) -> Remark:
    return Remark(
        shadow=shadow,
        text=finding.content,
        title=finding.title,
        output=finding.output,
        places=tuple(replace(it, path=plan.prefix + it.path) for it in finding.locations),
        quotes=tuple(each.quote for each in finding.evidence if not (each.path or each.diff)),
        verdict=finding.verdict,
        severity=finding.severity,
        data=finding.data,
        id=finding.id or None,
    )


def _is_in_change(finding: Finding, files: Sequence[FileDiff]) -> bool:
    """Whether the diff shows one of the finding's places. The rest is not under review."""

    def shows(file: FileDiff, place: Location) -> bool:
        lines = [it for hunk in file.hunks for it in hunk.lines if it.sign is not Sign.REMOVED]
        if place.start is None or any(occurrences(place.quote, lines)):
            return True
        return any(place.start <= (it.number or 0) <= (place.end or place.start) for it in lines)

    return any(
        shows(file, it) for it in finding.locations for file in files if file.path == it.path
    )


def _identified(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Gives each remark a fingerprint that stays the same if its line moves or it is reworded."""
    seen: Counter[str] = Counter()
    # An open finding keeps its number when a new one is made at the same place.
    old_first = sorted(remarks, key=lambda it: not it.is_old)
    for remark in sorted(old_first, key=lambda it: [(p.path, p.start or 0) for p in it.places[:1]]):
        known = [remark.shadow.id]
        # A command fails as a whole, whichever of its complaints comes first.
        for place in remark.places[: remark.shadow.command is None]:
            known += [place.path, *("".join(line.text.split()) for line in place.quoted[:1])]
        digest = hashlib.sha256("\0".join(known).encode(errors="replace")).hexdigest()[:32]
        seen[digest] += 1
        yield replace(remark, fingerprint=f"{digest}:{seen[digest]}")
