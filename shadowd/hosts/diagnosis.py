"""What `shadowd doctor` looks at. It changes nothing and calls no model."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path

from shadowd import __version__
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.gallery import STARTER_REVIEW, STARTER_SENDS, STARTERS, gallery_entry
from shadowd.definitions.home import Home
from shadowd.definitions.layers import by_id
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level
from shadowd.domain.config import Config
from shadowd.domain.errors import ShadowdError
from shadowd.domain.text import shadowd_command
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.hosts.install import HOSTS, Launch, installer_for, output_of
from shadowd.hosts.models import reach
from shadowd.providers.prices import cost, unpriced_warning

_OLD_STARTERS = {
    *("false-completion", "stuck-loop", "test-tampering", "phantom-file", "secret-leak"),
    "completion",
}


class Health(StrEnum):
    OK = auto()
    WARNING = auto()
    ERROR = auto()


@frozen
class Finding:
    topic: str
    health: Health
    message: str
    fix: str | None = None
    """None where the message itself says what to do."""


def diagnose(home: Home, cwd: Path) -> list[Finding]:
    catalog = Library(home).catalog(cwd)
    adapters = [finding for host in HOSTS for finding in _adapter(host, home)]
    hosts = list(dict.fromkeys(finding.topic for finding in adapters))
    if not adapters:
        fix = f"shadowd install HOST ({', '.join(HOSTS)})"
        adapters = [Finding("hosts", Health.WARNING, "shadowd is installed in no host.", fix)]
    return [
        *_folders(home),
        *_definitions(catalog),
        *_new_starters(home),
        *_git(catalog.config),
        *_models(catalog, hosts),
        *adapters,
    ]


def _folders(home: Home) -> Iterator[Finding]:
    for folder in dict.fromkeys((home.config_dir, home.state_dir)):
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
            yield Finding("home", Health.OK, str(folder))
        else:
            fix = "Make it a folder that you can write to, or choose another with --home."
            yield Finding("home", Health.ERROR, f"shadowd cannot write in {nearest}.", fix)


def _definitions(catalog: Catalog) -> Iterator[Finding]:
    enabled = sum(shadow.enabled for shadow in catalog.shadows)
    if not catalog.config.enabled:
        fix = "shadowd enable --here, or shadowd config set enabled true"
        yield Finding("shadows", Health.WARNING, "shadowd is switched off.", fix)
    elif enabled:
        yield Finding("shadows", Health.OK, f"{enabled} of {len(catalog.shadows)} enabled")
    else:
        fix = "shadowd enable ID" if catalog.shadows else "shadowd init"
        yield Finding("shadows", Health.WARNING, "No Shadow is enabled.", fix)
    healths = {Level.ERROR: Health.ERROR, Level.WARNING: Health.WARNING}
    for problem in catalog.problems:
        if problem.level in healths:
            yield Finding("shadows", healths[problem.level], str(problem))


def _new_starters(home: Home) -> Iterator[Finding]:
    present = by_id(Library(home).home_snapshot().definitions)
    if not present:
        return
    # Someone who took none of the old starters is only informed.
    health = Health.WARNING if present.keys() & _OLD_STARTERS else Health.OK
    for name in STARTERS:
        if name not in present and name not in _OLD_STARTERS:
            about = (
                STARTER_SENDS if name == STARTER_REVIEW else gallery_entry(name)[0]["description"]
            )
            commands = [["add", name]]
            if name == STARTER_REVIEW and "completion" in present:
                commands.append(["disable", "completion"])
            fix = " && ".join(
                shadowd_command(words, Launch.current(home).home) for words in commands
            )
            yield Finding(
                "starters", health, f"The starter {name} is not in this home. {about}", fix
            )


def _git(config: Config) -> Iterator[Finding]:
    if config.snapshots and not shutil.which("git"):
        message = (
            "git is not on PATH, so there are no snapshots: Shadows see only the agent's edit "
            "calls, and lost work cannot be restored."
        )
        fix = "Install git, or run `shadowd config set snapshots false`."
        yield Finding("snapshots", Health.WARNING, message, fix)


def _models(catalog: Catalog, hosts: Sequence[str]) -> Iterator[Finding]:
    config = catalog.config
    users: dict[str | None, list[str]] = {}
    for shadow in catalog.shadows:
        if shadow.enabled and shadow.needs_model:
            name = config.model_for(shadow)
            users.setdefault(name, []).append(shadow.id)
    for key, name in (("frugal_model", config.frugal_model), ("discovery", config.discovery.model)):
        if name:
            users.setdefault(name, []).append(key)
    for name, ids in users.items():
        used_by = ", ".join(ids)
        if name and not _is_the_hosts(name, config):
            yield from _model(name, used_by, config)
        elif not hosts:
            model = name or "The main agent's model"
            yield Finding("models", Health.OK, f"{model}, for {used_by}. It depends on the host.")
        else:
            for host in hosts:
                # Whatever keeps a host from being asked is reported with its adapter.
                with suppress(ShadowdError):
                    yield from _model(name, used_by, config, host)


def _is_the_hosts(name: str, config: Config) -> bool:
    return name.startswith("host/") and "host" not in config.providers


def _model(
    name: str | None, used_by: str, config: Config, host: str | None = None
) -> Iterator[Finding]:
    way = reach(name, config, host)
    if way.obstacle and host:
        message = f"In {host}, {used_by} cannot run. {way.obstacle}"
        yield Finding("models", Health.WARNING, message)
    elif way.obstacle:
        yield Finding("models", Health.ERROR, f"{name} is unusable, for {used_by}.", way.obstacle)
    else:
        place = f"In {host}: " if host else ""
        yield Finding("models", Health.OK, f"{place}{way.how}, for {used_by}")
        if way.priced_as and cost(way.priced_as, Usage(1, 1), config) is None:
            unknown = f"The price of {way.priced_as} is unknown, so its cost is only estimated."
            yield Finding(
                "models", Health.WARNING, unpriced_warning(way.priced_as, config) or unknown
            )
    if way.note:
        yield Finding("models", Health.WARNING, way.note)


def _adapter(host: str, home: Home) -> Iterator[Finding]:
    try:
        if launch := installer_for(host).installed():
            yield from _installed_adapter(host, launch, home)
    except ShadowdError as error:
        yield Finding(host, Health.ERROR, str(error), _reinstall(host, Launch.current(home).home))


def _installed_adapter(host: str, launch: Launch, home: Home) -> Iterator[Finding]:
    fix = _reinstall(host, launch.home)
    if not shutil.which(launch.python):
        yield Finding(host, Health.ERROR, f"It starts {launch.python}, which is gone.", fix)
        return
    version = output_of(Launch(launch.python).argv("--version")).split()[-1:]
    plan = installer_for(host).install(launch)
    if version != [__version__]:
        yield Finding(host, Health.WARNING, f"It starts another shadowd, in {launch.python}.", fix)
    elif plan.steps:
        message = f"The adapter is out of date, damaged or disabled ({plan.steps[0]})."
        yield Finding(host, Health.ERROR, message, fix)
    else:
        yield Finding(host, Health.OK, "installed")
    if launch.home and launch.home != home.config_dir:
        look = shadowd_command(["doctor"], launch.home)
        yield Finding(host, Health.WARNING, f"It uses another home, {launch.home}.", look)
    for task in plan.left_to_do:
        yield Finding(host, Health.WARNING, task)


def _reinstall(host: str, home: Path | None) -> str:
    return shadowd_command(["install", host], home)
