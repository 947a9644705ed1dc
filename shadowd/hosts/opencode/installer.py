"""opencode loads every file in its `plugins`, so no setting is touched."""

import os
from pathlib import Path

from shadowd.domain.host import HostTraits
from shadowd.hosts.install import (
    InstallPlan,
    Launch,
    RemovePath,
    WriteFile,
    adapter_files,
    launch_in,
    mirror,
    missing_host,
)

_ENTRY = 'export { shadowd } from "./shadowd/plugin.js";\n'


def install(launch: Launch) -> InstallPlan:
    files = mirror(_folder(), adapter_files("shadowd.hosts.opencode", launch))
    return InstallPlan.of(
        [*files, WriteFile(_folder().with_suffix(".js"), _ENTRY)], missing_host("opencode")
    )


def uninstall() -> InstallPlan:
    return InstallPlan.of([RemovePath(_folder().with_suffix(".js")), RemovePath(_folder())])


def traits() -> HostTraits:
    return HostTraits(serves_models=True)


def installed() -> Launch | None:
    return launch_in(_folder())


def _folder() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
    return config / "opencode" / "plugins" / "shadowd"
