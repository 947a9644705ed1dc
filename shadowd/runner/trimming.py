"""Fits a trajectory into a model's context window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shadowd.domain.entries import Block, Entry, EntryKind
from shadowd.runner.wording import say
from shadowd.trajectory.render import make_block

_BYTES_PER_TOKEN = 3
_SMALLEST_STEP = 256


@dataclass(frozen=True, slots=True)
class _Line:
    """One entry's share of a block's text."""

    entry: Entry
    text: str


def estimate_tokens(text: str) -> int:
    """A third of the UTF-8 bytes: a token for a CJK character, and on the safe side for code."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // _BYTES_PER_TOKEN)


def shorten(text: str, tokens: int) -> str:
    """The two ends of a text that is longer than `tokens`."""
    size = estimate_tokens(text)
    if size <= tokens:
        return text
    kept = max(1, len(text) * tokens // size // 2)
    return text[:kept] + say("shortened", count=len(text) - 2 * kept) + text[-kept:]


def trim(blocks: Sequence[Block], room: int, hide: Callable[[str], str]) -> tuple[Block, ...]:
    """Every prompt and the newest entries, in `room` tokens unless the prompts alone take more.

    The amount to drop is rounded up to a large step, which does not depend on small differences in
    `room`. So the cut stays put, and the prefix cached, while the trajectory grows by that much.
    """
    step = max(_SMALLEST_STEP, 1 << max(0, room // 4).bit_length())
    split = [_lines(block, step // 2, hide) for block in blocks]
    lines = [line for block in split for line in block]
    excess = sum(estimate_tokens(line.text) for line in lines) - room
    to_drop = -(-excess // step) * step
    dropped: list[int] = []
    for line in lines[:-1]:
        if to_drop <= 0:
            break
        if line.entry.kind is not EntryKind.PROMPT:
            dropped.append(line.entry.seq)
            to_drop -= estimate_tokens(line.text)
    if not dropped:
        return tuple(map(_join, split))
    cut = dropped[-1]
    prompts = [x for x in lines if x.entry.seq < cut and x.entry.kind is EntryKind.PROMPT]
    notice = say("left_out", count=len(dropped), first=dropped[0], last=cut)
    newest = ([line for line in block if line.entry.seq > cut] for block in split)
    return (_join(prompts, notice), *(_join(block) for block in newest if block))


def _lines(block: Block, longest: int, hide: Callable[[str], str]) -> list[_Line]:
    """Holdouts are hidden first, since a cut through one would leave half of it showing."""
    return [
        _Line(entry, shorten(hide(make_block([entry]).text), longest)) for entry in block.entries
    ]


def _join(lines: Sequence[_Line], heading: str = "") -> Block:
    return Block(tuple(line.entry for line in lines), heading + "".join(x.text for x in lines))
