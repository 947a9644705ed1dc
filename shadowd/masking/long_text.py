"""Masking a long text in a thread, without holding up the event loop."""

import re
import time

from shadowd.masking.text import mask

_PIECE_CHARS = 16_000
LONGEST_CREDENTIAL = 16_000
_NAME_REACH, _MOST_LINES = 200, 20
_TO_NEXT_BREAK = re.compile(r"[^\n]{0,8000}\S{0,8000}\n?")


def masked(text: str) -> str:
    """Works in pieces, since a regular expression holds the GIL for as long as it runs."""
    pieces, start = [], 0
    while start < len(text):
        if start:
            time.sleep(0)
        end = piece_end(text, start)
        pieces.append(mask(text[start:end]))
        start = end
    return "".join(pieces)


def piece_end(text: str, start: int) -> int:
    """At the end of a line if one is near, and never inside a private key."""
    end = start + _PIECE_CHARS
    while True:
        end = _safe_break(text, end)
        opened = text.rfind("-----BEGIN", max(start, end - LONGEST_CREDENTIAL), end)
        if opened < 0 or end >= len(text) or text.find("-----END", opened, end) >= 0:
            return end
        if opened - start >= _PIECE_CHARS // 2:
            return opened
        end = opened + LONGEST_CREDENTIAL + 1


def _safe_break(text: str, position: int) -> int:
    """The next line's end, or a later one if that would part a value from its name."""
    first = position - _NAME_REACH
    for _ in range(_MOST_LINES):
        rest = _TO_NEXT_BREAK.match(text, position)
        position = rest.end() if rest else position
        before, after = text[first:position], text[position : position + _NAME_REACH]
        if not after or mask(before + after).endswith(mask(after)):
            break
    return position
