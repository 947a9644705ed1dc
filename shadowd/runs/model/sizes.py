"""Measuring text in tokens, and sharing out room for it."""

from collections.abc import Sequence

from shadowd.runs.model.wording import say

BYTES_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    """A third of the UTF-8 bytes: a token for a CJK character, and on the safe side for code."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // BYTES_PER_TOKEN)


def shorten(text: str, tokens: int) -> str:
    """The two ends of a text that is longer than `tokens`."""
    size = estimate_tokens(text)
    if size <= tokens:
        return text
    kept = max(1, len(text) * tokens // size // 2)
    return text[:kept] + say("shortened", count=len(text) - 2 * kept) + text[-kept:]


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The most that any one may take, so that the small stay whole and the large share alike."""
    left = room
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return share
        left -= size
    return room


def steady(tokens: int) -> int:
    """Rounded down to a power of two, so that runs with a little more or less room cut alike."""
    return 1 << max(0, max(tokens, 1).bit_length() - 1)
