"""Two texts and the edits between them, as masked hunks with the enclosing code."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from shadowd.domain.changes import Hunk, Line, Sign, checksum_of
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.long_text import masked
from shadowd.project.line_edits import Edit

_CONTEXT_LINES = 5
_MODEST_FUNCTION_LINES = 60
_HEADING_REACH = 400
_HEADING_CHARS = 120
_NEARBY_LINES = 3
_MOST_CREDENTIALS = 50
_MOST_LINES_JUDGED = 1000
_KEY_CHARS = 16_000
_DEFINITION = re.compile(
    r"\s*+(?!(?:if|else|elif|for|foreach|while|do|switch|case|match|try|catch|except|finally|with"
    r"|return|await|when|unless|using|lock)\b)"
    r"(?:(?:[\w()]+ ){0,4}(?:def|fn|func|fun|function|sub|class|impl|module|struct|interface)\b"
    r"|[\w<\[~].*\(.*\{\s*$|\w.*\)$(?<!;))"
)
_ONLY_CLOSES = re.compile(r"\s*(?:[)\]}]|end\b)")
_GOES_ON = re.compile(r"\s*(?:\{\s*$|\).*[:{]\s*$)")


def masked_hunks(path: str, old: str, new: str, edits: Sequence[Edit]) -> tuple[Hunk, ...]:
    """Each text is masked whole, since one line of a private key does not show what it is."""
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


def _lines(text: str) -> list[str]:
    """As git counts them: `splitlines` also breaks at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def _new_credentials(
    path: str, old: str, raw: list[str], after: list[str], edits: Sequence[Edit]
) -> dict[int, str]:
    hidden = [n for edit in edits for n in edit.new if raw[n] != after[n]]
    if not hidden:
        return {}
    text, starts = "\n".join(raw), [0, *accumulate(len(line) + 1 for line in raw)]
    found: dict[int, str] = {}
    for n in hidden[:_MOST_LINES_JUDGED]:
        kind = leaked_credential(path, old, raw[n])
        if not kind and n and raw[n - 1] == after[n - 1]:
            # What shows it to be one is above it: the header of a key, or the name of a value.
            above = max(0, n - _NEARBY_LINES)
            lead = text[starts[above] : starts[n]]
            if not leaked_credential(path, old, lead):
                kind = leaked_credential(path, old, (lead + raw[n])[-_KEY_CHARS:])
        if kind:
            found[n] = kind
        if len(found) >= _MOST_CREDENTIALS:
            break
    return found


def _groups(lines: list[str], edits: Sequence[Edit]) -> list[tuple[int, int, str, list[Edit]]]:
    """The stretches of the new text to show, each with its heading and its edits."""
    groups: list[tuple[int, int, str, list[Edit]]] = []
    for edit in edits:
        start = max(0, edit.new.start - _CONTEXT_LINES)
        stop = min(len(lines), edit.new.stop + _CONTEXT_LINES)
        heading = ""
        is_shown = bool(groups) and edit.new.start < groups[-1][1]
        if not is_shown and (opening := _opening(lines, edit.new)) is not None:
            heading = lines[opening].strip()[:_HEADING_CHARS]
            if end := _modest_end(lines, opening):
                start, stop = min(start, opening), max(stop, end)
        its_edits: list[Edit] = []
        while groups and start <= groups[-1][1]:
            earlier_start, earlier_stop, heading, earlier = groups.pop()
            earlier += its_edits
            start, stop, its_edits = min(start, earlier_start), max(stop, earlier_stop), earlier
        its_edits.append(edit)
        groups.append((start, stop, heading, its_edits))
    return groups


def _opening(lines: list[str], changed: range) -> int | None:
    """The nearest definition above that is indented less. This holds for most languages."""
    first = next((n for n in changed if lines[n].strip()), changed.start - 1)
    depth = None
    for n in range(first, max(-1, first - _HEADING_REACH), -1):
        line = lines[n][:300]
        if not line.strip() or _GOES_ON.match(line):
            continue
        if depth is None or _indent(line) < depth:
            depth = _indent(line)
            is_call = line.endswith(")") and "".join(lines[n + 1 : n + 2]).strip() != "{"
            if _DEFINITION.match(line) and not (is_call and "def " not in line):
                return n
            if depth == 0:
                break
    return None


def _modest_end(lines: list[str], opening: int) -> int | None:
    depth, limit = _indent(lines[opening]), opening + _MODEST_FUNCTION_LINES
    for n in range(opening + 1, min(len(lines), limit)):
        line = lines[n][:300]
        if line.strip() and _indent(line) <= depth and not _GOES_ON.match(line):
            return n + 1 if _ONLY_CLOSES.match(line) else n
    return len(lines) if len(lines) <= limit else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
