"""Text for prompts: the templates in `prompts.toml`, token estimates, and holdout strings."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files

from shadowd.domain.conversation import ToolSpec
from shadowd.domain.reports import REPORT_TOOL_NAME

_TEXTS = tomllib.loads((files("shadowd.runs.model") / "prompts.toml").read_text(encoding="utf-8"))

REPORT_TOOL = ToolSpec(REPORT_TOOL_NAME, **_TEXTS["report_tool"])


def say(key: str, /, **values: object) -> str:
    """Fill in the template that has this key in `prompts.toml`."""
    text: str = _TEXTS[key]
    return text.format(**values)


BYTES_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    """Assume three UTF-8 bytes a token, which is right for CJK text and cautious for code."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // BYTES_PER_TOKEN)


def shorten(text: str, tokens: int) -> str:
    """Cut out the middle of a text that is longer than `tokens`."""
    size = estimate_tokens(text)
    if size <= tokens:
        return text
    kept = max(1, len(text) * tokens // size // 2)
    return text[:kept] + say("shortened", count=len(text) - 2 * kept) + text[-kept:]


def fair_share(sizes: Sequence[int], room: int) -> int:
    """Find the cap per item at which all items fit in `room`. Smaller items stay whole."""
    left = room
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return share
        left -= size
    return room


def round_down(tokens: int) -> int:
    """Round down to a power of two, so that similar runs cut text alike and share a cache."""
    return 1 << max(0, max(tokens, 1).bit_length() - 1)


HELD_OUT = "[held out]"


class Holdout:
    """Hides holdouts, which are strings that a Shadow must neither see nor repeat."""

    def __init__(self, strings: Iterable[str]) -> None:
        spellings = {
            spelling
            for string in strings
            if string.strip()
            for spelling in (
                string,
                json.dumps(string)[1:-1],  # Tool arguments hold it JSON-escaped.
                json.dumps(string, ensure_ascii=False)[1:-1],
            )
        }
        # Whitespace is matched loosely, because the record indents an entry's later lines.
        longest_first = sorted(spellings, key=len, reverse=True)
        patterns = [r"\s+".join(map(re.escape, text.split())) for text in longest_first]
        self._pattern = re.compile("|".join(patterns)) if patterns else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def hide_in_lines(self, lines: Sequence[str]) -> list[str]:
        """Hide holdouts without changing the number of lines, even if one spans several."""
        if not (self._pattern and lines):
            return list(lines)
        hidden = self._pattern.sub(lambda at: HELD_OUT + "\n" * at[0].count("\n"), "\n".join(lines))
        return hidden.split("\n")

    def hide(self, text: str) -> str:
        return self._pattern.sub(HELD_OUT, text) if self._pattern else text
