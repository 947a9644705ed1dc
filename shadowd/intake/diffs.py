"""The masked, bounded diffs that a call's edits come to."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Omission, Sign, checksum_of
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.text import mask
from shadowd.shell.edits import Edit, Passage, kept_path

_LONGEST_PASSAGE = 1 << 18
_LONGEST_LINE = 1000
_MOST_LINES, _MOST_CHARS = 2000, 64_000
_MOST_COMPARED = 200
"""Past this many lines, a passage counts as replaced whole: matching lines is quadratic."""
_MOST_SUSPECTS = 50


def diffs_of(edits: Sequence[Edit], has_secret: bool) -> tuple[FileDiff, ...]:
    """`has_secret` is false if the call is known to hold no credential, which saves the search."""
    maker = _Maker(has_secret)
    return tuple(maker.diff(edit) for edit in edits if not edit.is_cosmetic)


class _Maker:
    """Makes the diffs of one call, which share one allowance of lines and characters."""

    def __init__(self, has_secret: bool) -> None:
        self._has_secret = has_secret
        self._lines, self._chars, self._suspects = _MOST_LINES, _MOST_CHARS, _MOST_SUSPECTS
        self._is_cut = False

    def diff(self, edit: Edit) -> FileDiff:
        path, self._is_cut = kept_path(edit.path, self._has_secret), False
        hunks = [self._hunk(path, passage, edit.status) for passage in edit.passages]
        is_untold = not hunks and edit.status in (FileStatus.MODIFIED, FileStatus.WRITTEN)
        untold = Omission.UNKNOWN if is_untold or not edit.is_complete else None
        return FileDiff(
            path=path,
            status=edit.status,
            old_path=edit.old_path and kept_path(edit.old_path, self._has_secret),
            hunks=tuple(h for h in hunks if any(line.sign is not Sign.KEPT for line in h.lines)),
            omission=Omission.TOO_LARGE if self._is_cut else untold,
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
            if sign is Sign.ADDED and new[at] != raw_new[at] and self._suspects > 0:
                self._suspects -= 1
                credential = leaked_credential(path, passage.old, _around(at, raw_new, new))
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
        # Cut at a space, which no credential has in its middle.
        text = text[: max(0, *(text.rfind(gap, 0, _LONGEST_PASSAGE) for gap in " \n"))]
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _around(at: int, raw: list[str], masked: list[str]) -> str:
    """The line, with the rest of a private key that starts there, or a name just above it."""
    start = at - 1 if at and raw[at - 1] == masked[at - 1] else at
    opens_key = "-----BEGIN" in raw[start] or "-----BEGIN" in raw[at]
    return "\n".join(raw[start : at + (_MOST_COMPARED if opens_key else 1)])


def _compare(old: list[str], new: list[str]) -> Iterator[tuple[Sign, int]]:
    """Each line's sign, and its index: in `old` if it is removed, else in `new`."""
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
