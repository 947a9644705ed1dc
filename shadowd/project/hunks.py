"""Turns the edits of one text into masked hunks, and finds the credentials that they add."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from shadowd.domain.changes import Hunk, Line, Sign, checksum_of
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.text import masked
from shadowd.project.objects import LineEdit

_CONTEXT_LINES = 5
"""Showing the whole enclosing function instead cost more, and did not save the model any reads."""
_HEADING_SEARCH_LINES = 400
_HEADING_CHARS = 120
_NEARBY_LINES = 3
_MOST_CREDENTIALS = 50
_MOST_LINES_JUDGED = 1000
_KEY_CHARS = 16_000
_LINES_AT_ONCE = 150
_DEFINITION = re.compile(
    r"\s*+(?!(?:if|else|elif|for|foreach|while|do|switch|case|match|try|catch|except|finally|with"
    r"|return|await|when|unless|using|lock)\b)"
    r"(?:(?:[\w()]+ ){0,4}(?:def|fn|func|fun|function|sub|class|impl|module|struct|interface)\b"
    r"|[\w<\[~].*\(.*\{\s*$|\w.*\)$(?<!;))"
)
_CONTINUES_SIGNATURE = re.compile(r"\s*(?:\{\s*$|\).*[:{]\s*$)")


def masked_hunks(path: str, old: str, new: str, edits: Sequence[LineEdit]) -> tuple[Hunk, ...]:
    """Turns the edits into hunks with context, and masks the credentials in them."""
    # Each text is masked whole, because a single line of a private key is not recognisable.
    before, raw, after = _lines(masked(old)), _lines(new), _lines(masked(new))
    credentials = _new_credentials(path, old, raw, after, edits)

    def kept(start: int, stop: int) -> Iterator[Line]:
        return (Line(Sign.KEPT, after[n], n + 1) for n in range(start, stop))

    def added(n: int) -> Line:
        kind = credentials.get(n, "")
        return Line(Sign.ADDED, after[n], n + 1, kind, kind and checksum_of(raw[n]))

    hunks = []
    for start, stop, heading, its_edits in _groups(after, edits):
        lines: list[Line] = []
        for edit in its_edits:
            lines += kept(start, edit.new.start)
            lines += (Line(Sign.REMOVED, before[n], n + 1) for n in edit.old)
            lines += map(added, edit.new)
            start = edit.new.stop
        hunks.append(Hunk((*lines, *kept(start, stop)), heading))
    return tuple(hunks)


def leaks_in(path: str, old: str, new: str) -> tuple[Line, ...]:
    """Finds new credentials in a file whose diff is not shown. The returned lines are masked."""
    known = set(_lines(old))
    added = [(number, line) for number, line in enumerate(_lines(new), 1) if line not in known]
    leaks: dict[int, Line] = {}
    for start in range(0, len(added), _LINES_AT_ONCE):
        # The stretches overlap, because a private key is recognised by several lines.
        stretch = added[start : start + _LINES_AT_ONCE + _NEARBY_LINES]
        if kind := leaked_credential(path, old, "\n".join(line for _, line in stretch)):
            alone = (each for each in stretch if leaked_credential(path, old, each[1]))
            number, line = next(alone, stretch[0])
            leaks[number] = Line(Sign.ADDED, "[REDACTED]", number, kind, checksum_of(line))
        if len(leaks) >= _MOST_CREDENTIALS:
            break
    return tuple(leaks.values())


def _lines(text: str) -> list[str]:
    """Splits lines as git does. `str.splitlines` would also split at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def _new_credentials(
    path: str, old: str, raw: list[str], after: list[str], edits: Sequence[LineEdit]
) -> dict[int, str]:
    """Maps the index of each added line that has a new credential to the credential's kind."""
    hidden = [n for edit in edits for n in edit.new if raw[n] != after[n]]
    if not hidden:
        return {}
    text, starts = "\n".join(raw), [0, *accumulate(len(line) + 1 for line in raw)]
    found: dict[int, str] = {}
    for n in hidden[:_MOST_LINES_JUDGED]:
        kind = leaked_credential(path, old, raw[n])
        if not kind and n and raw[n - 1] == after[n - 1]:
            # The sign of a credential may be on the lines above: a key's header, or a name.
            above = max(0, n - _NEARBY_LINES)
            lead = text[starts[above] : starts[n]]
            if not leaked_credential(path, old, lead):
                kind = leaked_credential(path, old, (lead + raw[n])[-_KEY_CHARS:])
        if kind:
            found[n] = kind
        if len(found) >= _MOST_CREDENTIALS:
            break
    return found


def _groups(
    lines: list[str], edits: Sequence[LineEdit]
) -> list[tuple[int, int, str, list[LineEdit]]]:
    """Groups nearby edits into hunks: (first line, end line, heading, edits) in the new text."""
    groups: list[tuple[int, int, str, list[LineEdit]]] = []
    for edit in edits:
        start = max(0, edit.new.start - _CONTEXT_LINES)
        stop = min(len(lines), edit.new.stop + _CONTEXT_LINES)
        if groups and start <= groups[-1][1]:
            earlier_start, _, heading, earlier = groups[-1]
            earlier.append(edit)
            groups[-1] = (earlier_start, stop, heading, earlier)
        else:
            opening = _enclosing_definition(lines, edit.new)
            heading = "" if opening is None else lines[opening].strip()[:_HEADING_CHARS]
            groups.append((start, stop, heading, [edit]))
    return groups


def _enclosing_definition(lines: list[str], changed: range) -> int | None:
    """Finds the line that opens the enclosing function or class, going by indentation."""
    first = next((n for n in changed if lines[n].strip()), changed.start - 1)
    depth = None
    for n in range(first, max(-1, first - _HEADING_SEARCH_LINES), -1):
        line = lines[n][:300]
        if not line.strip() or _CONTINUES_SIGNATURE.match(line):
            continue
        if depth is None or _indent(line) < depth:
            depth = _indent(line)
            is_call = line.endswith(")") and "".join(lines[n + 1 : n + 2]).strip() != "{"
            if _DEFINITION.match(line) and not (is_call and "def " not in line):
                return n
            if depth == 0:
                break
    return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
