"""Decides whether two findings are the same fault. Nothing else in shadowd decides that.

Checks, patterns and commands write their findings from templates, so those are compared by `key`. A
model's findings are the same if they are at the same place and in similar words.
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

# Keys with these prefixes identify a fault across sessions. Other keys may hold entry numbers,
# which are valid in one session only.
_KEYS_OF_FAULTS = ("command:", "secret-leak:")
_WORD = re.compile(r"\w+")
_NUMBER_OR_HASH = re.compile(r"\d+|[0-9a-f]{7,}")


def is_same(ours: Finding, theirs: Finding) -> bool:
    """Whether two findings are the same fault. Their line numbers must refer to the same version of
    the file."""
    if ours.key is not None and theirs.key is not None:
        return (ours.shadow_id, ours.key) == (theirs.shadow_id, theirs.key)
    here, there = _places(ours), _places(theirs)
    if not (here and there):
        return Fingerprint.of(ours).repeats(Fingerprint.of(theirs))
    # One finding's main location must overlap a location of the other. Sharing a secondary location
    # is not enough, since two different faults may misuse the same definition.
    pairs = [*((here[0], other) for other in there), *((other, there[0]) for other in here)]
    if not any(_overlap(*pair) for pair in pairs):
        return False
    if ours.title and ours.title.lower() == theirs.title.lower():
        return True
    return Fingerprint.of(ours).repeats(Fingerprint.of(theirs), same_place=True)


def is_marked(finding: Finding, wrong: Iterable[Report]) -> bool:
    """Whether a finding is like a report that the person marked wrong, in whichever session."""
    # If the finding has an id, the store has already compared it with the dismissed findings, using
    # their current line numbers. Only reports without findings are then left to compare.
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
    """Return a finding's locations. Older releases stored none, so its evidence is used instead."""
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
