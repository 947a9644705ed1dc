"""What a tool call's arguments say it does: its edits, patches and commands. Nothing is masked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shadowd.domain import paths
from shadowd.domain.calls import Quality, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.text import compiled
from shadowd.domain.types import frozen
from shadowd.masking.text import mask

_LONGEST_PATH = 500


class Passage(NamedTuple):
    """As much as is known of a stretch of text, before and after."""

    old: str
    new: str
    heading: str = ""


@frozen
class Edit:
    path: str
    status: FileStatus = FileStatus.MODIFIED
    passages: tuple[Passage, ...] = ()
    old_path: str | None = None
    is_complete: bool = True
    """False if it also takes out text that the call does not show."""
    is_cosmetic: bool = False
    """It changes only layout or timestamps, as a formatter does."""

    @classmethod
    def of_whole(cls, path: str, text: str) -> Self:
        return cls(path, FileStatus.WRITTEN, (Passage("", text),))

    @classmethod
    def of_part(cls, path: str, old: str, new: str, *, is_complete: bool = True) -> Self:
        passages = (Passage(old, new),) if old or new else ()
        return cls(path, passages=passages, is_complete=is_complete)

    @classmethod
    def of_move(cls, source: str, target: str, passages: tuple[Passage, ...] = ()) -> list[Self]:
        return [cls(source, FileStatus.DELETED), cls(target, FileStatus.RENAMED, passages, source)]


def kept_path(path: str, has_secret: bool) -> str:
    if len(path) > _LONGEST_PATH:
        return ""
    return paths.normal(mask(path) if has_secret else path)


_HEADER = (
    r"\n(?:\*\*\* (?P<verb>Add|Update|Delete) File: (?P<path>[^\r\n]++)"
    r"(?:\r?\n\*\*\* Move to: (?P<target>[^\r\n]++))?"
    r"|--- (?:a/)?(?P<before>[^\t\r\n]++)[^\n]*+\n\+\+\+ (?:b/)?(?P<after>[^\t\r\n]++)"
    # Without a hunk after them, they are a removed `-- comment` and an added `++ line`.
    r"(?=[^\n]*+\n@@))"
)
_STATUSES = {"Add": FileStatus.WRITTEN, "Update": FileStatus.MODIFIED, "Delete": FileStatus.DELETED}
_LONGEST = 1 << 21
_MOST_FILES = _MOST_HUNKS = 200


def patch_edits(patch: str) -> Iterator[Edit]:
    patch = f"\n{patch[:_LONGEST]}"
    headers = list(compiled(_HEADER).finditer(patch))[:_MOST_FILES]
    ends = [header.start() for header in headers[1:]] + [len(patch)]
    for header, end in zip(headers, ends, strict=False):
        if header["verb"]:
            path, status = header["path"].strip(), _STATUSES[header["verb"]]
        elif header["after"] == "/dev/null":
            path, status = header["before"], FileStatus.DELETED
        else:
            is_new = header["before"] == "/dev/null"
            path, status = header["after"], FileStatus.ADDED if is_new else FileStatus.MODIFIED
        hunks = map(_passage, patch[header.end() : end].split("\n@@", _MOST_HUNKS))
        passages = tuple(hunk for hunk in hunks if hunk.old or hunk.new)
        if header["target"]:
            yield from Edit.of_move(path, header["target"], passages)
        else:
            yield Edit(path, status, passages)


def _passage(hunk: str) -> Passage:
    heading, *lines = hunk.split("\n")
    old, new = (
        "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", sign))) for sign in "-+"
    )
    return Passage(old, new, heading.rpartition("@@")[2].strip())


@dataclass(slots=True, kw_only=True)
class Activity:
    subject: str = ""
    command: str = ""
    job: str = ""
    quality: list[Quality] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    traits: set[Trait] = field(default_factory=set)
