"""Decides whether two findings are the same fault. Nothing else in shadowd decides that.

A check, a pattern or a command writes from a template, so similar words mean nothing there, and its
`key` decides. A model's findings are the same if they are at the same place and in similar words.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from shadowd.domain import paths
from shadowd.domain.changes import Line, Sign
from shadowd.domain.findings import Finding, Location
from shadowd.domain.reports import Report
from shadowd.findings.quotes import compact
from shadowd.findings.wording import Fingerprint

# These keys name the fault itself. Others are built from entry numbers, which do not last.
_KEYS_OF_FAULTS = ("command:", "secret-leak:")
_WORD = re.compile(r"\w+")
_NUMBER_OR_HASH = re.compile(r"\d+|[0-9a-f]{7,}")


def is_same(ours: Finding, theirs: Finding) -> bool:
    """The line numbers of both must be for the same version of the file."""
    if ours.key is not None and theirs.key is not None:
        return (ours.shadow_id, ours.key) == (theirs.shadow_id, theirs.key)
    here, there = _places(ours), _places(theirs)
    if not (here and there):
        return Fingerprint.of(ours).repeats(Fingerprint.of(theirs))
    # Two faults may well share a supporting quote, such as the definition that both misuse.
    pairs = [*((here[0], other) for other in there), *((other, there[0]) for other in here)]
    if not any(_overlap(*pair) for pair in pairs):
        return False
    if ours.title and ours.title.lower() == theirs.title.lower():
        return True
    return Fingerprint.of(ours).repeats(Fingerprint.of(theirs), same_place=True)


def is_marked(finding: Finding, wrong: Iterable[Report]) -> bool:
    """Whether a finding is like a report that the person marked wrong, in whichever session."""
    # A marked finding is dismissed, and only the store knows its present lines. So the store has
    # already compared those with a finding that it gave an id.
    reports = (report for report in wrong if not (finding.id and report.findings))
    marked = (each for report in reports for each in report.findings or [report.advice])
    return any(_is_like_marked(finding, each) for each in marked)


def _is_like_marked(finding: Finding, marked: Finding) -> bool:
    if (finding.key is None) != (marked.key is None):
        return False
    if marked.key is None:
        # Entry numbers mean nothing in another session.
        return is_same(replace(finding, refs=()), replace(marked, refs=()))
    if finding.shadow_id != marked.shadow_id:
        return False
    if marked.key.startswith(_KEYS_OF_FAULTS):
        return finding.key == marked.key
    if marked.failing and finding.failing != marked.failing:
        return False
    return _lasting_words(finding) == _lasting_words(marked)


def _lasting_words(finding: Finding) -> list[str]:
    return [word for word in _WORD.findall(finding.content) if not _NUMBER_OR_HASH.fullmatch(word)]


def _places(finding: Finding) -> tuple[Location, ...]:
    """Its locations. A report that an earlier release stored has only its evidence."""
    return finding.locations or tuple(
        Location(paths.normal(each.path), quoted=(Line(Sign.KEPT, each.quote),))
        for each in finding.evidence
        if each.path
    )


def _overlap(ours: Location, theirs: Location) -> bool:
    if ours.start and theirs.start:
        last = min(ours.end or ours.start, theirs.end or theirs.start)
        return ours.path == theirs.path and max(ours.start, theirs.start) <= last
    one, other = compact(ours.quote), compact(theirs.quote)
    return paths.same_file(ours.path, theirs.path) and (one in other or other in one)
