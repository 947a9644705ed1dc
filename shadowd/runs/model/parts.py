"""Cuts a large diff into parts, each of which fits whole in one request to a model."""

import hashlib
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Sign
from shadowd.domain.types import frozen
from shadowd.runs.model.briefing import CHANGES_TOKENS
from shadowd.runs.model.diff import LINE_TOKENS, hunk_lines, shown_path
from shadowd.runs.model.prompt_text import BYTES_PER_TOKEN, estimate_tokens, say, shorten

# These two limits keep a part within the room that a briefing has for the diff.
_MOST_TOKENS = CHANGES_TOKENS * 9 // 10
_SHARE_OF_WINDOW = 0.2
_INSTRUCTION_TOKENS = 4000
_LEAST_TOKENS = 500
_FILE_TOKENS = 80
_DELETED_FILE_TOKENS = 400
# A briefing would leave out the middle of any line that is longer than this.
_LINE_BYTES = LINE_TOKENS * BYTES_PER_TOKEN - 20


@frozen
class DiffPart:
    files: tuple[FileDiff, ...]
    tokens: int
    cut: tuple[str, ...] = ()
    """The paths of the files whose diff continues in another part."""

    def note(self, number: int, count: int, changed: Iterable[str]) -> str:
        """Tell the model what else the change holds. Parts are counted from 1."""
        lines = [say("part", number=number, count=count)] if count > 1 else []
        if self.cut:
            lines.append(say("part_cut", files=", ".join(map(shown_path, self.cut))))
        here = {file.path for file in self.files}
        if others := ", ".join(shown_path(path) for path in changed if path not in here):
            lines.append(say("part_others", files=shorten(others, max(50, self.tokens // 16))))
        return "\n".join(lines)


def room_for(context_window: int) -> int:
    share = int((context_window - _INSTRUCTION_TOKENS) * _SHARE_OF_WINDOW)
    return max(_LEAST_TOKENS, min(_MOST_TOKENS, share))


def in_parts(files: Sequence[FileDiff], room: int, read: Container[str] = ()) -> list[DiffPart]:
    """Fill parts of `room` tokens in the order given. Only a file too large for one part is cut.

    `read` holds the digests of the pieces that an earlier review has read, and those are left out.
    """
    parts: list[DiffPart] = []
    for file in files:
        pieces = list(_pieces(file, room - _FILE_TOKENS))
        cut = (file.path,) if len(pieces) > 1 else ()
        for piece, tokens in pieces:
            if cut and digest_of(piece) in read:
                continue
            tokens += _FILE_TOKENS
            has_room = parts and parts[-1].tokens + tokens <= room
            is_new = has_room and parts[-1].files[-1].path != file.path
            last = parts.pop() if is_new else DiffPart((), 0)
            parts.append(DiffPart((*last.files, piece), last.tokens + tokens, last.cut + cut))
    return parts


def digest_of(piece: FileDiff) -> str:
    text = "\n".join([piece.path, *hunk_lines(piece.hunks)])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _pieces(file: FileDiff, room: int) -> Iterator[tuple[FileDiff, int]]:
    if file.status is FileStatus.DELETED:
        yield file, min(sum(map(_tokens, file.hunks)), _DELETED_FILE_TOKENS)
        return
    hunks: list[Hunk] = []
    size = 0
    for hunk in (piece for whole in file.hunks for piece in _within(whole, room)):
        tokens = _tokens(hunk)
        if hunks and size + tokens > room:
            yield replace(file, hunks=tuple(hunks)), size
            hunks, size = [], 0
        hunks.append(hunk)
        size += tokens
    yield replace(file, hunks=tuple(hunks)), size


def _within(hunk: Hunk, room: int) -> Iterator[Hunk]:
    lines: list[Line] = []
    size = empty = _tokens(Hunk((), hunk.heading))
    for line in (piece for whole in hunk.lines for piece in _folded(whole)):
        tokens = _tokens(Hunk((line,))) - 1
        if lines and size + tokens > room:
            yield Hunk(tuple(lines), hunk.heading)
            lines, size = [], empty
        lines.append(line)
        size += tokens
    yield Hunk(tuple(lines), hunk.heading)


def _folded(line: Line) -> Iterator[Line]:
    """Split a long changed line into several lines that all have its line number."""
    text = line.text
    if line.sign is Sign.KEPT or len(text.encode(errors="replace")) <= _LINE_BYTES:
        yield line
        return
    step = _LINE_BYTES if text.isascii() else _LINE_BYTES // 4
    yield from (replace(line, text=text[at : at + step]) for at in range(0, len(text), step))


def _tokens(hunk: Hunk) -> int:
    return sum(estimate_tokens(f"{line}\n") for line in hunk_lines([hunk]))
