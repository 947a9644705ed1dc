"""What a check is, and what it is given."""

from collections.abc import Callable, Collection, Iterable, Sequence
from enum import StrEnum, auto

from shadowd.domain.change_log import Change, Differ, net_changes
from shadowd.domain.changes import Changes
from shadowd.domain.codes import Trigger
from shadowd.domain.entries import Entry, Facts
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Alert, Finding, Hint
from shadowd.domain.shadow import Shadow
from shadowd.domain.snapshots import Loss
from shadowd.domain.types import frozen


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
