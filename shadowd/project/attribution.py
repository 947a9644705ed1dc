"""Decides whether the agent or someone else changed a file, by when the file was last written."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from shadowd.domain.snapshots import Author, AuthorPeriod

_MOST_PERIODS = 1000


@dataclass(slots=True)
class Attribution:
    by_agent: set[str] = field(default_factory=set)
    by_others: set[str] = field(default_factory=set)
    late: set[str] = field(default_factory=set)
    """The files written after the snapshot was requested. The next snapshot finds their author."""
    mixed: set[str] = field(default_factory=set)
    """The files that may hold changes by both the agent and others, because no snapshot was taken
    in between."""


class AuthorTimeline:
    """Records when the agent was working and when others were, since the last good snapshot.

    There are several periods if snapshots fell behind or failed.
    """

    def __init__(self) -> None:
        self.periods: list[AuthorPeriod] = []
        self.edited: set[str] = set()
        self._folded: set[str] = set()

    @property
    def has_agents_time(self) -> bool:
        return any(period.author is Author.AGENT for period in self.periods)

    def add(self, periods: Iterable[AuthorPeriod], edited: Collection[str] = ()) -> None:
        self.periods = [*self.periods, *periods][-_MOST_PERIODS:]
        self.edited.update(edited)
        self._folded.update(path.casefold() for path in edited)

    def attribute(
        self,
        into: Attribution,
        path: str,
        time: float | None,
        *,
        is_deleted: bool,
        is_claimed: bool,
    ) -> None:
        """Adds a changed path to the matching set of `into`.

        `time` is when the file was written, or None if that is unknown. `is_claimed` means that
        another session has reported the change as its own.
        """
        period = next((it for it in self.periods if time is None or time < it.end), None)
        if time is None or (is_deleted and period is None):
            is_agents = self.has_agents_time
        elif is_deleted and period:
            # A deleted file's time comes from its folder, which may have changed again since. So
            # the agent gets the deletion if it was working at any point up to that time.
            is_agents = any(
                it.author is Author.AGENT and it.end <= period.end for it in self.periods
            )
        else:
            is_agents = period is not None and period.author is Author.AGENT
        is_named = self._is_named(path.casefold()) and (period is not None or is_deleted)
        if is_named or (is_agents and not is_claimed):
            into.by_agent.add(path)
        elif period is None and not is_claimed:
            into.late.add(path)
        else:
            into.by_others.add(path)
        handovers = (it for it in self.periods if it.author is Author.OTHERS is not it.then)
        if time is not None and any(time >= handover.end for handover in handovers):
            into.mixed.add(path)

    def _is_named(self, path: str) -> bool:
        """Whether an edit call named this path, or a folder above it."""
        return bool(path) and (path in self._folded or self._is_named(path.rpartition("/")[0]))
