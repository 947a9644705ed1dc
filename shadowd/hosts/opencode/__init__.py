"""opencode, which loads every file in its `plugins` folder, so no setting has to change."""

import os
from pathlib import Path

from shadowd.hosts.host import Host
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


class Opencode(Host):
    name = program = "opencode"

    def install(self, launch: Launch) -> InstallPlan:
        steps = mirror(_folder(), adapter_files(__name__, launch))
        steps.append(WriteFile(_folder().with_suffix(".js"), _ENTRY))
        return InstallPlan.of(steps, missing_host(self.program))

    def uninstall(self) -> InstallPlan:
        return InstallPlan.of([RemovePath(_folder().with_suffix(".js")), RemovePath(_folder())])

    def installed(self) -> Launch | None:
        return launch_in(_folder())


def _folder() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
    return config / "opencode" / "plugins" / "shadowd"
