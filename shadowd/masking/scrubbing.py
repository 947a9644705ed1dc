"""Masks JSON that a model or a host wrote."""

from collections.abc import Callable
from typing import Any

from shadowd.masking.text import MASK, mask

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
