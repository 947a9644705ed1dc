"""Text on its way to a model: masked first, so that no cut leaves half a credential showing."""

from shadowd.masking.long_text import masked, piece_end

MAX_OUTPUT_CHARS = 30_000
"""For any tool. Those that can say how to go on stop a little sooner, at `PAGE_CHARS`."""
PAGE_CHARS = 28_000


def bounded(text: str) -> str:
    """Masked, encodable, and visibly cut if it is too long."""
    shown = masked(text[: piece_end(text, MAX_OUTPUT_CHARS)]).encode(errors="replace").decode()
    if len(text) <= MAX_OUTPUT_CHARS:
        return shown
    return f"{shown[:MAX_OUTPUT_CHARS]} [cut: {len(text):,} characters in all]"


def clipped(masked_text: str, limit: int) -> str:
    if len(masked_text) <= limit:
        return masked_text
    return f"{masked_text[:limit]} [cut: {len(masked_text):,} characters in all]"
