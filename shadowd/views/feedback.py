"""Feedback as text, for the terminal and for `/shadow`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

from shadowd.domain.reports import Feedback, Mark
from shadowd.domain.text import one_line, plain

WITHDRAW = "withdraw"
_REPORT_CHARS = 200


def given_text(feedback: Feedback, program: str) -> str:
    report = feedback.report
    text = f"Marked {report.short_id} from {report.name} as {feedback.mark}."
    if feedback.mark is Mark.WRONG:
        text += f" In {_project(feedback)}, reports like it now go to the inbox."
        if feedback.why and report.finding.key is None:
            text += " The Shadow will be shown your reason."
        text += f" To undo that: {program} feedback {report.short_id} {WITHDRAW}"
    return plain(text)


def withdrawn_text(feedback: Feedback) -> str:
    return plain(f"{feedback.report.short_id} is no longer marked {feedback.mark}.")


def listing_text(items: Sequence[Feedback], most: int | None = None) -> str:
    parts = [_item_text(item) for item in items[:most]]
    if len(items) > len(parts):
        parts.append(f"And {len(items) - len(parts)} older: `shadowd feedback` lists them all.")
    return plain("\n\n".join(parts)) or "No feedback has been given."


def _item_text(feedback: Feedback) -> str:
    report, day = feedback.report, f"{datetime.fromtimestamp(feedback.at):%b %d}"
    lines = [
        " · ".join((report.short_id, feedback.mark, report.name, _project(feedback), day)),
        one_line(report.finding.content, _REPORT_CHARS),
    ]
    if feedback.why:
        lines.append(f"Why: {' '.join(feedback.why.split())}")
    return "\n    ".join(lines)


def _project(feedback: Feedback) -> str:
    return PurePath(feedback.project).name or feedback.project
