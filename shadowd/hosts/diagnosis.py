"""What `shadowd doctor` looks at. It changes nothing and calls no model."""

import os
import shlex
import shutil
from collections.abc import Iterator
from enum import StrEnum, auto
from pathlib import Path

from shadowd import __version__
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level
from shadowd.domain.errors import ShadowdError
from shadowd.domain.frozen import frozen
from shadowd.hosts.install import HOSTS, Launch, installer_for, output_of
from shadowd.providers.routes import resolve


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
    if not adapters:
        fix = f"shadowd install HOST ({', '.join(HOSTS)})"
        adapters = [Finding("hosts", Health.WARNING, "shadowd is installed in no host.", fix)]
    return [*_folders(home), *_definitions(catalog), *_models(catalog), *adapters]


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


def _models(catalog: Catalog) -> Iterator[Finding]:
    config = catalog.config
    users: dict[str | None, list[str]] = {}
    for shadow in catalog.shadows:
        if shadow.enabled and shadow.needs_model:
            name = shadow.run_with_model or config.default_shadow_model
            users.setdefault(name, []).append(shadow.id)
    for key, name in (("frugal_model", config.frugal_model), ("discovery", config.discovery.model)):
        if name:
            users.setdefault(name, []).append(key)
    for name, ids in users.items():
        used_by = ", ".join(ids)
        if name is None:
            message = (
                f"The main agent's model, for {used_by}. The Pi and Claude Code adapters lend "
                "their connection; other hosts need that provider's key."
            )
            yield Finding("models", Health.OK, message)
            continue
        try:
            route = resolve(name, config)
        except ShadowdError as error:
            yield Finding("models", Health.ERROR, f"{name} is unusable, for {used_by}.", str(error))
        else:
            variable = route.endpoint.key_variable
            key = f"key in {variable}" if variable else "needs no key"
            yield Finding("models", Health.OK, f"{route.name} ({key}), for {used_by}")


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
        look = shlex.join(["shadowd", "doctor", "--home", str(launch.home)])
        yield Finding(host, Health.WARNING, f"It uses another home, {launch.home}.", look)
    for task in plan.left_to_do:
        yield Finding(host, Health.WARNING, task)


def _reinstall(host: str, home: Path | None) -> str:
    return shlex.join(["shadowd", "install", host, *(["--home", str(home)] if home else [])])
