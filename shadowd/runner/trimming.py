"""Fits a trajectory into a model's context window."""

from collections.abc import Callable, Sequence

from shadowd.domain.entries import Block, Entry, EntryKind
from shadowd.runner.wording import say
from shadowd.trajectory.render import make_block

_BYTES_PER_TOKEN = 3
_SMALLEST_STEP = 256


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
    split = [_pieces(block, step // 2, hide) for block in blocks]
    pieces = [piece for block in split for piece in block]
    excess = sum(estimate_tokens(piece.text) for piece in pieces) - room
    to_drop = -(-excess // step) * step
    dropped: list[Entry] = []
    for piece in pieces[:-1]:
        if to_drop <= 0:
            break
        if not _has_prompt(piece):
            dropped += piece.entries
            to_drop -= estimate_tokens(piece.text)
    if not dropped:
        return tuple(map(_join, split))
    cut = dropped[-1].seq
    prompts = [piece for piece in pieces if _has_prompt(piece) and piece.entries[0].seq < cut]
    notice = say("left_out", count=len(dropped), first=dropped[0].seq, last=cut)
    newest = ([piece for piece in block if piece.entries[0].seq > cut] for block in split)
    return (_join(prompts, notice), *(_join(block) for block in newest if block))


def _pieces(block: Block, longest: int, hide: Callable[[str], str]) -> list[Block]:
    """What is kept or dropped as one: a small block whole, and otherwise each of its entries."""
    if block.entries and estimate_tokens(block.text) <= longest and not _has_prompt(block):
        return [block]
    singles = (make_block([entry]) for entry in block.entries)
    # Holdouts are hidden first, since a cut through one would leave half of it showing.
    return [Block(single.entries, shorten(hide(single.text), longest)) for single in singles]


def _has_prompt(block: Block) -> bool:
    return any(entry.kind is EntryKind.PROMPT for entry in block.entries)


def _join(pieces: Sequence[Block], heading: str = "") -> Block:
    entries = tuple(entry for piece in pieces for entry in piece.entries)
    return Block(entries, heading + "".join(piece.text for piece in pieces))
