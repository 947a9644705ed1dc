"""Pi, which loads every folder in its `extensions` folder, so no setting has to change."""

from pathlib import Path

from shadowd.hosts.host import Host
from shadowd.hosts.install import (
    InstallPlan,
    Launch,
    RemovePath,
    adapter_files,
    launch_in,
    mirror,
    missing_host,
)
from shadowd.transcripts.host_folders import pi_folder


class Pi(Host):
    name = program = "pi"

    def install(self, launch: Launch) -> InstallPlan:
        steps = mirror(_folder(), adapter_files(__name__, launch))
        return InstallPlan.of(steps, missing_host(self.program))

    def uninstall(self) -> InstallPlan:
        return InstallPlan.of([RemovePath(_folder())])

    def installed(self) -> Launch | None:
        return launch_in(_folder())


def _folder() -> Path:
    return pi_folder() / "extensions" / "shadowd"
