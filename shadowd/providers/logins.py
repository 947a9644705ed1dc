"""Models that use the login of a host or of its CLI (`host/...`, `cli/...`), not an API key.

It also reads the few settings that shadowd needs from Codex's config. It never opens a login file.
"""

import os
import shutil
import tomllib
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from shadowd.domain.codes import Reason
from shadowd.domain.config import Config
from shadowd.domain.errors import RunError
from shadowd.domain.host import HostTraits
from shadowd.domain.types import frozen

_KEY_VARIABLES = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN")


@frozen
class CodexConfig:
    model: str | None
    provider: str
    key_variable: str | None
    """The environment variable that holds this provider's key, if there is one."""
    needs_login: bool
    servers: tuple[str, ...]
    """The names of the MCP servers."""
    key_variables: tuple[str, ...]
    """The environment variables in which Codex looks for a key or a header."""


def read_codex_config() -> CodexConfig:
    """Read Codex's config. An unreadable file counts as empty, since Codex reports that itself."""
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
    """The variables that hold Codex's keys. They are cached, as our environment does not change."""
    return read_codex_config().key_variables


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class LoginKind(StrEnum):
    HOST = "host"
    CODEX = "codex"
    CLAUDE = "claude"


@frozen
class Login:
    way: LoginKind
    model: str | None = None
    """If None, the CLI uses its default model."""
    provider: str | None = None
    """Codex's name for the agent's provider. If None, Codex's config decides."""

    @property
    def name(self) -> str:
        start = "host" if self.way is LoginKind.HOST else f"cli/{self.way}"
        return f"{start}/{self.model}" if self.model else start


def named_login(name: str | None, config: Config) -> Login | None:
    """Parse a `host/` or `cli/` name. Return None for other names, or if the config defines it."""
    prefix, _, rest = (name or "").partition("/")
    listed = any(name in provider.models for provider in config.providers.values())
    if prefix not in ("host", "cli") or prefix in config.providers or listed:
        return None
    program, _, model = rest.partition("/")
    if prefix == "host" and rest:
        return Login(LoginKind.HOST, rest)
    if prefix == "cli" and program in (LoginKind.CODEX, LoginKind.CLAUDE):
        return Login(LoginKind(program), model or None)
    raise RunError(
        Reason.MODEL_UNAVAILABLE,
        f"'{name}' names no model. Write host/MODEL, cli/codex[/MODEL] or cli/claude[/MODEL].",
    )


def login_for(
    name: str | None, config: Config, traits: HostTraits, *, inherited: bool, agent: str | None
) -> Login | None:
    """Choose the login for a model, or None to use an API key. `agent` is the agent's model.

    A model inherited from the agent prefers the host's login, so a stray API key is not billed.
    """
    provider, _, model = ((name if inherited else agent) or "").partition("/")
    if inherited:
        if traits.serves_models:
            return Login(LoginKind.HOST, name)
        program = traits.model_program
        if program and model and provider not in config.providers and shutil.which(program):
            return Login(LoginKind(program), model, provider)
        return None
    login = named_login(name, config)
    if login is None or login.way is not LoginKind.HOST or traits.serves_models:
        return login
    if traits.model_program and login.model and model:
        return Login(
            LoginKind(traits.model_program), login.model.removeprefix(f"{provider}/"), provider
        )
    raise RunError(
        Reason.MODEL_UNAVAILABLE,
        f"{name} goes through an agent's own model connection, and there is none here. "
        "Name a model as PROVIDER/ID, with its key, or as cli/codex.",
    )


def listed_name(login: Login) -> str:
    """The model's name in the price list. This may read Codex's config file."""
    if login.way is LoginKind.HOST:
        return login.model or ""
    if login.way is LoginKind.CLAUDE:
        return f"anthropic/{login.model}" if login.model else login.name
    codex = read_codex_config()
    model = login.model or codex.model
    return f"{login.provider or codex.provider}/{model}" if model else login.name


def program_of(login: Login) -> str:
    """Find the login's CLI on the PATH, or raise `RunError`."""
    if path := shutil.which(login.way):
        return path
    raise RunError(
        Reason.MODEL_UNAVAILABLE,
        f"{login.name} needs `{login.way}`, which is not on the PATH that shadowd was given.",
    )
