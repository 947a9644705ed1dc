"""Where Codex keeps things."""

from pathlib import Path

from shadowd.transcripts.host_folders import codex_folder

HOST = "codex"


def token_file() -> Path:
    return codex_folder() / "shadowd-token"
