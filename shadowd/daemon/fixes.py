"""Noticing that a report was fixed, also one from an earlier session in the same folder."""

import os
import sqlite3
from collections.abc import Collection, Sequence
from functools import cache, partial

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.core.view import SessionView
from shadowd.daemon.announcer import Announcer
from shadowd.domain import paths
from shadowd.domain.codes import Outcome
from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import RunEnded
from shadowd.store.fixes import note_command_passed, note_fixed, note_not_fixed, recent_quotes
from shadowd.store.store import Store


class FixWatcher:
    """The looking is done in the store's thread, so that it is finished before the store closes.

    Every other write waits for it, so it must start no process.
    """

    def __init__(self, store: Store, view: SessionView, announcer: Announcer) -> None:
        self._store = store
        self._view = view
        self._announcer = announcer
        self._changes_seen = 0
        self._has_quoted = False

    def observe(self, event: events.Event, effects: Sequence[Effect]) -> None:
        view, cwd, label = self._view, self._view.setting.cwd, self._announcer.label
        if isinstance(event, events.RunFinished):
            self._has_quoted |= any(e.path for f in event.result.findings for e in f.evidence)
            if event.result.outcome is Outcome.SILENT:
                self._hear_of_success(label, effects)
        changed: list[str] = []
        if view.change_count != self._changes_seen:
            changed += (change.what.path for change in view.changes_since(self._changes_seen))
            self._changes_seen = view.change_count
        if isinstance(event, events.SnapshotTaken) and event.observation:
            changed += event.observation.by_others
        # Without snapshots, what a script has changed shows only in the file.
        is_blind = self._has_quoted and not view.has_snapshots and type(event) is events.TurnEnded
        if cwd and (changed or (is_blind and not view.agent_is_working)):
            self._store.write(partial(_look, label, cwd, changed))

    def _hear_of_success(self, label: SessionLabel, effects: Sequence[Effect]) -> None:
        ended = next((effect for effect in effects if type(effect) is RunEnded), None)
        shadow = ended and self._view.shadows.get(ended.run.shadow_id)
        if shadow and shadow.part.tests_files:
            self._store.write(lambda db: note_command_passed(db, label.project, shadow.id))


def _look(label: SessionLabel, cwd: str, changed: Collection[str], db: sqlite3.Connection) -> None:
    """At the quotes from the changed files or, with none, at all of this session's."""
    if not (reports := recent_quotes(db, label.project)):
        return
    from shadowd.findings.quotes import contains_quote
    from shadowd.project.workspace import LocalWorkspace

    workspace = LocalWorkspace(label.project)
    read = cache(partial(workspace.read, even_ignored=True))

    def may_hold(path: str, quote: str) -> bool:
        text = read(path)
        return workspace.exists(path) if text is None else contains_quote(text, quote)

    @cache
    def touched(quoted: str) -> list[str]:
        return [path for path in changed if path and paths.same_file(path, paths.normal(quoted))]

    @cache
    def holds(quoted: str, quote: str) -> bool:
        # A quote's path starts in the folder of its own session, which the store does not know.
        places = {*touched(quoted), quoted, os.path.join(cwd, quoted)}
        return any(may_hold(path, quote) for path in places)

    gone, back = [], []
    for report in reports:
        is_own = report.session == label.id
        in_view = [it for it in report.quotes if (touched(it[0]) if changed else is_own)]
        if not report.is_fixed and not all(holds(*it) for it in in_view):
            gone.append(report.report_id)
        elif report.is_fixed and in_view and all(holds(*it) for it in report.quotes):
            # A stash or a reset may have taken the lines away only for a while.
            back.append(report.report_id)
    if gone:
        note_fixed(db, gone)
    if back:
        note_not_fixed(db, back)
