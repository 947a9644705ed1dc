"""What a person said of a report."""

from enum import StrEnum, auto

from shadowd.domain.frozen import frozen
from shadowd.domain.reports import Report


class Mark(StrEnum):
    USEFUL = auto()
    WRONG = auto()


@frozen(kw_only=True)
class Feedback:
    report: Report
    project: str
    mark: Mark
    why: str | None
    """Masked."""
    at: float
