"""The text of the status line. What matters most comes first, since a host may cut it short."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

from shadowd.domain.codes import Decision, Outcome, ReviewState
from shadowd.domain.notices import RunEnded
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import count, one_line
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.masking.text import mask
from shadowd.views import words

_NAME_CHARS = 32
_NAMED = 2
# At this length, the line fits in 120 columns together with its indicator and a host's margins.
_COLUMNS = 100


class CommandEnding(StrEnum):
    """How a command ended, in the line's words and in the order that it shows them."""

    FAILED = "failed"
    STILL_FAILING = "still failing"
    OLD_FAILURES = "had only old failures"
    PASSED = "passed"


@frozen
class ReviewLine:
    state: ReviewState
    text: str


@frozen(kw_only=True)
class ReviewSummary:
    """What was and was not reviewed since the person's last prompt."""

    by_model: bool
    files: Sequence[str]
    commands: Mapping[str, CommandEnding]
    """How each command that ran has ended, by its Shadow's name."""
    checks: int
    advice: Mapping[str, bool]
    """Maps the short id of each report without findings to whether it was sent to the agent."""
    sent_findings: int
    fixed_findings: int
    open_findings: int
    """The number of open findings in the project, including those from before this prompt."""
    has_reports: bool
    """Whether a run made a report. Findings that the person sent by hand do not count."""
    has_found: bool
    gaps: Sequence[str]
    idle_cause: str | None
    """The reason to show if nothing ran. It is None while the agent is still working."""
    usage: Usage


def watching(open_findings: int = 0) -> ReviewLine:
    return _line(ReviewState.WATCHING, "watching", *_counts(0, 0, open_findings))


def reviewing(shadows: Sequence[Shadow]) -> ReviewLine:
    return _line(ReviewState.REVIEWING, f"reviewing: {_some([_name(s.name) for s in shadows])}")


def not_due(cause: str, open_findings: int) -> ReviewLine:
    return _line(ReviewState.NOT_DUE, f"not reviewed: {cause}", *_counts(0, 0, open_findings))


def verdict(summary: ReviewSummary) -> ReviewLine:
    """Write the line. If it is too long, lists of names are first replaced with counts."""
    for named in (_NAMED, 1, 0):
        state, head = _head(summary, named)
        parts = [head, *filter(None, _details(summary, state, named))]
        if _columns(parts) <= _COLUMNS:
            break
    return (
        watching(summary.open_findings) if state is ReviewState.WATCHING else _line(state, *parts)
    )


def why_unfinished(ended: RunEnded) -> str:
    text = words.SHORT_REASONS.get(ended.reason) if ended.reason else None
    if text is None and ended.outcome is Outcome.FAILED:
        text = f"{{}} failed ({(ended.reason or 'error').replace('_', ' ').lower()})"
    return (text or "{} was cancelled").format(_name(ended.run.name))


def not_read(files: Sequence[str]) -> str:
    return f"{_some([_files([path]) for path in files])} not read"


def why_not_started(decision: Decision | None) -> str:
    return (decision and words.SHORT_DECISIONS.get(decision)) or "no Shadow was due"


def _head(summary: ReviewSummary, named: int) -> tuple[ReviewState, str]:
    gaps = _some(list(dict.fromkeys(summary.gaps)), named)
    ran = summary.by_model or bool(summary.commands)
    if ran and gaps:
        return ReviewState.PARTLY_REVIEWED, f"partly reviewed: {gaps}"
    if ran:
        return ReviewState.REVIEWED, f"reviewed {_files(summary.files, named)}".rstrip()
    if gaps:
        return ReviewState.NOT_REVIEWED, f"not reviewed: {gaps}"
    if summary.has_reports:
        return ReviewState.CHECKED, "checked"
    if summary.idle_cause:
        return ReviewState.NOT_DUE, f"not reviewed: {summary.idle_cause}"
    return ReviewState.WATCHING, ""


def _details(summary: ReviewSummary, state: ReviewState, named: int) -> Iterator[str]:
    if state is ReviewState.PARTLY_REVIEWED and named:
        yield _files(summary.files, named)
    counts = _counts(summary.sent_findings, summary.fixed_findings, summary.open_findings)
    if not summary.has_reports and summary.by_model and not summary.fixed_findings:
        yield "nothing new" if summary.has_found or counts else "no findings"
    elif not (summary.has_reports or summary.has_found or summary.commands or counts):
        yield "checks found nothing" if summary.checks else ""
    yield from counts
    for was_sent, where in ((True, "sent"), (False, "in the inbox")):
        if ids := [key for key, sent in summary.advice.items() if sent == was_sent]:
            yield f"{_some(ids[::-1], named)} {where}"
    for ending in CommandEnding:
        if names := [_name(name) for name, its in summary.commands.items() if its is ending]:
            yield f"{_some(names, named)} {ending}"
    yield words.price(summary.usage)


def _counts(sent: int, fixed: int, still_open: int) -> list[str]:
    """Such as "2 findings sent, 1 fixed, 1 open". It is empty if all are zero."""
    counts = [
        (n, word) for n, word in ((sent, "sent"), (fixed, "fixed"), (still_open, "open")) if n
    ]
    first = [f"{count(n, 'finding')} {word}" for n, word in counts[:1]]
    return [", ".join([*first, *(f"{n:,} {word}" for n, word in counts[1:])])] if first else []


def _line(state: ReviewState, head: str, *details: str) -> ReviewLine:
    """Join the parts, dropping the last ones that do not fit. A head that is too long is cut."""
    parts = [head, *details]
    while len(parts) > 2 and _columns(parts) > _COLUMNS:
        parts.pop()
    while len(parts[0]) > 2 and _columns(parts) > _COLUMNS:
        parts[0] = f"{parts[0][:-2]}…"
    return ReviewLine(state, " · ".join(parts))


def _columns(parts: Sequence[str]) -> int:
    return sum(2 if unicodedata.east_asian_width(it) in "WF" else 1 for it in " · ".join(parts))


def _files(files: Sequence[str], named: int = _NAMED) -> str:
    if len(files) > named:
        return count(len(files), "file")
    return ", ".join(_name(path.rpartition("/")[2]) for path in files)


def _name(text: str) -> str:
    return one_line(mask(text), _NAME_CHARS)


def _some(names: Sequence[str], named: int = _NAMED) -> str:
    shown = names[: max(named, 1)]
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
