"""Where Codex keeps things."""

import os
from pathlib import Path

HOST = "codex"


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()


def token_file() -> Path:
    return codex_home() / "shadowd-token"
