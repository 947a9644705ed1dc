"""Attaches to each quote in a report the lines of the diff around it, for display to the user."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from shadowd.domain import paths
from shadowd.domain.changes import Changes, FileDiff, Hunk, Line, Sign
from shadowd.domain.findings import Evidence, Finding, QuotedLines

_CONTEXT = 2
_MAX_LINES = 30
_MAX_LINE_CHARS = 400


def with_quoted_lines(finding: Finding, changes: Changes) -> Finding:
    return replace(
        finding, evidence=tuple(_with_excerpt(each, changes) for each in finding.evidence)
    )


def _with_excerpt(evidence: Evidence, changes: Changes) -> Evidence:
    if evidence.seq is not None:
        return evidence
    # Evidence with a path quotes the new file. Without a path, it may quote removed lines.
    hidden = Sign.REMOVED if evidence.path else Sign.ADDED
    for file in changes:
        if evidence.path is None or paths.same_file(file.path, paths.normal(evidence.path)):
            for hunk in file.hunks:
                if quoted := next(occurrences(evidence.quote, hunk.lines, hidden), None):
                    return replace(evidence, diff=_excerpt(file, hunk, quoted))
    return evidence


def occurrences(quote: str, lines: Sequence[Line], hidden: Sign | None) -> Iterator[list[int]]:
    """Yield the line indexes of each match, ignoring whitespace and lines of the `hidden` sign."""
    shown = [at for at, line in enumerate(lines) if line.sign is not hidden]
    texts, wanted = ["".join(lines[at].text.split()) for at in shown], "".join(quote.split())
    ends = list(accumulate(map(len, texts)))
    for found in re.finditer(re.escape(wanted), "".join(texts)) if wanted else ():
        yield shown[bisect_right(ends, found.start()) : bisect_right(ends, found.end() - 1) + 1]


def _excerpt(file: FileDiff, hunk: Hunk, quoted: list[int]) -> QuotedLines:
    first = max(quoted[0] - _CONTEXT, 0)
    shown = hunk.lines[first : quoted[-1] + _CONTEXT + 1][:_MAX_LINES]
    lines = tuple(Line(line.sign, line.text[:_MAX_LINE_CHARS], line.number) for line in shown)
    return QuotedLines(
        file.path, lines, tuple(position - first for position in quoted[:_MAX_LINES])
    )
