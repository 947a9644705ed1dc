"""Finding a report's quotes in the diff, so that a person can see them in their place."""

from dataclasses import replace

from shadowd.domain import paths
from shadowd.domain.changes import Changes, FileDiff, Hunk, Line, Sign
from shadowd.domain.reports import Evidence, Finding, QuotedLines

_CONTEXT = 2
_MAX_LINES = 30
_MAX_LINE_CHARS = 400


def with_quoted_lines(finding: Finding, changes: Changes) -> Finding:
    return replace(finding, evidence=tuple(_placed(each, changes) for each in finding.evidence))


def _placed(evidence: Evidence, changes: Changes) -> Evidence:
    if evidence.seq is not None:
        return evidence
    # Only a quote that its file still holds has a path.
    hidden = Sign.REMOVED if evidence.path else Sign.ADDED
    for file in changes:
        if evidence.path is None or paths.same_file(file.path, paths.normal(evidence.path)):
            for hunk in file.hunks:
                if quoted := _positions(evidence.quote, hunk, hidden):
                    return replace(evidence, diff=_excerpt(file, hunk, quoted))
    return evidence


def _positions(quote: str, hunk: Hunk, hidden: Sign) -> list[int]:
    """Of the lines that the quote touches, whitespace aside."""
    texts = ["" if line.sign is hidden else "".join(line.text.split()) for line in hunk.lines]
    wanted = "".join(quote.split())
    start = "".join(texts).find(wanted)
    if start < 0:
        return []
    found, offset = [], 0
    for position, text in enumerate(texts):
        if text and offset < start + len(wanted) and offset + len(text) > start:
            found.append(position)
        offset += len(text)
    return found


def _excerpt(file: FileDiff, hunk: Hunk, quoted: list[int]) -> QuotedLines:
    first = max(quoted[0] - _CONTEXT, 0)
    shown = hunk.lines[first : quoted[-1] + _CONTEXT + 1][:_MAX_LINES]
    lines = tuple(Line(line.sign, line.text[:_MAX_LINE_CHARS], line.number) for line in shown)
    return QuotedLines(
        file.path, lines, tuple(position - first for position in quoted[:_MAX_LINES])
    )
