"""A call's arguments as masked JSON of bounded size."""

import json
from itertools import islice
from math import isfinite

from shadowd.masking.text import mask

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_MARGIN = 1 << 14
_DEEPEST = 12
_MOST_ITEMS = 200
# Keys that never name a credential, so that their values can be masked without them.
_PLAIN_KEYS = frozenset(
    (
        *("command", "cmd", "description", "workdir", "timeout", "path", "file_path", "filePath"),
        *("content", "offset", "limit", "pattern", "input", "edits", "replace_all", "oldText"),
        *("newText", "old_string", "new_string", "oldString", "newString", "yield_time_ms"),
        "max_output_tokens",
    )
)


class Shortener:
    """Copies one JSON value, within a size for each string and a size for the whole."""

    def __init__(self, each: int, total: int, *, masks: bool) -> None:
        self._each, self._left, self._masks = each, total, masks
        self._keys_are_plain = True
        self.is_whole = True

    def dump(self, value: object) -> str:
        text = _ENCODER.encode(self._copy(value, 0))
        return text if self._keys_are_plain or not self._masks else mask(text)

    def _copy(self, value: object, depth: int) -> object:
        self._left -= 4
        if isinstance(value, str):
            return self._string(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return value if abs(value) < 1e30 and isfinite(value) else "…"
        if depth < _DEEPEST and isinstance(value, dict):
            return self._mapping(value, depth)
        if depth < _DEEPEST and isinstance(value, list | tuple):
            self._keys_are_plain &= not any(isinstance(item, str) for item in value[:_MOST_ITEMS])
            items = [self._copy(v, depth + 1) for v in value[:_MOST_ITEMS] if self._left > 0]
            return items + self._omitted(len(value) - len(items))
        return self._omitted(1)[0]

    def _mapping(self, value: dict[object, object], depth: int) -> dict[str, object]:
        copied = {}
        for key, item in islice(value.items(), _MOST_ITEMS):
            if self._left <= 0 and depth:
                break
            self._keys_are_plain &= key in _PLAIN_KEYS
            name = str(key) if key in _PLAIN_KEYS else self._string(str(key))
            copied[name] = self._copy(item, depth + 1)
        return copied | dict.fromkeys(self._omitted(len(value) - len(copied)))

    def _omitted(self, count: int) -> list[str]:
        self.is_whole &= not count
        return [f"[… {count} more]"] if count else []

    def _string(self, text: str) -> str:
        room, size = max(120, min(self._each, self._left)), len(text)
        if self._masks and size > room + _MARGIN:
            # The margin lets masking see the whole of a credential that straddles the cut.
            masked = mask(text[: room + _MARGIN])
            head = masked[: min(room, max(0, len(masked) - _MARGIN // 2))]
            self._left -= room
            self.is_whole = False
            return f"{head}[… {size - len(head)} more characters]"
        text = mask(text) if self._masks else text
        self._left -= min(room, len(text))
        if len(text) <= room:
            return text
        self.is_whole = False
        tail = room // 4
        return f"{text[: room - tail]}[… {len(text) - room} more characters]{text[-tail:]}"
