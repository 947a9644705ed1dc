"""Tracks how much of the session each Shadow has reviewed, and so what is new to it.

Each Shadow has a cursor, which only a completed run advances. So the next run covers the work that
a cancelled run missed, and nothing is reviewed twice. If a run had no budget or time for some
files, those files are saved for the next run.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from shadowd.core.context import SessionContext
from shadowd.domain.change_log import Change, changed_paths
from shadowd.domain.codes import Outcome
from shadowd.domain.entries import Facts, Record
from shadowd.domain.paths import is_absolute
from shadowd.domain.runs import Run, Unread
from shadowd.domain.shadow import Shadow, Sight


class Cursor(NamedTuple):
    """A position in the session: the number of entries, changes and hints before it."""

    seq: int = 0
    changes: int = 0
    hints: int = 0


class _Leftover(NamedTuple):
    changes: tuple[Change, ...] = ()
    pieces_read: tuple[str, ...] = ()


class Coverage:
    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self.at_prompt = Cursor()
        self._completed: dict[str, Cursor] = {}
        self._passed: dict[str, Cursor] = {}
        """Where each command last passed. Its next run gets all files that changed since then."""
        self._left: dict[str, _Leftover] = {}

    def through(self, seq: int, settled_seq: int | None = None) -> Cursor:
        """The cursor at entry `seq`. If `settled_seq` is given, later entries are still counted as
        new."""
        changes, hints = self._context.change_log.count_through(seq), self._context.hint_count
        return Cursor(seq if settled_seq is None else settled_seq, changes, hints)

    def of(self, shadow: Shadow) -> Cursor:
        return self._completed.get(shadow.id, self.at_prompt)

    def configure(self) -> None:
        """Apply new definitions. A new or re-enabled Shadow starts at the current prompt."""
        wanted = [shadow.id for shadow in self._context.shadows.values() if shadow.enabled]
        self._completed = {key: self._completed.get(key, self.at_prompt) for key in wanted}
        self._passed = {key: self._passed.get(key, self.at_prompt) for key in wanted}
        self._left = {key: left for key, left in self._left.items() if key in wanted}

    def skip_to(self, seq: int, shadows: Iterable[Shadow]) -> None:
        cursor = self.through(seq)
        for shadow in shadows:
            self._completed[shadow.id] = self._passed[shadow.id] = cursor
            self._left.pop(shadow.id, None)

    def skip_entries(self, shadows: Iterable[Shadow]) -> None:
        """Treat all entries so far as seen by these Shadows. File changes still count as new."""
        for shadow in shadows:
            self._completed[shadow.id] = self.of(shadow)._replace(seq=self._context.trajectory.seq)

    def unreviewed(self) -> list[Change]:
        """The changes that a model or command Shadow should have reviewed and has not."""
        context = self._context
        reviewers = (it for it in context.shadows.values() if it.enabled and it.waits_for_change)
        due = [it for it in reviewers if it.id not in context.muted and self.is_due(it)]
        oldest = min((self.of(shadow).changes for shadow in due), default=context.change_log.count)
        left = (change for shadow in due for change in self._leftover(shadow).changes)
        distinct = {id(change): change for change in (*left, *context.change_log.since(oldest))}
        return sorted(distinct.values(), key=lambda change: change.seq)

    def unreviewed_by(self, shadow: Shadow) -> list[Change]:
        """The changes to watched files that none of the Shadow's completed runs has covered."""
        new = self._context.change_log.since(self.of(shadow).changes)
        changes = (*self._leftover(shadow).changes, *new)
        paths = set(filter(shadow.watches, changed_paths(changes)))
        return [change for change in changes if change.what.path in paths]

    def complete(self, shadow: Shadow, through: Cursor, outcome: Outcome) -> None:
        self._completed[shadow.id] = furthest(self.of(shadow), through)
        if outcome is not Outcome.REPORT:
            self._passed[shadow.id] = through

    def is_due(self, shadow: Shadow, since: Cursor | None = None) -> bool:
        """Whether a watched file has changed after `since` (by default, the last completed run)."""
        changed = changed_paths(self._context.change_log.since((since or self.of(shadow)).changes))
        if since is None:
            changed += changed_paths(self._leftover(shadow).changes)
        if self._context.setting.cwd or self._context.setting.recorded_cwd:
            return any(shadow.watches(path) for path in changed if not is_absolute(path))
        return any(shadow.watches(path.lstrip("/")) for path in changed)

    def keep_unread(self, run: Run, unread: Unread | None) -> None:
        """Save the changes that a completed run did not read, so that the next run gets them."""
        seen = set(map(id, run.view.changes))
        others = (it for it in self._leftover(run.shadow).changes if id(it) not in seen)
        left = set(unread.left if unread else ())
        changes = (*others, *(it for it in run.view.changes if it.what.path in left))
        self._left[run.shadow.id] = _Leftover(changes, unread.pieces_read if unread else ())

    def _leftover(self, shadow: Shadow) -> _Leftover:
        return self._left.get(shadow.id, _Leftover())

    def with_changes(
        self, view: Record | Facts, shadow: Shadow, since: Cursor, through: Cursor
    ) -> Record | Facts:
        context, change_log = self._context, self._context.change_log
        new = change_log.since(since.changes)[: max(0, through.changes - since.changes)]
        if isinstance(view, Facts):
            known = change_log.log[: len(change_log.log) - (change_log.count - through.changes)]
            if shadow.part.tests_files:
                known = change_log.since(self._passed.get(shadow.id, since).changes)
            return Facts(
                view.entries, since.seq, view.complete, known, new, change_log.sees_all_changes
            )
        if shadow.part.reads_changes:
            # A manual run covers the whole prompt, so `new` may already include leftover changes.
            left, known_ids = self._leftover(shadow), set(map(id, new))
            view = replace(
                view,
                changes=[*(it for it in left.changes if id(it) not in known_ids), *new],
                has_snapshots=change_log.sees_all_changes,
                pieces_read=left.pieces_read,
            )
        if Sight.HINTS in shadow.model_part.sees and (unseen := through.hints - since.hints):
            view = replace(view, hints=tuple(context.hints)[-unseen:])
        return view


def furthest(one: Cursor, other: Cursor) -> Cursor:
    return Cursor(*map(max, one, other))
