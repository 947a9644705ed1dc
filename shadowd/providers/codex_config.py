"""The little that shadowd must know of Codex's config. Its login is never opened."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from shadowd.domain.types import frozen

_KEY_VARIABLES = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN")


@frozen
class CodexConfig:
    model: str | None
    provider: str
    key_variable: str | None
    """Where that provider's key is, if it is in the environment."""
    needs_login: bool
    servers: tuple[str, ...]
    """The names of the MCP servers."""
    key_variables: tuple[str, ...]
    """The environment variables in which Codex looks for a key or a header."""


def read_codex_config() -> CodexConfig:
    """A file that cannot be read counts as empty: Codex itself then refuses to start."""
    folder = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    try:
        config = tomllib.loads((folder / "config.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        config = {}
    variables: list[object] = [*_KEY_VARIABLES]
    providers = _table(config.get("model_providers"))
    chosen = str(config.get("model_provider") or "openai")
    entry = _table(providers.get(chosen))
    for provider in map(_table, providers.values()):
        variables += [provider.get("env_key"), *_table(provider.get("env_http_headers")).values()]
    return CodexConfig(
        model=str(config.get("model") or "") or None,
        provider=chosen,
        key_variable=str(entry.get("env_key") or "") or None,
        needs_login=chosen == "openai" or bool(entry.get("requires_openai_auth")),
        servers=tuple(_table(config.get("mcp_servers"))),
        key_variables=tuple(name for name in variables if name and isinstance(name, str)),
    )


@cache
def codex_key_variables() -> tuple[str, ...]:
    """Read once, as the environment that holds them is."""
    return read_codex_config().key_variables


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
