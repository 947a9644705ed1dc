"""Which way a Shadow's model would be reached from a host, and whether that way is open.

`install` and `doctor` both ask. Nothing here calls a model or opens a login.
"""

import os

from shadowd.domain.config import Config
from shadowd.domain.errors import ShadowdError, UnavailableError
from shadowd.domain.host import HostTraits
from shadowd.domain.types import frozen
from shadowd.hosts.install import installer_for, output_of
from shadowd.providers.logins import (
    Login,
    LoginKind,
    listed_name,
    login_for,
    program_of,
    read_codex_config,
)
from shadowd.providers.routes import resolve

CLAUDE_TERMS = (
    "Anthropic's terms do not say whether a program such as shadowd may run `claude -p` on a "
    "subscription, and it draws on your plan's limits. "
    "Read code.claude.com/docs/en/legal-and-compliance before you rely on it."
)


@frozen
class Reach:
    how: str
    """The model and the way to it, in words."""
    priced_as: str | None = None
    """None where only a session can tell."""
    obstacle: str | None = None
    note: str | None = None


def reach(name: str | None, config: Config, host: str | None = None) -> Reach:
    """`name` is None for the main agent's model."""
    traits = installer_for(host).traits() if host else HostTraits()
    agent = _agent_model(host)
    try:
        login = login_for(name or agent, config, traits, inherited=name is None, agent=agent)
        if login is None:
            return _with_a_key(name, agent, config)
        model = login.model if name else "your agent's own model"
        if login.way is LoginKind.HOST:
            return Reach(f"{model}, over {host}'s own connection (no API key is needed)")
        program_of(login)
    except ShadowdError as error:
        return Reach(name or "your agent's own model", obstacle=str(error))
    how = (
        f"{model or 'its usual model'}, through cli/{login.way} on the login that `{login.way}` has"
    )
    listed = listed_name(login) if name or read_codex_config().model else None
    if login.way is LoginKind.CLAUDE:
        return Reach(how, note=CLAUDE_TERMS)
    return Reach(how, listed, _codex_obstacle(login))


def _agent_model(host: str | None) -> str | None:
    """As far as is known outside a session: the provider, and perhaps the id."""
    if host == "codex":
        codex = read_codex_config()
        return f"{codex.provider}/{codex.model or 'MODEL'}"
    return "anthropic/MODEL" if host == "claude-code" else None


def _with_a_key(name: str | None, agent: str | None, config: Config) -> Reach:
    route = resolve(name or agent, config)
    variable = route.endpoint.key_variable
    key = f"key in {variable}" if variable else "needs no key"
    if name is None:
        return Reach(f"your agent's own model ({key})")
    return Reach(f"{route.name} ({key})", route.name)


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
