"""Pi loads every folder in its `extensions`, so no setting is touched."""

from pathlib import Path

from shadowd.domain.host import HostTraits
from shadowd.hosts.bundle import adapter_files, launch_in, mirror
from shadowd.hosts.install import Launch, Plan, Remove, missing_host
from shadowd.transcripts.host_folders import pi_folder


def install(launch: Launch) -> Plan:
    files = adapter_files("shadowd.hosts.pi", launch)
    return Plan.of(mirror(_folder(), files), missing_host("pi"))


def uninstall() -> Plan:
    return Plan.of([Remove(_folder())])


def traits() -> HostTraits:
    return HostTraits(serves_models=True)


def installed() -> Launch | None:
    return launch_in(_folder())


def _folder() -> Path:
    agent = pi_folder()
    return agent / "extensions" / "shadowd"
