"""The texts in `prompts.toml`."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files

_TEXTS: dict[str, str] = tomllib.loads(
    files("shadowd.discovery").joinpath("prompts.toml").read_text(encoding="utf-8")
)


def say(key: str, /, **values: object) -> str:
    return _TEXTS[key].format(**values)


def section(key: str, lines: Iterable[str]) -> str:
    """Nothing at all if there are no lines."""
    text = "\n".join(lines)
    return say(key, lines=text) if text else ""
