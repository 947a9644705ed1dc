"""The edits that a tool call asks for, and their conversion to masked diffs of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple, Self

from shadowd.domain import paths
from shadowd.domain.calls import Quality, Trait
from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Omission, Sign, checksum_of
from shadowd.domain.text import compiled
from shadowd.domain.types import frozen
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.text import mask

_LONGEST_PATH = 500


class Passage(NamedTuple):
    """The known part of a file's text, before and after an edit."""

    old: str
    new: str
    heading: str = ""


@frozen
class FileEdit:
    path: str
    status: FileStatus = FileStatus.MODIFIED
    passages: tuple[Passage, ...] = ()
    old_path: str | None = None
    is_complete: bool = True
    """False if the edit also removes text that the call does not show."""
    is_cosmetic: bool = False
    """The edit changes only layout or timestamps, as a formatter does."""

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
    """Returns the path as it is stored: normalised and masked, or empty if it is too long."""
    if len(path) > _LONGEST_PATH:
        return ""
    return paths.normal(mask(path) if has_secret else path)


_HEADER = (
    r"\n(?:\*\*\* (?P<verb>Add|Update|Delete) File: (?P<path>[^\r\n]++)"
    r"(?:\r?\n\*\*\* Move to: (?P<target>[^\r\n]++))?"
    r"|--- (?:a/)?(?P<before>[^\t\r\n]++)[^\n]*+\n\+\+\+ (?:b/)?(?P<after>[^\t\r\n]++)"
    # A hunk must follow, or these lines could be a removed `-- comment` and an added `++ line`.
    r"(?=[^\n]*+\n@@))"
)
_STATUSES = {"Add": FileStatus.WRITTEN, "Update": FileStatus.MODIFIED, "Delete": FileStatus.DELETED}
_LONGEST_PATCH = 1 << 21
_MOST_FILES = _MOST_HUNKS = 200


def patch_edits(patch: str) -> Iterator[FileEdit]:
    patch = f"\n{patch[:_LONGEST_PATCH]}"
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
            yield from FileEdit.of_move(path, header["target"], passages)
        else:
            yield FileEdit(path, status, passages)


def _passage(hunk: str) -> Passage:
    heading, *lines = hunk.split("\n")
    old, new = (
        "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", sign))) for sign in "-+"
    )
    return Passage(old, new, heading.rpartition("@@")[2].strip())


@dataclass(slots=True, kw_only=True)
class CallEffects:
    """What a call's arguments say that it does. Nothing here is masked yet."""

    subject: str = ""
    command: str = ""
    job: str = ""
    quality: list[Quality] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    edits: list[FileEdit] = field(default_factory=list)
    traits: set[Trait] = field(default_factory=set)


_LONGEST_PASSAGE = 1 << 18
_LONGEST_LINE = 1000
_MOST_LINES, _MOST_CHARS = 2000, 64_000
_MOST_COMPARED = 200
"""A longer passage counts as wholly replaced, because matching lines takes quadratic time."""
_MOST_LEAK_SEARCHES = 50


def diffs_of(edits: Sequence[FileEdit], has_secret: bool) -> tuple[FileDiff, ...]:
    """Returns the edits as diffs. They are masked only if `has_secret` is true."""
    maker = _DiffBuilder(has_secret)
    return tuple(maker.diff(edit) for edit in edits if not edit.is_cosmetic)


class _DiffBuilder:
    """Makes the diffs of one call, which share one allowance of lines and characters."""

    def __init__(self, has_secret: bool) -> None:
        self._has_secret = has_secret
        self._lines, self._chars, self._leak_searches = (
            _MOST_LINES,
            _MOST_CHARS,
            _MOST_LEAK_SEARCHES,
        )
        self._is_cut = False

    def diff(self, edit: FileEdit) -> FileDiff:
        path, self._is_cut = kept_path(edit.path, self._has_secret), False
        hunks = [self._hunk(path, passage, edit.status) for passage in edit.passages]
        has_no_text = not hunks and edit.status in (FileStatus.MODIFIED, FileStatus.WRITTEN)
        unknown = Omission.UNKNOWN if has_no_text or not edit.is_complete else None
        return FileDiff(
            path=path,
            status=edit.status,
            old_path=edit.old_path and kept_path(edit.old_path, self._has_secret),
            hunks=tuple(h for h in hunks if any(line.sign is not Sign.KEPT for line in h.lines)),
            omission=Omission.TOO_LARGE if self._is_cut else unknown,
        )

    def _hunk(self, path: str, passage: Passage, status: FileStatus) -> Hunk:
        raw_old, raw_new = _split(passage.old), _split(passage.new)
        old, new = self._masked(raw_old), self._masked(raw_new)
        self._is_cut |= max(len(passage.old), len(passage.new)) > _LONGEST_PASSAGE
        is_whole = status in (FileStatus.ADDED, FileStatus.WRITTEN)
        lines = []
        for sign, at in _compare(raw_old, raw_new):
            text = (old if sign is Sign.REMOVED else new)[at][:_LONGEST_LINE]
            credential = ""
            if sign is Sign.ADDED and new[at] != raw_new[at] and self._leak_searches > 0:
                self._leak_searches -= 1
                credential = leaked_credential(path, passage.old, _with_context(at, raw_new, new))
            if credential or (self._lines > 0 and self._chars > 0):
                self._lines, self._chars = self._lines - 1, self._chars - len(text)
                checksum = credential and checksum_of(raw_new[at])
                lines.append(Line(sign, text, at + 1 if is_whole else None, credential, checksum))
            else:
                self._is_cut = True
        return Hunk(tuple(lines), mask(passage.heading[:_LONGEST_PASSAGE])[:_LONGEST_LINE])

    def _masked(self, lines: list[str]) -> list[str]:
        return mask("\n".join(lines)).split("\n") if self._has_secret and lines else lines


def _split(text: str) -> list[str]:
    if len(text) > _LONGEST_PASSAGE:
        # The text is cut at white space, because masking would miss half of a credential.
        text = text[: max(0, *(text.rfind(gap, 0, _LONGEST_PASSAGE) for gap in " \n"))]
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _with_context(at: int, raw: list[str], masked: list[str]) -> str:
    """Returns a line with the context needed to recognise a credential in it. That is the line
    above, which may hold its name, and the remaining lines of a private key."""
    start = at - 1 if at and raw[at - 1] == masked[at - 1] else at
    opens_key = "-----BEGIN" in raw[start] or "-----BEGIN" in raw[at]
    return "\n".join(raw[start : at + (_MOST_COMPARED if opens_key else 1)])


def _compare(old: list[str], new: list[str]) -> Iterator[tuple[Sign, int]]:
    """Yields each line's sign and its index, in `old` if it was removed and otherwise in `new`."""
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and old[start] == new[start]:
        start += 1
    while start < min(old_end, new_end) and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    before, after = old[start:old_end], new[start:new_end]
    alike = []
    if max(len(before), len(after)) <= _MOST_COMPARED and not set(before).isdisjoint(after):
        matcher = SequenceMatcher(lambda line: len(line.strip()) < 2, before, after)
        alike = [(start + a, start + b, size) for a, b, size in matcher.get_matching_blocks()]
    old_at = new_at = 0
    for old_next, new_next, size in ((0, 0, start), *alike, (old_end, new_end, len(new) - new_end)):
        yield from ((Sign.REMOVED, at) for at in range(old_at, old_next))
        yield from ((Sign.ADDED, at) for at in range(new_at, new_next))
        yield from ((Sign.KEPT, at) for at in range(new_next, new_next + size))
        old_at, new_at = old_next + size, new_next + size
