"""Works out how a Shadow's model would be reached from a host, without calling the model."""

import os

from shadowd.domain.config import Config
from shadowd.domain.errors import ShadowdError, UnavailableError
from shadowd.domain.host import HostTraits
from shadowd.domain.types import frozen
from shadowd.hosts.host import Host
from shadowd.hosts.install import output_of
from shadowd.providers.logins import (
    Login,
    LoginKind,
    listed_name,
    login_for,
    program_of,
    read_codex_config,
)
from shadowd.providers.routes import resolve

AGENTS_MODEL = "your agent's own model"
_CLAUDE_TERMS = (
    "Anthropic's terms do not say whether a program such as shadowd may run `claude -p` on a "
    "subscription, and it draws on your plan's limits. "
    "Read code.claude.com/docs/en/legal-and-compliance before you rely on it."
)


@frozen
class ModelAvailability:
    description: str
    """Names the model, and the key, login or connection through which it is reached."""
    priced_as: str | None = None
    """The name in the price table, or None if it is known only during a session."""
    obstacle: str | None = None
    """Why the model cannot be used, if it cannot."""
    note: str | None = None


def model_access(name: str | None, config: Config, host: Host | None = None) -> ModelAvailability:
    """Describe how the model `name` is reached. None means the agent's own model."""
    traits, agent = (host.traits(), host.agent_model()) if host else (HostTraits(), None)
    try:
        login = login_for(name or agent, config, traits, inherited=name is None, agent=agent)
        if login is None:
            return _with_a_key(name, agent, config)
        model = login.model if name else AGENTS_MODEL
        if host and login.way is LoginKind.HOST:
            return ModelAvailability(
                f"{model}, over {host.name}'s own connection (no API key is needed)"
            )
        program_of(login)
    except ShadowdError as error:
        return ModelAvailability(name or AGENTS_MODEL, obstacle=str(error))
    how = (
        f"{model or 'its usual model'}, through cli/{login.way} on the login that `{login.way}` has"
    )
    if login.way is LoginKind.CLAUDE:
        return ModelAvailability(how, note=_CLAUDE_TERMS)
    listed = listed_name(login) if name or read_codex_config().model else None
    return ModelAvailability(how, listed, _codex_obstacle(login))


def _with_a_key(name: str | None, agent: str | None, config: Config) -> ModelAvailability:
    route = resolve(name or agent, config)
    variable = route.endpoint.key_variable
    key = f"key in {variable}" if variable else "needs no key"
    if name is None:
        return ModelAvailability(f"{AGENTS_MODEL} ({key})")
    return ModelAvailability(f"{route.name} ({key})", route.name)


def _codex_obstacle(login: Login) -> str | None:
    codex = read_codex_config()
    if codex.key_variable and not os.environ.get(codex.key_variable):
        return f"Codex's provider '{codex.provider}' has no API key. Set {codex.key_variable}."
    if not codex.needs_login or os.environ.get("CODEX_API_KEY"):
        return None
    try:
        output_of([program_of(login), "login", "status"])
    except UnavailableError:
        return (
            "Codex is not signed in. Run `codex login`, or set OPENAI_API_KEY and name a model "
            "in default_shadow_model."
        )
    return None
