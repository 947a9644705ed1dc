"""Pi loads every folder in its `extensions`, so no setting is touched."""

import os
from pathlib import Path

from shadowd.hosts.bundle import adapter_files, launch_in, mirror
from shadowd.hosts.install import Launch, Plan, Remove, missing_host


def install(launch: Launch) -> Plan:
    files = adapter_files("shadowd.hosts.pi", launch)
    return Plan.of(mirror(_folder(), files), missing_host("pi"))


def uninstall() -> Plan:
    return Plan.of([Remove(_folder())])


def installed() -> Launch | None:
    return launch_in(_folder())


def _folder() -> Path:
    agent = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    return agent / "extensions" / "shadowd"
