"""The result of a review. Its paths are relative to the top of the work tree."""

from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.codes import Verdict
from shadowd.domain.findings import Location, Settlement
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage


class Status(StrEnum):
    CLEAN = auto()
    FINDINGS = auto()
    INCOMPLETE = auto()


@frozen(kw_only=True)
class Remark:
    """A finding or a hint, with the places in the code that it is about."""

    shadow: Shadow
    text: str
    title: str = ""
    output: str = ""
    """The key lines of a failed command's output."""
    places: tuple[Location, ...] = ()
    quotes: tuple[str, ...] = ()
    """The evidence that is not code, such as a rule or a commit message."""
    verdict: Verdict | None = None
    severity: float | None = None
    data: object = None
    id: str | None = None
    """The id of the stored finding. Advice that names no place has none."""
    is_old: bool = False
    """Whether the finding was already open before this review."""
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
    is_staged: bool = False
    merge_base: str | None = None
    head: str | None = None
    prefix: str = ""
    """The path from the top of the work tree to the project's root."""
    files: tuple[str, ...] = ()
    added_lines: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the lines that the change adds to each file."""
    parts: int = 0
    ran: tuple[Shadow, ...] = ()
    findings: tuple[Remark, ...] = ()
    hints: tuple[Remark, ...] = ()
    settled: tuple[Settlement, ...] = ()
    """The verdicts of this review on findings that were open."""
    gaps: tuple[Gap, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    """The files that no model is meant to read, each with the reason."""
    names: dict[str, str] = field(default_factory=dict)
    """The name of each Shadow, by its id."""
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
