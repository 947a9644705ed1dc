"""Replaces credentials in text before it reaches a provider, the store or a log."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from shadowd.domain.text import compiled
from shadowd.masking.assignments import named_credentials
from shadowd.masking.credentials import (
    HINTS,
    OPTION,
    Credential,
    may_hold_key,
    placed_credentials,
    shaped_credentials,
)
from shadowd.masking.heuristics import STEMS

MASK = "[REDACTED]"
_SHORTEST_REMEMBERED = 8
_MOST_PASSES = 4
_SHORT = 200
_HINTS = tuple(dict.fromkeys((*STEMS, *HINTS)))
_HINT = re.compile("|".join(OPTION if hint == " -" else re.escape(hint) for hint in _HINTS))
_CREDENTIAL_HEADER = (
    r"(?i)auth(?!or(?!i[sz]))|key|token|secret|passw|credential|cookie|signature|jwt"
)
_LINE = re.compile(r"[^\r\n]+")

# This set is replaced and never changed in place, because other threads read it.
_remembered: frozenset[str] = frozenset()


def remember_secrets(values: Iterable[str]) -> None:
    """Masks these exact values from now on, except very short ones, which may be ordinary words."""
    global _remembered
    forms = set()
    for value in map(str.strip, values):
        scheme, _, rest = value.partition(" ")
        secret = rest.strip() if scheme.lower() in ("bearer", "basic", "token") else value
        if len(secret) >= _SHORTEST_REMEMBERED and secret not in MASK:
            forms |= {secret, json.dumps(secret)[1:-1]}
    _remembered |= forms


def credential_headers(headers: Mapping[str, str]) -> list[str]:
    """Returns the values of the headers that hold credentials."""
    return [
        value
        for name, value in headers.items()
        if compiled(_CREDENTIAL_HEADER).search(name) or mask(value) != value
    ]


def mask(text: str) -> str:
    """Replaces each credential with `MASK`. It keeps the number of lines, and is idempotent."""
    if len(text) < _SHORT and not _remembered_or_hinted(text):
        return text
    # Masking one credential can reveal another right next to it, so the search is repeated.
    for _ in range(_MOST_PASSES):
        found = find_credentials(text)
        if not found:
            break
        text = _replace(text, found)
    return text


def find_credentials(text: str) -> list[Credential]:
    """Finds all credentials, in order of position. They may overlap."""
    # The text is lowered as ASCII, because `str.lower` can change its length and shift the offsets.
    lowered = text.encode("ascii", "replace").lower().decode()
    found = [*shaped_credentials(text), *_remembered_in(text)]
    if hints := [hint for hint in _HINTS if hint in lowered]:
        found += named_credentials(text, lowered, filter(STEMS.__contains__, hints))
        found += placed_credentials(text, lowered, hints)
    if not found:
        return []
    return sorted(
        (each for each in found if text[each.start : each.end] not in MASK),
        key=lambda each: each.start,
    )


def _remembered_or_hinted(text: str) -> bool:
    """A quick test that rules out most short texts, such as paths, before the full search."""
    if _remembered and any(secret in text for secret in _remembered):
        return True
    return may_hold_key(text) or _HINT.search(text.lower()) is not None


def _remembered_in(text: str) -> Iterator[Credential]:
    for secret in _remembered:
        start = text.find(secret)
        while start >= 0:
            yield Credential(start, start + len(secret), "a provider's key")
            start = text.find(secret, start + len(secret))


def _replace(text: str, found: list[Credential]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, _ in found:
        if start >= position:
            pieces += (text[position:start], _LINE.sub(MASK, text[start:end]))
        position = max(position, end)
    return "".join((*pieces, text[position:]))


_LONGEST_KEYED_VALUE = 512


def scrubbed(value: Any, clean: Callable[[str], str] = mask, key: str = "") -> Any:
    """Copies JSON-like data, with `clean` applied to every string.

    A string is also masked if its key, such as `password`, shows that it is a secret.
    """
    if isinstance(value, dict):
        return {clean(name): scrubbed(item, clean, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrubbed(item, clean) for item in value]
    if not isinstance(value, str):
        return value
    text = clean(value)
    if key and text == value and len(text) <= _LONGEST_KEYED_VALUE:
        member = f'"{key}": "{text}"'
        return text if mask(member) == member else MASK
    return text


_PIECE_CHARS = 16_000
LONGEST_CREDENTIAL = 16_000
_NAME_REACH, _MOST_LINES = 200, 20
_TO_NEXT_BREAK = re.compile(r"[^\n]{0,8000}\S{0,8000}\n?")


def masked(text: str) -> str:
    """Like `mask`, but for a long text in a worker thread."""
    # The text is masked in pieces, because one long regular expression search would hold the GIL
    # and stall the event loop.
    pieces, start = [], 0
    while start < len(text):
        if start:
            time.sleep(0)
        end = piece_end(text, start)
        pieces.append(mask(text[start:end]))
        start = end
    return "".join(pieces)


def piece_end(text: str, start: int) -> int:
    """Returns where the next piece to mask should end: at a line end outside any private key."""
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
    """The next line end that does not separate a secret's name from its value."""
    first = position - _NAME_REACH
    for _ in range(_MOST_LINES):
        rest = _TO_NEXT_BREAK.match(text, position)
        position = rest.end() if rest else position
        before, after = text[first:position], text[position : position + _NAME_REACH]
        if not after or mask(before + after).endswith(mask(after)):
            break
    return position
