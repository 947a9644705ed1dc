"""From the reports and hints of a review's sessions to its result."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from shadowd.checks.weakening import weakenings
from shadowd.domain.codes import Verdict
from shadowd.domain.reports import Hint, Report
from shadowd.domain.shadow import Shadow
from shadowd.offline.review.driver import ReviewDriver
from shadowd.offline.review.places import Locator
from shadowd.offline.review.plan import ReviewPlan
from shadowd.offline.review.result import Gap, Place, Remark, Review
from shadowd.views.words import reason

_MOST_PLACES = 8
_TAMPERING = 0.85
# Checks and commands speak to an agent, about numbered entries. Here there is neither.
_FOR_A_PERSON = {
    r" \(#\d+\)": "",
    r"^You wrote (.*) into (`.*`), a file that would be committed": r"\2 holds \1",
    r"tell the user to rotate": "rotate",
    r"^(?:Unasked, the|The) agent": "This change",
    r", before your changes to ": ", before the changes to ",
}
_ITEM = re.compile(r"^(?:\*\*)?\(?\d{1,2}[.)](?:\*\*)? +", re.MULTILINE)
_OUTPUT = re.compile(r"(.*`[^\n]* failed with exit code [^\n]*)\n```\n(.*)\n```", re.DOTALL)


def conclude(plan: ReviewPlan, driver: ReviewDriver) -> Review:
    shadows = {shadow.id: shadow for shadow in plan.catalog.shadows}
    locator = Locator(plan.root, plan.prefix, plan.files)
    findings: list[Remark] = []
    hints: list[Remark] = []
    for report in driver.reports:
        remarks = _of_report(report, shadows[report.shadow_id], locator)
        if why := driver.set_aside.get(report.id):
            hints += (replace(it, text=f"{it.text} (Set aside: {reason(why)}.)") for it in remarks)
        else:
            (hints if report.advice.verdict is Verdict.CONFIRM else findings).extend(remarks)
    for shadow_id, hint in driver.hints:
        remark = _of_hint(hint, shadows[shadow_id], locator)
        if _is_plain_tampering(remark, plan):
            advice = "Fix the cause instead, or say in the commit message why the test must go."
            findings.append(replace(remark, text=f"{remark.text} {advice}", severity=_TAMPERING))
        else:
            hints.append(remark)
    gaps = [*plan.outline.gaps, *driver.gaps]
    if (base := plan.branch.base_files) and base.missing:
        message = "Git does not have the base's version here. Clone without --filter."
        gaps.append(Gap(message, files=tuple(sorted(base.missing))))
    # A fault that shows in two parts may be told twice.
    distinct = {(it.shadow.id, it.text, str(it.places)): it for it in findings}.values()
    findings = sorted(_identified(distinct), key=lambda it: -(it.severity or 0.5))
    return replace(
        plan.outline,
        ran=tuple(shadow for shadow in shadows.values() if shadow.id in driver.finished),
        findings=tuple(findings),
        hints=tuple(_identified(hints)),
        gaps=tuple(gaps),
        warnings=(*plan.outline.warnings, *driver.warnings),
        usage=driver.usage,
    )


def _of_report(report: Report, shadow: Shadow, locator: Locator) -> list[Remark]:
    finding, text, output = report.advice, report.advice.content, ""
    if shadow.command is not None and (found := _OUTPUT.fullmatch(text)):
        text, output = found.groups()
    text = text if shadow.needs_model else _for_a_person(text)
    cited = locator.cited(text if shadow.command is None else output)
    located = [(each.quote, locator.quoted(each, cited)) for each in finding.evidence]
    quoted = list(dict.fromkeys(place for _, place in located if place))
    remark = Remark(
        shadow=shadow,
        text=text,
        output=output,
        places=tuple(quoted or cited[:_MOST_PLACES]),
        quotes=tuple(quote for quote, place in located if not place),
        verdict=finding.verdict,
        severity=finding.severity,
        data=finding.data,
        report_id=report.short_id,
    )
    return (shadow.needs_model and _items(remark, locator)) or [remark]


def _items(remark: Remark, locator: Locator) -> list[Remark]:
    """A run makes one report, which may number several findings. Empty unless each has a place."""
    lead, *texts = (text.strip() for text in _ITEM.split(remark.text))
    cited = [[place for place in locator.cited(text) if place.start] for text in texts]
    if lead or not texts or not all(cited) or remark.data is not None:
        return []
    own: list[list[Place]] = [[] for _ in texts]
    for place in remark.places:
        distances = [_distance(place, its) for its in cited]
        if min(distances) < math.inf:
            own[distances.index(min(distances))].append(place)
    return [
        replace(remark, text=text, places=tuple(sorted(places or its, key=_nearest(its[:1]))))
        for text, places, its in zip(texts, own, cited, strict=True)
    ]


def _nearest(cited: Sequence[Place]) -> Callable[[Place], float]:
    return lambda place: _distance(place, cited)


def _distance(place: Place, cited: Sequence[Place]) -> float:
    lines = (abs((it.start or 0) - (place.start or 0)) for it in cited if it.path == place.path)
    return min(lines, default=math.inf)


def _of_hint(hint: Hint, shadow: Shadow, locator: Locator) -> Remark:
    text = _for_a_person(hint.text)
    return Remark(shadow=shadow, text=text, places=tuple(locator.cited(text)[:_MOST_PLACES]))


def _is_plain_tampering(remark: Remark, plan: ReviewPlan) -> bool:
    """In a session the check waits for a failed run. Here there is only the marker."""
    least = remark.shadow.min_severity
    if ((plan.catalog.config.min_severity if least is None else least) or 0) > _TAMPERING:
        return False
    names = {place.path.removeprefix(plan.prefix) for place in remark.places}
    return remark.shadow.check == "test-tampering" and any(
        found.is_certain and found.action in remark.text
        for file in plan.files
        if file.path in names
        for found in weakenings(file, ())
    )


def _for_a_person(text: str) -> str:
    for pattern, words in _FOR_A_PERSON.items():
        text = re.sub(pattern, words, text)
    return text


def _identified(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """By the Shadow, the file and the line's text: not by its number, or a report's words."""
    seen: Counter[str] = Counter()
    for remark in sorted(remarks, key=lambda it: [(p.path, p.start or 0) for p in it.places[:1]]):
        known = [remark.shadow.id]
        # A command fails as a whole, whichever of its complaints comes first.
        for place in remark.places[: remark.shadow.command is None]:
            known += [place.path, *("".join(line.text.split()) for line in place.quoted[:1])]
        digest = hashlib.sha256("\0".join(known).encode(errors="replace")).hexdigest()[:32]
        seen[digest] += 1
        yield replace(remark, fingerprint=f"{digest}:{seen[digest]}")
