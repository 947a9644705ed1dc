"""The agent's changes as diffs, whether they come from snapshots or from its edit calls.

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
    """The line's number in the new file, or in the old file if it was removed. It is None for a
    line from an edit call, which gives no numbers."""
    credential: str = ""
    """For an added line, the kind of real-looking credential that masking hid in it."""
    checksum: str = field(default="", compare=False)
    """Set on a line with a credential, to tell apart two lines that look equal once masked."""


def checksum_of(raw_line: str) -> str:
    """A 16-bit checksum. It is stored, so it must be too short to reveal the credential."""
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
    """Why some or all of a changed file's lines are missing from its diff."""

    BINARY = auto()
    TOO_LARGE = auto()
    NO_ROOM = auto()
    """The file would fit by itself, but other files used up the limits."""
    CREDENTIAL_FILE = auto()
    FILTERED = auto()
    """The file has a git filter, such as git-crypt's or that of Git LFS."""
    UNKNOWN = auto()


@frozen(kw_only=True)
class FileDiff:
    path: str
    """The path is empty if the edit call did not name the file."""
    status: FileStatus = FileStatus.MODIFIED
    old_path: str | None = None
    hunks: tuple[Hunk, ...] = ()
    omission: Omission | None = None
    notes: tuple[str, ...] = ()
    """What changed that the lines cannot show, such as the file's mode."""
    leaks: tuple[Line, ...] = ()
    """New credentials on lines that are not in `hunks`. The text of those lines is withheld."""
    was_generated: bool = False
    """Whether the file's old header, or the project's git attributes, say that it is generated."""

    @property
    def names(self) -> tuple[str, ...]:
        """The file's path, and also its old path if it was renamed."""
        return (self.path, self.old_path) if self.old_path else (self.path,)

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
    """The combined result of several changes, with one `FileDiff` for each file."""

    files: tuple[FileDiff, ...] = ()
    partial: bool = False
    """True if some diffs come from edit calls, which miss what scripts and sub-agents changed."""

    def __iter__(self) -> Iterator[FileDiff]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
