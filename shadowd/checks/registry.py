"""Finds a check by its name: ours, or one that another package has installed."""

import importlib
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from shadowd.checks.spec import CheckSpec, Need
from shadowd.domain.errors import InvalidInputError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINTS = "shadowd.checks"
# Each is the `SPEC` of the module of the same name.
BUILT_IN = (
    "false-completion",
    "stuck-loop",
    "test-tampering",
    "phantom-file",
    "secret-leak",
    "lost-work",
)


@cache
def find_check(name: str) -> CheckSpec:
    """Raises `InvalidInputError`, worded as a fault of the `check` field."""
    if name in BUILT_IN:
        return _ours(name)
    installed = _installed()
    if name not in installed.names:
        known = ", ".join([*BUILT_IN, *sorted(installed.names)])
        raise InvalidInputError(
            f"{name[:80]!r} is no installed check; write one of {known}, or install its package"
        )
    source = installed[name]
    try:
        spec = source.load()
    except Exception as error:
        cause = f"{source.value} raised {type(error).__name__}"
        raise InvalidInputError(f"cannot be loaded ({cause}); reinstall its package") from None
    if not isinstance(spec, CheckSpec):
        raise InvalidInputError(f"cannot be loaded: {source.value} should be a CheckSpec")
    # Nobody has measured it, and the event loop must stay free.
    return replace(spec, needs=(*spec.needs, Need.THREAD))


def spec_for(check: str | None) -> CheckSpec:
    """A model-free Shadow that names no check has a `pattern`."""
    return _ours("pattern") if check is None else find_check(check)


@cache
def _ours(name: str) -> CheckSpec:
    spec: CheckSpec = importlib.import_module(f"shadowd.checks.{name.replace('-', '_')}").SPEC
    return spec


def _installed() -> "EntryPoints":
    """Imported late: reading every package's metadata would slow the start."""
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)
