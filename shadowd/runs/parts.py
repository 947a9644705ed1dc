"""Cuts a large diff into parts, each of which fits whole in one request to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Sign
from shadowd.domain.types import frozen
from shadowd.runs.model.briefing import CHANGES_TOKENS
from shadowd.runs.model.diff import LINE_TOKENS, hunk_lines
from shadowd.runs.model.prompt_text import BYTES_PER_TOKEN, estimate_tokens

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


def room_for(context_window: int) -> int:
    share = int((context_window - _INSTRUCTION_TOKENS) * _SHARE_OF_WINDOW)
    return max(_LEAST_TOKENS, min(_MOST_TOKENS, share))


def in_parts(files: Sequence[FileDiff], room: int) -> list[DiffPart]:
    """Fill parts of `room` tokens in the order given. Only a file too large for one part is cut."""
    parts: list[DiffPart] = []
    for file in files:
        pieces = list(_pieces(file, room - _FILE_TOKENS))
        cut = (file.path,) if len(pieces) > 1 else ()
        for piece, tokens in pieces:
            tokens += _FILE_TOKENS
            has_room = parts and parts[-1].tokens + tokens <= room
            is_new = has_room and parts[-1].files[-1].path != file.path
            last = parts.pop() if is_new else DiffPart((), 0)
            parts.append(DiffPart((*last.files, piece), last.tokens + tokens, last.cut + cut))
    return parts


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
            # The first lines of an added file are searched for a "generated" marker. Later pieces
            # count as modified, so that their first lines are not.
            if file.status is FileStatus.ADDED:
                file = replace(file, status=FileStatus.MODIFIED)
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
    """Split a long added line into several lines that all have its line number."""
    text = line.text
    if line.sign is not Sign.ADDED or len(text.encode(errors="replace")) <= _LINE_BYTES:
        yield line
        return
    step = _LINE_BYTES if text.isascii() else _LINE_BYTES // 4
    yield from (replace(line, text=text[at : at + step]) for at in range(0, len(text), step))


def _tokens(hunk: Hunk) -> int:
    return sum(estimate_tokens(f"{line}\n") for line in hunk_lines([hunk]))
