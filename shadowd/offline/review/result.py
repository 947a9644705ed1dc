"""The result of a review. Its paths are relative to the top of the work tree."""

from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.changes import Line
from shadowd.domain.codes import Verdict
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage


class Status(StrEnum):
    CLEAN = auto()
    FINDINGS = auto()
    INCOMPLETE = auto()


@frozen
class Place:
    path: str
    start: int | None = None
    """The number of the first line in the current file.

    For removed lines, that of the next line.
    """
    end: int | None = None
    quoted: tuple[Line, ...] = ()
    excerpt: tuple[Line, ...] = ()
    """The quoted lines together with the lines around them."""

    def __str__(self) -> str:
        if self.start is None:
            return self.path
        lines = self.start if self.end == self.start else f"{self.start}-{self.end}"
        return f"{self.path}:{lines}"


@frozen(kw_only=True)
class Remark:
    """A finding or a hint, with the places in the code that it is about."""

    shadow: Shadow
    text: str
    output: str = ""
    """The key lines of a failed command's output."""
    places: tuple[Place, ...] = ()
    quotes: tuple[str, ...] = ()
    """The evidence that is not code, such as a rule or a commit message."""
    verdict: Verdict | None = None
    severity: float | None = None
    data: object = None
    report_id: str | None = None
    """The report's short id, which `shadowd feedback` takes."""
    fingerprint: str = ""


@frozen
class Gap:
    """Something that should have been reviewed and was not."""

    message: str
    shadow_id: str | None = None
    files: tuple[str, ...] = ()


@frozen(kw_only=True)
class Review:
    base: str | None = None
    merge_base: str | None = None
    head: str | None = None
    prefix: str = ""
    """The path from the top of the work tree to the project's root."""
    files: tuple[str, ...] = ()
    parts: int = 0
    ran: tuple[Shadow, ...] = ()
    findings: tuple[Remark, ...] = ()
    hints: tuple[Remark, ...] = ()
    gaps: tuple[Gap, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    """The files that no model is meant to read, each with the reason."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The ids of the Shadows that did not take part, each with the reason."""
    warnings: tuple[str, ...] = ()
    usage: Usage = Usage()

    @property
    def status(self) -> Status:
        if self.gaps:
            return Status.INCOMPLETE
        return Status.FINDINGS if self.findings else Status.CLEAN

    @property
    def exit_code(self) -> int:
        return {Status.CLEAN: 0, Status.FINDINGS: 1, Status.INCOMPLETE: 3}[self.status]
