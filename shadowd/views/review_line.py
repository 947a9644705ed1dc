"""The text of the status line. What matters most comes first, since a host may cut it short."""

from collections.abc import Iterator, Mapping, Sequence

from shadowd.domain.codes import Decision, Outcome, ReviewState
from shadowd.domain.notices import RunEnded
from shadowd.domain.shadow import FILES, Shadow
from shadowd.domain.text import one_line
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.masking.text import mask
from shadowd.views import words

_NAME_CHARS = 32
_NAMED = 2


@frozen
class ReviewLine:
    state: ReviewState
    text: str


@frozen(kw_only=True)
class ReviewSummary:
    """What was and was not reviewed since the person's last prompt."""

    by_model: bool
    files: Sequence[str]
    commands: Sequence[tuple[str, bool]]
    """Each command that ran, and whether it passed."""
    checks: int
    reports: Mapping[str, bool]
    """Maps the short id of each report to whether it was sent to the agent."""
    has_found: bool
    gaps: Sequence[str]
    idle_cause: str | None
    """The reason to show if nothing ran. It is None while the agent is still working."""
    usage: Usage


WATCHING = ReviewLine(ReviewState.WATCHING, "watching")


def reviewing(shadows: Sequence[Shadow]) -> ReviewLine:
    names = [_command(s.command) if s.command else _name(s.name) for s in shadows]
    return ReviewLine(ReviewState.REVIEWING, f"reviewing: {_some(names)}")


def not_due(cause: str) -> ReviewLine:
    return ReviewLine(ReviewState.NOT_DUE, f"not reviewed: {cause}")


def verdict(summary: ReviewSummary) -> ReviewLine:
    gaps = _some(list(dict.fromkeys(summary.gaps)))
    ran = summary.by_model or bool(summary.commands)
    if ran and gaps:
        state, head = ReviewState.PARTLY_REVIEWED, f"partly reviewed: {gaps}"
    elif ran:
        state, head = ReviewState.REVIEWED, f"reviewed {_files(summary.files)}".rstrip()
    elif gaps:
        state, head = ReviewState.NOT_REVIEWED, f"not reviewed: {gaps}"
    elif summary.reports:
        state, head = ReviewState.CHECKED, "checked"
    elif summary.idle_cause:
        state, head = ReviewState.NOT_DUE, not_due(summary.idle_cause).text
    else:
        return WATCHING
    return ReviewLine(state, " · ".join(filter(None, (head, *_details(summary, state)))))


def why_unfinished(ended: RunEnded) -> str:
    text = words.SHORT_REASONS.get(ended.reason) if ended.reason else None
    if text is None and ended.outcome is Outcome.FAILED:
        text = f"{{}} failed ({(ended.reason or 'error').replace('_', ' ').lower()})"
    return (text or "{} was cancelled").format(_name(ended.run.name))


def not_read(files: Sequence[str]) -> str:
    return f"{_some([_files([path]) for path in files])} not read"


def why_not_started(decision: Decision | None) -> str:
    return (decision and words.SHORT_DECISIONS.get(decision)) or "no Shadow was due"


def _details(summary: ReviewSummary, state: ReviewState) -> Iterator[str]:
    if state is ReviewState.PARTLY_REVIEWED:
        yield _files(summary.files)
    for was_sent, where in ((True, "sent"), (False, "in the inbox")):
        if ids := [key for key, sent in summary.reports.items() if sent == was_sent]:
            yield f"{_some(ids[::-1])} {where}"
    if not summary.reports and summary.by_model:
        yield "nothing new" if summary.has_found else "no findings"
    elif not (summary.reports or summary.has_found or summary.commands) and summary.checks:
        yield "checks found nothing"
    for passed, word in ((False, "failed"), (True, "passed")):
        if commands := [_command(line) for line, did in summary.commands if did == passed]:
            yield f"{_some(commands)} {word}"
    yield words.price(summary.usage)


def _files(files: Sequence[str]) -> str:
    if len(files) > _NAMED:
        return f"{len(files):,} files"
    return ", ".join(_name(path.rpartition("/")[2]) for path in files)


def _command(command: str) -> str:
    return f"`{_name(command.replace(FILES, ''))}`"


def _name(text: str) -> str:
    return one_line(mask(text), _NAME_CHARS)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
