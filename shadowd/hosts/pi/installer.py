"""Pi loads every folder in its `extensions`, so no setting is touched."""

from pathlib import Path

from shadowd.domain.host import HostTraits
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


def install(launch: Launch) -> InstallPlan:
    files = adapter_files("shadowd.hosts.pi", launch)
    return InstallPlan.of(mirror(_folder(), files), missing_host("pi"))


def uninstall() -> InstallPlan:
    return InstallPlan.of([RemovePath(_folder())])


def traits() -> HostTraits:
    return HostTraits(serves_models=True)


def installed() -> Launch | None:
    return launch_in(_folder())


def _folder() -> Path:
    agent = pi_folder()
    return agent / "extensions" / "shadowd"
