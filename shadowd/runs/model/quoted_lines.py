"""Finds the lines that a model's finding quotes, in the diff or in the project's files."""

from collections.abc import Iterator
from dataclasses import replace

from shadowd.domain import paths
from shadowd.domain.changes import Line, Sign
from shadowd.domain.findings import Evidence, Finding, Location, QuotedLines
from shadowd.domain.ports import Workspace
from shadowd.findings.quotes import lines_of, location_at, occurrences
from shadowd.runs.model.briefing import Briefing
from shadowd.runs.model.evidence import citations


def with_locations(finding: Finding, briefing: Briefing, workspace: Workspace | None) -> Finding:
    """Of several matches, a line that the finding cites wins, and then a changed line."""
    cited = citations(f"{finding.title}\n{finding.content}")

    def rank(place: Location) -> tuple[bool, bool, bool]:
        numbers = range(place.start or 0, (place.end or 0) + 1)
        is_cited = any(paths.same_file(place.path, path) and at in numbers for path, at in cited)
        return is_cited, place.start is not None, _is_changed(place.quoted)

    evidence, locations = [], []
    for each in finding.evidence:
        place = max(_matches(each, briefing, workspace), key=rank, default=None)
        if place and _is_changed(place.excerpt):
            quoted = tuple(at for at, line in enumerate(place.excerpt) if line in place.quoted)
            evidence.append(replace(each, diff=QuotedLines(place.path, place.excerpt, quoted)))
        else:
            evidence.append(each)
        if place:
            locations.append(replace(place, path=briefing.paths.from_root(place.path)))
    return replace(finding, evidence=tuple(evidence), locations=tuple(dict.fromkeys(locations)))


def _matches(
    evidence: Evidence, briefing: Briefing, workspace: Workspace | None
) -> Iterator[Location]:
    """Evidence with a path quotes the new file. Without one, it may quote removed lines."""
    if evidence.path:
        path = briefing.paths.from_cwd(briefing.paths.from_root(evidence.path))
        files, hidden = [it for it in briefing.diff.files if it.path == path], Sign.REMOVED
    elif evidence.seq is None:
        files, hidden = [it for it in briefing.diff.files if it.path], Sign.ADDED
    else:
        return
    for file in files:
        for hunk in file.hunks:
            for indexes in occurrences(evidence.quote, hunk.lines, hidden):
                place = location_at(file.path, hunk.lines, indexes)
                if evidence.path or _is_changed(place.quoted):
                    yield place
    if evidence.path:
        text = (workspace and workspace.read(path)) or ""
        lines = lines_of("\n".join(briefing.holdout.hide_in_lines(text.split("\n"))))
        yield from (location_at(path, lines, it) for it in occurrences(evidence.quote, lines))
        yield Location(path)


def _is_changed(lines: tuple[Line, ...]) -> bool:
    return any(line.sign is not Sign.KEPT for line in lines)
