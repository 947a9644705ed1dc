"""Replaces credentials in text before it reaches a provider, the store or a log."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from shadowd.domain.text import compiled
from shadowd.masking.assignments import named_credentials
from shadowd.masking.credentials import Credential, may_hold_key, shaped_credentials
from shadowd.masking.names import STEMS
from shadowd.masking.positions import HINTS, OPTION, placed_credentials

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

# Replaced whole and never changed in place, since threads read it.
_remembered: frozenset[str] = frozenset()


def remember_secrets(values: Iterable[str]) -> None:
    """Masks these exact values from now on. Very short ones would mask ordinary words instead."""
    global _remembered
    forms = set()
    for value in map(str.strip, values):
        scheme, _, rest = value.partition(" ")
        secret = rest.strip() if scheme.lower() in ("bearer", "basic", "token") else value
        if len(secret) >= _SHORTEST_REMEMBERED and secret not in MASK:
            forms |= {secret, json.dumps(secret)[1:-1]}
    _remembered |= forms


def credential_headers(headers: Mapping[str, str]) -> list[str]:
    """The values that are secret. Others, such as a beta's name, also stand in ordinary code."""
    return [
        value
        for name, value in headers.items()
        if compiled(_CREDENTIAL_HEADER).search(name) or mask(value) != value
    ]


def mask(text: str) -> str:
    """The text with each credential replaced. Idempotent, and keeps the number of lines."""
    if len(text) < _SHORT and not _remembered_or_hinted(text):
        return text
    # Masking one credential can uncover the edge of another that was glued to it.
    for _ in range(_MOST_PASSES):
        found = find_credentials(text)
        if not found:
            break
        text = _replace(text, found)
    return text


def find_credentials(text: str) -> list[Credential]:
    """In order of position. They may overlap."""
    # Unlike `str.lower`, this never changes an offset.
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
    """One search instead of many, for the paths and one-liners that most texts are."""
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


_LONGEST_CREDENTIAL = 512


def scrubbed(value: Any, clean: Callable[[str], str] = mask, key: str = "") -> Any:
    """A copy with every string cleaned, and masked where only its key shows it to be a secret."""
    if isinstance(value, dict):
        return {clean(name): scrubbed(item, clean, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrubbed(item, clean) for item in value]
    if not isinstance(value, str):
        return value
    text = clean(value)
    if key and text == value and len(text) <= _LONGEST_CREDENTIAL:
        member = f'"{key}": "{text}"'
        return text if mask(member) == member else MASK
    return text
