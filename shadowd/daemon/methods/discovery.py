"""`prepare` and `tool_search`, and what a session's discovery gets from the daemon."""

from functools import partial
from typing import TYPE_CHECKING

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.live import LiveSession
from shadowd.domain.codes import Decision
from shadowd.domain.notices import RunEnded
from shadowd.protocol.discovery import (
    PrepareParams,
    PrepareResult,
    ToolSearchParams,
    ToolSearchResult,
)
from shadowd.protocol.jsonrpc import Later
from shadowd.providers.routes import key_variables

if TYPE_CHECKING:
    from shadowd.discovery.session import Discovery
    from shadowd.runs.tools.tool import ToolScope


def prepare(daemon: Daemon, params: PrepareParams) -> PrepareResult | Later:
    nothing: PrepareResult = {"suggestions": [], "actions": [], "context": ""}
    live = daemon.session(params.session_id)
    live.reload()
    discovery = start_if_enabled(daemon, live)
    waiting = discovery.prepare(params.prompt) if discovery else None
    if waiting is None:
        return nothing

    async def wait() -> PrepareResult:
        preparation = await waiting()
        if preparation is None:
            return nothing
        return {
            "suggestions": [each.id for each in preparation.suggestions],
            "actions": [done.data for done in preparation.done],
            "context": preparation.context,
        }

    return Later(wait)


def tool_search(daemon: Daemon, params: ToolSearchParams) -> Later:
    live = daemon.session(params.session_id)
    live.reload()
    waiting = _discovery(daemon, live).search(params.query, params.limit)

    async def wait() -> ToolSearchResult:
        found, routing_error = await waiting()
        return {
            "mode": found.mode,
            "total": len(found.matches),
            "suggestions": [
                {"id": c.id, "kind": c.kind, "description": c.description, "path": c.path}
                for c in found.matches[: params.limit]
            ],
            "routing_error": routing_error,
        }

    return Later(wait)


def start_if_enabled(daemon: Daemon, live: LiveSession) -> "Discovery | None":
    """Return the session's discovery, started if need be, or None if prediction is off."""
    config = live.catalog.config.discovery
    wanted = config.capability_prediction or config.action_prediction
    return _discovery(daemon, live) if wanted else None


def _discovery(daemon: Daemon, live: LiveSession) -> "Discovery":
    if live.discovery is None:
        # These two modules are quick to import here. They load the rest of discovery in a thread.
        from shadowd.discovery.model_task import DaemonLink
        from shadowd.discovery.session import Discovery

        link = DaemonLink(
            spent=partial(_spent, daemon, live),
            context=live.run_context,
            scope=partial(_scope, daemon, live),
            account=partial(account, daemon, live),
            tell=live.announcer.announce,
        )
        live.discovery = discovery = Discovery(live.view, link)
        live.observers.append(lambda event, _effects: discovery.observe(event))
    return live.discovery


async def _spent(daemon: Daemon, live: LiveSession) -> Decision | None:
    spending = daemon.services.spending
    if live.catalog.config.daily_budget_usd is not None:
        if spending.is_stale:
            await spending.refresh()
        live.feed(events.SpentToday(spending.today))
    return live.view.spent_budget


def _scope(daemon: Daemon, live: LiveSession) -> "ToolScope":
    from shadowd.project.access import Project
    from shadowd.runs.tools.tool import ToolScope

    home = daemon.services.home
    return ToolScope(
        project=Project(live.view.setting.cwd, (home.config_dir, home.state_dir)),
        hidden_env=key_variables(live.catalog.config),
    )


def account(daemon: Daemon, live: LiveSession, ended: RunEnded) -> None:
    live.feed(events.Charged(ended.progress.usage))
    daemon.resources.journal.note(live.announcer.label, ended)
