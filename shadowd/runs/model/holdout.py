"""Strings that a Shadow may neither see nor say."""

import json
import re
from collections.abc import Iterable, Sequence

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
