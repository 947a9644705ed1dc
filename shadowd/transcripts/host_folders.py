"""Where each host keeps its settings and its sessions."""

import os
from pathlib import Path


def pi_folder() -> Path:
    return _folder("PI_CODING_AGENT_DIR", "~/.pi/agent")


def claude_folder() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", "~/.claude")


def codex_folder() -> Path:
    return _folder("CODEX_HOME", "~/.codex")


def opencode_data_folder() -> Path:
    return _folder("XDG_DATA_HOME", "~/.local/share").absolute() / "opencode"


def gemini_folder() -> Path:
    return _folder("GEMINI_CLI_HOME", "~") / ".gemini"


def qwen_data_folder() -> Path:
    return _folder("QWEN_RUNTIME_DIR", os.environ.get("QWEN_HOME") or "~/.qwen")


def copilot_folder() -> Path:
    return _folder("COPILOT_HOME", "~/.copilot")


def droid_folder() -> Path:
    return _folder("FACTORY_HOME_OVERRIDE", "~") / ".factory"


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()
