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


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()
