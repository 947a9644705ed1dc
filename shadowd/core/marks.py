"""Whether a report is like one that the person has marked wrong, in whichever session."""

import re
from collections.abc import Iterable
from dataclasses import replace

from shadowd.core.novelty import Fingerprint
from shadowd.domain.reports import Report

# These keys name the fault itself. Any other may hold entry numbers, or no more than a prompt's.
_LASTING_KEYS = ("command:", "secret-leak:")
# What differs between two sessions that meet the same fault.
_INCIDENTAL = re.compile(
    r"#\d+(?:, #\d+)*|(?<=\w):\d+(?=`)|\d+ (?:times|passed)|`[^`]* restore [^`]* -- "
)


class Marks:
    def __init__(self) -> None:
        self._of_checks: list[Report] = []
        self._of_models: dict[str, tuple[Report, Fingerprint]] = {}

    def replace(self, reports: Iterable[Report]) -> None:
        known, self._of_checks, self._of_models = self._of_models, [], {}
        for report in reports:
            if report.finding.key is None:
                self._of_models[report.id] = known.get(report.id) or (report, _fingerprint(report))
            else:
                self._of_checks.append(report)

    def covers(self, report: Report) -> bool:
        """A check's wording is a template, so likeness would take all its findings for one."""
        if report.finding.key is not None:
            return any(_is_same_fault(report, marked) for marked in self._of_checks)
        if not self._of_models:
            return False
        fingerprint, files = _fingerprint(report), _quoted_files(report)
        return any(
            fingerprint.repeats(its_gist)
            for marked, its_gist in self._of_models.values()
            if not (files and (theirs := _quoted_files(marked))) or files & theirs
        )


def _fingerprint(report: Report) -> Fingerprint:
    """Entry numbers mean nothing in another session."""
    finding = replace(report.finding, content=re.sub(r"#\d+", "", report.finding.content), refs=())
    return Fingerprint.of(replace(report, finding=finding))


def _quoted_files(report: Report) -> set[str]:
    return {each.path.rpartition("/")[2] for each in report.finding.evidence if each.path}


def _is_same_fault(report: Report, marked: Report) -> bool:
    ours, theirs = report.finding, marked.finding
    if report.shadow_id != marked.shadow_id:
        return False
    if (theirs.key or "").startswith(_LASTING_KEYS):
        return ours.key == theirs.key
    if theirs.failing and ours.failing != theirs.failing:
        return False
    return _INCIDENTAL.sub("", ours.content) == _INCIDENTAL.sub("", theirs.content)
