"""A finding: one fault that a Shadow has found. The logic is in the `findings` package."""

from dataclasses import KW_ONLY
from enum import StrEnum, auto
from typing import Any

from shadowd.domain.changes import Line, Sign
from shadowd.domain.codes import Verdict
from shadowd.domain.text import one_line
from shadowd.domain.types import frozen

_TITLE_CHARS = 100


class FindingState(StrEnum):
    """Whether a finding still stands."""

    OPEN = auto()
    FIXED = auto()
    DISMISSED = auto()
    GONE = auto()


@frozen
class QuotedLines:
    """The lines of the agent's diff that a finding quotes, with a few lines of context."""

    path: str
    lines: tuple[Line, ...]
    quoted: tuple[int, ...]
    """The indexes in `lines` of the quoted lines."""


@frozen
class Evidence:
    """A verified quote from the file `path`, the entry `seq`, or else the agent's rules."""

    quote: str
    path: str | None = None
    seq: int | None = None
    diff: QuotedLines | None = None
    """The quote in its diff, to show to the person. It is sent to no agent and no model."""


@frozen
class Location:
    """A file, or some of its lines. The path starts at the project's root."""

    path: str
    start: int | None = None
    """The number of the first line. For removed lines, it is that of the line after them."""
    end: int | None = None
    quoted: tuple[Line, ...] = ()
    excerpt: tuple[Line, ...] = ()
    """The quoted lines together with the lines around them."""

    @property
    def quote(self) -> str:
        """The text that the file holds here. It is empty for a whole file or for removed lines."""
        return "\n".join(line.text for line in self.quoted if line.sign is not Sign.REMOVED)

    def __str__(self) -> str:
        if self.start is None:
            return self.path
        lines = self.start if self.end in (self.start, None) else f"{self.start}-{self.end}"
        return f"{self.path}:{lines}"


@frozen
class Finding:
    """One fault that a Shadow has found.

    A finding with a location in the project is stored until it is fixed or dismissed. One without a
    location is called advice: it is sent in a report and then forgotten.
    """

    content: str
    _: KW_ONLY
    title: str = ""
    verdict: Verdict | None = None
    severity: float | None = None
    refs: tuple[int, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    locations: tuple[Location, ...] = ()
    """The first location is the fault itself, and the others support it."""
    output: str = ""
    """What a command printed. The agent and the person get it, and other Shadows do not."""
    data: Any = None
    key: str | None = None
    """Identifies the fault that a check found. Two findings with the same key are duplicates."""
    once: bool = False
    """If true, advice with this `key` is sent once in the session, and never repeated."""
    failing: tuple[str, ...] = ()
    """For a check: the tests and files that the failed runs in its `refs` name."""

    # shadowd fills in the fields below when it stores the finding. Advice leaves them empty.
    id: str = ""
    """An id that is short enough to type, such as `f-3fa9c1`. It is empty for advice."""
    shadow_id: str = ""
    name: str = ""
    """The Shadow's name."""
    state: FindingState = FindingState.OPEN
    why: str = ""
    """The reason that was given when the finding was settled."""
    is_minor: bool = False
    """Whether the finding is below its Shadow's `min_severity`, and so is listed but not sent."""
    is_sent: bool = False
    """Whether an agent has got the finding, or is about to, since the finding was last opened."""
    created_at: float = 0

    @property
    def heading(self) -> str:
        """The title as one safe line, or the start of the content if there is no title."""
        return one_line(self.title or self.content.strip().partition("\n")[0], _TITLE_CHARS)

    def is_below(self, min_severity: float) -> bool:
        return self.is_minor or (self.severity is not None and self.severity < min_severity)

    @property
    def headline(self) -> str:
        """The finding's location and title, leaving out whichever is missing."""
        return ": ".join(filter(None, (*map(str, self.locations[:1]), self.title)))

    @property
    def reference(self) -> str:
        """The finding's location, heading and id, for a notice to the person."""
        return " ".join((*map(str, self.locations[:1]), self.heading.rstrip("."), f"({self.id})"))

    @property
    def text(self) -> str:
        """The content, followed by the output in a code block."""
        return f"{self.content}\n```\n{self.output}\n```" if self.output else self.content


@frozen
class Settlement:
    """A run's verdict on one of its Shadow's open findings: `fixed` or `dismissed`."""

    id: str
    state: FindingState
    why: str = ""


def worst_first(finding: Finding) -> float:
    """A sort key. A finding without a severity goes in the middle."""
    return -(0.5 if finding.severity is None else finding.severity)
