"""The texts in `prompts.toml`."""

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
    text: str = _TEXTS[key]
    return text.format(**values)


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


def round_down(tokens: int) -> int:
    """Rounded down to a power of two, so that runs with a little more or less room cut alike."""
    return 1 << max(0, max(tokens, 1).bit_length() - 1)


HELD_OUT = "[held out]"


class Holdout:
    def __init__(self, strings: Iterable[str]) -> None:
        spellings = {
            spelling
            for string in strings
            if string.strip()
            for spelling in (
                string,
                json.dumps(string)[1:-1],  # As it stands in a tool call's arguments.
                json.dumps(string, ensure_ascii=False)[1:-1],
            )
        }
        # Any whitespace matches any, since the record indents an entry's later lines.
        longest_first = sorted(spellings, key=len, reverse=True)
        patterns = [r"\s+".join(map(re.escape, text.split())) for text in longest_first]
        self._pattern = re.compile("|".join(patterns)) if patterns else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def hide_in_lines(self, lines: Sequence[str]) -> list[str]:
        """As many lines as were given, also where a holdout spans several."""
        if not (self._pattern and lines):
            return list(lines)
        hidden = self._pattern.sub(lambda at: HELD_OUT + "\n" * at[0].count("\n"), "\n".join(lines))
        return hidden.split("\n")

    def hide(self, text: str) -> str:
        return self._pattern.sub(HELD_OUT, text) if self._pattern else text
