"""What the agent changed: one type, whether snapshots or its edit calls told of it.

Paths have forward slashes and start at the project's root. All text is masked.
"""

from collections.abc import Iterator
from dataclasses import field
from enum import StrEnum, auto
from zlib import crc32

from shadowd.domain.types import frozen


class Sign(StrEnum):
    KEPT = " "
    ADDED = "+"
    REMOVED = "-"


@frozen
class Line:
    sign: Sign
    text: str
    number: int | None = None
    """In the new file, or in the old one if it was removed. Edit calls do not tell."""
    credential: str = ""
    """For an added line, the kind of real-looking credential that masking hid in it."""
    checksum: str = field(default="", compare=False)
    """With a credential: tells it from another one on a line that reads the same once masked."""


def checksum_of(raw_line: str) -> str:
    """Only 16 bits, since it is stored, and must be too little to find the credential by."""
    return f"{crc32(raw_line.strip().encode(errors='replace')) & 0xFFFF:04x}"


@frozen
class Hunk:
    lines: tuple[Line, ...]
    heading: str = ""
    """The line that opens the enclosing function or section, if that is known."""


class FileStatus(StrEnum):
    ADDED = auto()
    MODIFIED = auto()
    DELETED = auto()
    RENAMED = auto()
    WRITTEN = auto()
    """An edit call gave the whole content, and what it replaced is unknown."""
    RESTORED = auto()
    """A call put back the committed version, which undoes the edits before it."""


class Omission(StrEnum):
    """Why a changed file has no lines, or not all of them."""

    BINARY = auto()
    TOO_LARGE = auto()
    CREDENTIAL_FILE = auto()
    UNKNOWN = auto()


@frozen(kw_only=True)
class FileDiff:
    path: str
    """Empty where an edit call does not name the file."""
    status: FileStatus = FileStatus.MODIFIED
    old_path: str | None = None
    hunks: tuple[Hunk, ...] = ()
    omission: Omission | None = None

    @property
    def added(self) -> list[Line]:
        return self._lines(Sign.ADDED)

    @property
    def removed(self) -> list[Line]:
        return self._lines(Sign.REMOVED)

    def _lines(self, sign: Sign) -> list[Line]:
        return [line for hunk in self.hunks for line in hunk.lines if line.sign is sign]


@frozen
class Changes:
    """A net difference, with one `FileDiff` for each file."""

    files: tuple[FileDiff, ...] = ()
    partial: bool = False
    """Some of it comes from edit calls, so what scripts and sub-agents did may be missing."""

    def __iter__(self) -> Iterator[FileDiff]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
