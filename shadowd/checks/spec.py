"""Defines a check and the view that it is given, and finds a check by its name."""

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
from shadowd.domain.findings import Finding
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Alert, Hint
from shadowd.domain.shadow import Shadow
from shadowd.domain.snapshots import Loss
from shadowd.domain.types import frozen

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


class Need(StrEnum):
    """What a check needs besides the entries. A check with any need runs in a thread."""

    CHANGES = auto()
    FILES = auto()
    THREAD = auto()
    """The check needs no extra data, but may be too slow for the event loop."""


class CheckView:
    """The input of a check: the session's recent history, and what is new since its last run."""

    def __init__(
        self,
        shadow: Shadow,
        triggers: Collection[Trigger],
        facts: Facts,
        *,
        differ: Differ | None = None,
        workspace: Workspace | None = None,
        restore_command: str = "shadowd restore",
        has_agent: bool = True,
    ) -> None:
        self.shadow = shadow
        self.triggers = triggers
        self.facts = facts
        self.workspace = workspace
        """The project's files. It is None without `Need.FILES`, or if the folder is unknown."""
        self.restore_command = restore_command
        """The `shadowd restore` command to show the agent, with any options that it needs."""
        self.has_agent = has_agent
        """False in `shadowd review`, where a person reads the text and no entry can be cited."""
        self._differ = differ

    @property
    def entries(self) -> Sequence[Entry]:
        return self.facts.entries

    @property
    def changes(self) -> Changes:
        """The agent's net changes since this check's last run."""
        return self._net(self.facts.new_changes)

    def changes_after(self, seq: int) -> Changes:
        """Returns the net changes made by the calls after entry number `seq`."""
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
    """The name that a definition writes after `check:`."""
    triggers: Sequence[Trigger]
    """The default triggers, for a definition that names none."""
    run: Callable[[CheckView], Iterable[Finding | Hint | Alert]]
    needs: Collection[Need] = ()
    still_sees: Callable[[CheckView, Finding, str], bool] | None = None
    """Decides whether an open finding's fault is still there, given the text of its file. If this
    is None, the fault counts as present while the file holds the quoted lines."""


ENTRY_POINTS = "shadowd.checks"
# Each built-in check is the `SPEC` in the module of the same name.
BUILT_IN = (
    "false-completion",
    "stuck-loop",
    "test-tampering",
    "phantom-file",
    "secret-leak",
    "lost-work",
)
BEFORE_TOOL_CHECKS = ("guard", "open-findings")
"""These checks decide on a tool call before it runs. Their `run` function does nothing."""


@cache
def find_check(name: str) -> CheckSpec:
    """Finds a built-in or installed check. Its errors are worded for the `check` field."""
    if name in BUILT_IN:
        return _built_in(name)
    if name in BEFORE_TOOL_CHECKS:
        return CheckSpec(name, [Trigger.BEFORE_TOOL], run=lambda _view: ())
    installed = _installed()
    if name not in installed.names:
        known = ", ".join([*BUILT_IN, *BEFORE_TOOL_CHECKS, *sorted(installed.names)])
        raise InvalidInputError(
            f"{name[:80]!r} is no installed check; write one of {known}, or install its package"
        )
    source = installed[name]
    try:
        spec = source.load()
    except (Exception, SystemExit) as error:
        cause = f"{source.value} raised {type(error).__name__}"
        raise InvalidInputError(f"cannot be loaded ({cause}); reinstall its package") from None
    if not isinstance(spec, CheckSpec):
        raise InvalidInputError(f"cannot be loaded: {source.value} should be a CheckSpec")
    # Another package's check may be slow, so it never runs on the event loop.
    return replace(spec, needs=(*spec.needs, Need.THREAD))


def spec_for(check: str | None) -> CheckSpec:
    """Returns the named check, or the `pattern` check for a Shadow that names none."""
    return _built_in("pattern") if check is None else find_check(check)


@cache
def _built_in(name: str) -> CheckSpec:
    spec: CheckSpec = importlib.import_module(f"shadowd.checks.{name.replace('-', '_')}").SPEC
    return spec


def _installed() -> "EntryPoints":
    """Lists other packages' checks. The import is late because it would slow the start."""
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)
