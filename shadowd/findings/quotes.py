"""Finds a quote in a file or a diff. Whitespace is ignored, since models and formatters vary it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import accumulate

from shadowd.domain.changes import Line, Sign
from shadowd.domain.findings import Location

_CONTEXT = 2
_MAX_LINES = 30
_MAX_LINE_CHARS = 400
# An edited line is looked for this far from where it was.
_MAX_DRIFT = 200


def compact(text: str) -> str:
    return "".join(text.split())


def contains_quote(text: str, quote: str) -> bool:
    return compact(quote) in compact(text)


def lines_of(text: str) -> list[Line]:
    texts = text.removesuffix("\n").split("\n")
    return [Line(Sign.KEPT, line, number) for number, line in enumerate(texts, 1)]


def occurrences(
    quote: str, lines: Sequence[Line], hidden: Sign | None = None
) -> Iterator[list[int]]:
    """Yield the line indexes of each match, leaving out the lines with the `hidden` sign."""
    shown = [at for at, line in enumerate(lines) if line.sign is not hidden]
    texts, wanted = [compact(lines[at].text) for at in shown], compact(quote)
    ends = list(accumulate(map(len, texts)))
    for found in re.finditer(re.escape(wanted), "".join(texts)) if wanted else ():
        yield shown[bisect_right(ends, found.start()) : bisect_right(ends, found.end() - 1) + 1]


def location_at(path: str, lines: Sequence[Line], indexes: Sequence[int]) -> Location:
    """The location of some lines of a file or of a hunk."""
    first, last = indexes[0], indexes[-1]
    quoted = [lines[at] for at in indexes]
    numbers = [line.number for line in quoted if line.sign is not Sign.REMOVED]
    if not numbers:
        near = (*lines[last:], *reversed(lines[:first]))
        numbers = [next((line.number for line in near if line.sign is not Sign.REMOVED), None)]
    excerpt = lines[max(0, first - _CONTEXT) : last + _CONTEXT + 1]
    kept = _clipped(quoted)
    # The quote must be one piece of the file, so it ends with the first line that was cut short.
    cut = next((at for at, line in enumerate(kept) if line.text != quoted[at].text), len(kept))
    return Location(path, numbers[0], numbers[-1], kept[: cut + 1], _clipped(excerpt))


def relocated(location: Location, text: str) -> Location:
    """The location with the line numbers that it has in `text`, a newer version of its file.

    Of several matches, the one with the same lines around it wins, and then the nearest. If the
    quoted lines were edited, the most similar line stands in for them.
    """
    lines, was = lines_of(text), location.start or 1
    around = {compact(line.text) for line in location.excerpt}

    def rank(found: list[int]) -> tuple[int, int]:
        near = lines[max(0, found[0] - _CONTEXT) : found[-1] + _CONTEXT + 1]
        return -sum(compact(line.text) in around for line in near), abs(found[0] + 1 - was)

    matches = list(occurrences(location.quote, lines))
    if not matches and (first := location.quote.strip().partition("\n")[0]):
        near = lines[max(0, was - _MAX_DRIFT) : was + _MAX_DRIFT]
        texts = [line.text.strip()[:_MAX_LINE_CHARS] for line in near]
        for similar in get_close_matches(first, texts, n=1):
            matches = list(occurrences(similar, lines))
    if not matches:
        return location
    best = min(matches, key=rank)
    shift = best[0] + 1 - was if location.start else 0

    def shifted(old: Sequence[Line]) -> tuple[Line, ...]:
        return tuple(replace(line, number=line.number and line.number + shift) for line in old)

    return Location(
        location.path,
        best[0] + 1,
        best[-1] + 1,
        shifted(location.quoted),
        shifted(location.excerpt),
    )


def _clipped(lines: Sequence[Line]) -> tuple[Line, ...]:
    return tuple(Line(it.sign, it.text[:_MAX_LINE_CHARS], it.number) for it in lines[:_MAX_LINES])
