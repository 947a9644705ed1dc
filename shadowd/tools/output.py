"""Text on its way to a model: masked first, so that no cut leaves half a credential showing."""

import re
import time

from shadowd.masking.text import mask

MAX_OUTPUT_CHARS = 30_000
"""For any tool. Those that can say how to go on stop a little sooner, at `PAGE_CHARS`."""
PAGE_CHARS = 28_000

_PIECE_CHARS = 16_000
_LONGEST_CREDENTIAL = 16_000
_TO_NEXT_BREAK = re.compile(r"[^\n]{0,8000}\S{0,8000}\n?")


def masked(text: str) -> str:
    """Works in pieces, since a regular expression holds the GIL for as long as it runs."""
    pieces, start = [], 0
    while start < len(text):
        if start:
            time.sleep(0)
        end = _piece_end(text, start)
        pieces.append(mask(text[start:end]))
        start = end
    return "".join(pieces)


def bounded(text: str) -> str:
    """Masked, encodable, and visibly cut if it is too long."""
    shown = masked(text[: _piece_end(text, MAX_OUTPUT_CHARS)]).encode(errors="replace").decode()
    if len(text) <= MAX_OUTPUT_CHARS:
        return shown
    return f"{shown[:MAX_OUTPUT_CHARS]} [cut: {len(text):,} characters in all]"


def clipped(masked_text: str, limit: int) -> str:
    if len(masked_text) <= limit:
        return masked_text
    return f"{masked_text[:limit]} [cut: {len(masked_text):,} characters in all]"


def _piece_end(text: str, start: int) -> int:
    """At the end of a line if one is near, and never inside a private key."""
    end = start + _PIECE_CHARS
    while True:
        rest = _TO_NEXT_BREAK.match(text, end)
        end = rest.end() if rest else end
        opened = text.rfind("-----BEGIN", max(start, end - _LONGEST_CREDENTIAL), end)
        if opened < 0 or end >= len(text) or text.find("-----END", opened, end) >= 0:
            return end
        if opened - start >= _PIECE_CHARS // 2:
            return opened
        end = opened + _LONGEST_CREDENTIAL + 1
