"""Findings as text. `shadowd review`, `shadowd findings` and `/shadow` all show them this way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shadowd.domain.changes import Sign
from shadowd.domain.findings import Finding, FindingState, Location
from shadowd.domain.text import count, escaped_line, one_line, plain

_LINES_SHOWN = 16
_LINE_CHARS = 200
_BRIEF_CHARS = 300
_SIGNS = {Sign.ADDED: "green", Sign.REMOVED: "red", Sign.KEPT: ""}


class Row(NamedTuple):
    text: str
    style: str = ""
    margin: str = "  "
    is_prose: bool = True
    """Prose may be wrapped, and code may not."""


def rows(finding: Finding, note: str = "") -> Iterator[Row]:
    """Lay out a finding and its code as rows. The note is shown after the title."""
    yield Row(_heading(finding), "bold", "", is_prose=False)
    yield Row(_title(finding, note), "bold")
    yield Row(_content(finding))
    for line in finding.output.splitlines():
        yield Row(line, "dim", "  | ", is_prose=False)
    for at, place in enumerate(finding.locations):
        if place.excerpt:
            yield Row("", margin="", is_prose=False)
        if at:
            yield Row(str(place), "bold", is_prose=False)
        for line, sign, is_quoted in code_lines(place):
            style = f"{_SIGNS[sign]} {'bold' if is_quoted else 'dim'}"
            yield Row(line, style, "  > " if is_quoted else "    ", is_prose=False)
    for evidence in finding.evidence:
        if not (evidence.path or evidence.diff):
            yield Row(evidence.quote, "italic", "  | ")


def code_lines(place: Location) -> Iterator[tuple[str, Sign, bool]]:
    """Yield each line of an excerpt as (numbered text, sign, whether the finding quotes it)."""
    width = max((len(str(line.number)) for line in place.excerpt), default=0)
    for line in place.excerpt[:_LINES_SHOWN]:
        number = "" if line.sign is Sign.REMOVED else str(line.number)
        text = line.text.expandtabs(4)
        if len(text) > _LINE_CHARS:
            text = f"{text[:_LINE_CHARS]}…"
        yield f"{number:>{width}} {line.sign} {text}".rstrip(), line.sign, line in place.quoted


def standing(finding: Finding) -> str:
    """Say whether the agent knows of an open finding, or how a finding was settled."""
    if finding.state is not FindingState.OPEN:
        return str(finding.state)
    if finding.is_sent:
        return "the agent was told"
    return "not sent, minor" if finding.is_minor else "not sent"


def settled_rows(finding: Finding) -> Iterator[Row]:
    """Lay out a settled finding with the reason. Its code is left out, since it may be gone."""
    yield Row(_heading(finding), "dim", "", is_prose=False)
    yield Row(finding.heading, "dim")
    yield Row(f"{finding.state.capitalize()}: {finding.why}".removesuffix(": "), "green")


def tally(findings: Sequence[Finding]) -> str:
    """Count the findings in a sentence, such as "1 open finding, 2 fixed."."""
    states = Counter(finding.state for finding in findings)
    still_open = states.pop(FindingState.OPEN, 0)
    first = count(still_open, "open finding") if still_open else "No open findings"
    return ", ".join([first, *(f"{n:,} {state}" for state, n in sorted(states.items()))]) + "."


def brief_text(findings: Sequence[Finding], most: int, *, has_slash_command: bool) -> str:
    """The list for `/shadow findings`, which has to fit in a host's conversation."""
    parts = []
    for finding in findings[:most]:
        is_open = finding.state is FindingState.OPEN
        detail = one_line(_content(finding) if is_open else finding.why, _BRIEF_CHARS)
        lines = (escaped_line(_heading(finding)), _title(finding, standing(finding)), detail)
        parts.append("\n  ".join(filter(None, lines)))
    closing = tally(findings)
    if len(findings) > most:
        closing += f" The first {most} are shown, and `shadowd findings` lists them all."
    if any(finding.state is FindingState.OPEN for finding in findings):
        fix, dismiss = ("/shadow",) * 2 if has_slash_command else ("shadow", "shadowd findings")
        closing += (
            f"\n`{fix} fix [ID…]` hands findings to the agent. `{dismiss} dismiss ID` closes one."
        )
    return plain("\n\n".join([*parts, closing]))


def handed_text(findings: Sequence[Finding]) -> str:
    sent = [finding.id for finding in findings if finding.is_sent]
    text = f"Handed {count(len(sent), 'finding')} to the agent: {', '.join(sent)}."
    if left := [finding.id for finding in findings if not finding.is_sent]:
        text += f" {len(left):,} more did not fit: /shadow fix {' '.join(left[: len(sent)])}"
    return text


def answered_text(before: Sequence[Finding], after: Sequence[Finding], undo: str = "") -> str:
    """Say what dismissing or reopening did. `undo` is the command that reopens findings."""
    lines, moved = [], []
    for old, new in zip(before, after, strict=True):
        is_moved = new.state is not old.state
        moved += [new.id] if is_moved else []
        lines.append(f"{new.id} is {'now' if is_moved else 'already'} {new.state}: {new.heading}")
    if undo and moved:
        lines.append(f"To undo that: {undo} {' '.join(moved)}")
    return plain("\n".join(lines))


def _heading(finding: Finding) -> str:
    parts = (*map(str, finding.locations[:1]), f"[{finding.name}]", finding.id)
    return "  ".join(filter(None, parts))


def _title(finding: Finding, note: str) -> str:
    return f"{finding.title} ({note})".lstrip() if note else finding.title


def _content(finding: Finding) -> str:
    """The finding's content, without a leading location that would only repeat the heading."""
    return finding.content.removeprefix("".join(f"{it}: " for it in finding.locations[:1]))
