"""The methods that read definitions and config, and that propose changes to them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from shadowd.daemon.daemon import Daemon
from shadowd.protocol import management as wire
from shadowd.protocol.params import NoParams, SessionParams

if TYPE_CHECKING:
    from shadowd.definitions.changes import ProposedChange


def list_shadows(daemon: Daemon, params: SessionParams) -> wire.ShadowsResult:
    catalog = daemon.resources.catalog(_cwd(daemon, params))
    shadows = [dict(row) for row in catalog.listing()]
    return {"shadows": shadows, "problems": wire.problem_data(catalog.problems)}


def get_config(daemon: Daemon, params: SessionParams) -> wire.ConfigResult:
    return {"config": dict(daemon.resources.catalog(_cwd(daemon, params)).shown_config())}


def create_shadow(daemon: Daemon, params: wire.CreateShadowParams) -> wire.ChangeResult:
    return _proposed(daemon.changes.create_shadow(**_arguments(daemon, params)))


def update_shadow(daemon: Daemon, params: wire.UpdateShadowParams) -> wire.ChangeResult:
    return _proposed(daemon.changes.update_shadow(**_arguments(daemon, params)))


def enable_shadow(daemon: Daemon, params: wire.ShadowIdParams) -> wire.ChangeResult:
    return _proposed(daemon.changes.set_enabled(enabled=True, **_arguments(daemon, params)))


def disable_shadow(daemon: Daemon, params: wire.ShadowIdParams) -> wire.ChangeResult:
    return _proposed(daemon.changes.set_enabled(enabled=False, **_arguments(daemon, params)))


def delete_shadow(daemon: Daemon, params: wire.ShadowIdParams) -> wire.ChangeResult:
    return _proposed(daemon.changes.delete_shadow(**_arguments(daemon, params)))


def update_config(daemon: Daemon, params: wire.UpdateConfigParams) -> wire.ChangeResult:
    return _proposed(daemon.changes.update_config(**_arguments(daemon, params)))


def confirm_change(daemon: Daemon, params: wire.ConfirmParams) -> wire.ConfirmResult:
    return {"applied": daemon.changes.confirm(params.change_id, params.approve)}


def management_tools(_daemon: Daemon, _params: NoParams) -> wire.ToolsResult:
    from shadowd.protocol import methods

    return {"tools": methods.management_tools()}


def _cwd(daemon: Daemon, params: SessionParams) -> Path | None:
    """The session's folder, or else the daemon's own. This does not open a session."""
    live = daemon.sessions.get(params.session_id)
    cwd = live.view.setting.cwd if live else daemon.resources.default_cwd
    return None if cwd is None else Path(cwd)


def _arguments(daemon: Daemon, params: wire.ScopedParams) -> dict[str, Any]:
    return {**params.model_dump(exclude={"session_id"}), "cwd": _cwd(daemon, params)}


def _proposed(change: "ProposedChange") -> wire.ChangeResult:
    return {"change_id": change.id, "path": str(change.path), "diff": change.diff}
