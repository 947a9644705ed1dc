"""The texts in `prompts.toml`."""

import tomllib
from importlib.resources import files

from shadowd.domain.conversation import ToolSpec

_TEXTS = tomllib.loads((files("shadowd.runner") / "prompts.toml").read_text(encoding="utf-8"))

REPORT_TOOL = ToolSpec("report_to_main", **_TEXTS["report_tool"])


def say(key: str, /, **values: object) -> str:
    text: str = _TEXTS[key]
    return text.format(**values)
