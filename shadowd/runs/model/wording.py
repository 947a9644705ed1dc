"""The texts in `prompts.toml`."""

import tomllib
from importlib.resources import files

from shadowd.domain.conversation import ToolSpec
from shadowd.domain.reports import REPORT_TOOL_NAME

_TEXTS = tomllib.loads((files("shadowd.runs.model") / "prompts.toml").read_text(encoding="utf-8"))

REPORT_TOOL = ToolSpec(REPORT_TOOL_NAME, **_TEXTS["report_tool"])


def say(key: str, /, **values: object) -> str:
    text: str = _TEXTS[key]
    return text.format(**values)
