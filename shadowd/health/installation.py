"""Checks that shadowd's folders can be written, and that the starters and adapters are current."""

import os
import shutil
from collections.abc import Iterator
from enum import StrEnum, auto

from shadowd import __version__
from shadowd.definitions.gallery import (
    STARTER_REVIEW,
    STARTER_SENDS,
    STARTERS,
    gallery_entry,
    starter_update,
)
from shadowd.definitions.home import Home
from shadowd.definitions.layers import by_id
from shadowd.definitions.library import Library
from shadowd.domain.errors import ShadowdError
from shadowd.domain.text import shadowd_command
from shadowd.domain.types import frozen
from shadowd.hosts.host import Host
from shadowd.hosts.install import Launch, output_of

_NEW_STARTERS = {
    "guard": "Nothing stops a call that would destroy your work.",
    "open-findings": "Nothing stops a commit or a push that holds an open finding.",
}
"""Starter Shadows that older versions did not install. A missing one gets a warning."""


class Health(StrEnum):
    OK = auto()
    WARNING = auto()
    ERROR = auto()


@frozen
class HealthNote:
    """One line of the diagnosis."""

    topic: str
    message: str
    fix: str | None = None
    """None if there is nothing to fix, or if the message itself says what to do."""
    health: Health = Health.WARNING
    is_advice: bool = False
    """True for a warning that stops nothing from working, which `status` leaves out."""


def check_folders(home: Home) -> Iterator[HealthNote]:
    for folder in dict.fromkeys((home.config_dir, home.state_dir)):
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
            yield HealthNote("home", str(folder), health=Health.OK)
        else:
            fix = "Make it a folder that you can write to, or choose another with --home."
            yield HealthNote("home", f"shadowd cannot write in {nearest}.", fix, Health.ERROR)


def starter_notes(home: Home) -> Iterator[HealthNote]:
    """Name the starter Shadows that shadowd's home folder lacks, and an outdated reviewer."""
    present, folder = by_id(Library(home).home_snapshot().definitions), Launch.current(home).home
    uses_starters = any(name in present for name in STARTERS)
    for name in STARTERS:
        if present and name not in present:
            fields, _body = gallery_entry(name)
            about = STARTER_SENDS if name == STARTER_REVIEW else fields["description"]
            health = Health.OK
            if uses_starters and name in _NEW_STARTERS:
                about, health = _NEW_STARTERS[name], Health.WARNING
            message = f"The starter {name} is not in this home. {about}"
            fix = shadowd_command(["add", name], folder)
            yield HealthNote("starters", message, fix, health, is_advice=True)
    if (update := starter_update(home)) and not update.is_edited:
        message = f"{STARTER_REVIEW} is from an older version, and reports at most three findings."
        fix = shadowd_command(["init", "--update"], folder)
        yield HealthNote("starters", message, fix, is_advice=True)


def has_adapter(host: Host) -> bool:
    """Say whether shadowd is installed in the host. A damaged adapter counts as installed."""
    try:
        return host.installed() is not None
    except ShadowdError:
        return True


def check_adapter(host: Host, home: Home) -> Iterator[HealthNote]:
    try:
        if launch := host.installed():
            yield from _check_launch(host, launch, home)
    except ShadowdError as error:
        fix = shadowd_command(["install", host.name], Launch.current(home).home)
        yield HealthNote(host.name, str(error), fix, Health.ERROR)


def _check_launch(host: Host, launch: Launch, home: Home) -> Iterator[HealthNote]:
    topic, fix = host.name, shadowd_command(["install", host.name], launch.home)
    if not shutil.which(launch.python):
        yield HealthNote(topic, f"It starts {launch.python}, which is gone.", fix, Health.ERROR)
        return
    version = output_of(Launch(launch.python).argv("--version")).split()[-1:]
    plan = host.install(launch)
    if version != [__version__]:
        yield HealthNote(topic, f"It starts another shadowd, in {launch.python}.", fix)
    elif plan.steps:
        message = (
            "The adapter is out of date, damaged or disabled, so the guard and your rules may "
            f"stop nothing. The repair's first step is: {plan.steps[0]}"
        )
        yield HealthNote(topic, message, fix, Health.ERROR)
    else:
        yield HealthNote(topic, "installed", health=Health.OK)
    if launch.home and launch.home != home.config_dir:
        look = shadowd_command(["doctor"], launch.home)
        yield HealthNote(topic, f"It uses another home, {launch.home}.", look)
    for task in plan.left_to_do:
        yield HealthNote(topic, task)
