"""What a check is, and what it is given."""

import importlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from functools import cache
from typing import TYPE_CHECKING

from shadowd.domain.change_log import Change, Differ, net_changes
from shadowd.domain.changes import Changes
from shadowd.domain.codes import Trigger
from shadowd.domain.entries import Entry, Facts
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Alert, Finding, Hint
from shadowd.domain.shadow import Shadow
from shadowd.domain.snapshots import Loss
from shadowd.domain.types import frozen

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


class Need(StrEnum):
    """What a check reads besides the entries. Reading it may block, so that takes a thread."""

    CHANGES = auto()
    FILES = auto()
    THREAD = auto()
    """Its own work may be slow."""


class CheckView:
    """What has happened since this check's last run, and the recent past before that."""

    def __init__(
        self,
        shadow: Shadow,
        triggers: Collection[Trigger],
        facts: Facts,
        *,
        differ: Differ | None = None,
        workspace: Workspace | None = None,
        restore_command: str = "shadowd restore",
    ) -> None:
        self.shadow = shadow
        self.triggers = triggers
        self.facts = facts
        self.workspace = workspace
        """The project's files, with `Need.FILES` and a known folder."""
        self.restore_command = restore_command
        """How the agent's shell calls `restore` on this home."""
        self._differ = differ

    @property
    def entries(self) -> Sequence[Entry]:
        return self.facts.entries

    @property
    def changes(self) -> Changes:
        """The agent's net changes since this check's last run."""
        return self._net(self.facts.new_changes)

    def changes_after(self, seq: int) -> Changes:
        """The net changes that the calls after this entry made."""
        return self._net([change for change in self.facts.changes if change.seq > seq])

    @property
    def losses(self) -> list[Loss]:
        """The uncommitted work that has been thrown away since this check's last run."""
        return [new.what for new in self.facts.new_changes if isinstance(new.what, Loss)]

    def _net(self, log: Sequence[Change]) -> Changes:
        partial = not self.facts.has_snapshots
        return net_changes(log, self._differ, partial=partial) if log else Changes((), partial)


@frozen
class CheckSpec:
    name: str
    """What a definition writes after `check:`."""
    triggers: Sequence[Trigger]
    """For a definition that names none."""
    run: Callable[[CheckView], Iterable[Finding | Hint | Alert]]
    needs: Collection[Need] = ()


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
