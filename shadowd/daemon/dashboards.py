"""Shows the open sessions to dashboards, and carries out what a person asks for there."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import trio

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.live import LiveSession
from shadowd.daemon.methods import findings, runs
from shadowd.domain.change_log import changed_paths
from shadowd.domain.errors import ConflictError, NotFoundError, ShadowdError, UnavailableError
from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import RunStarted
from shadowd.domain.runs import RunLabel
from shadowd.domain.text import one_line
from shadowd.intake.shapes import well_formed
from shadowd.masking.text import mask
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.params import RunIdParams, RunParams, SessionParams
from shadowd.store import live
from shadowd.store.live import DashboardAction
from shadowd.store.store import Store

_IDLE_POLL_SECONDS = 1
_WATCHED_POLL_SECONDS = 0.1
_FILES_NAMED = 12
_PATH_CHARS = 120


class Presence:
    """Writes an open session's state and running reviews to the store, for dashboards to read."""

    def __init__(self, store: Store, session: LiveSession) -> None:
        self._store = store
        self._session = session
        self._written: live.OpenSession | None = None
        self._state = live.SessionState("")
        self._changes_seen = 0
        self._files: dict[str, None] = {}
        """The changed files, with the latest last."""

    def observe(self, event: events.Event, effects: Sequence[Effect]) -> None:
        store, view, label = self._store, self._session.view, self._session.announcer.label
        if type(event) in (events.Described, events.PauseSet):
            cwd = view.setting.cwd and well_formed(view.setting.cwd)
            if (state := live.OpenSession(label, cwd, view.paused)) != self._written:
                self._written = state
                store.write(lambda db: live.write_open(db, store.daemon, state))
        elif type(event) is events.Closed:
            store.write(lambda db: live.write_closed(db, label.id))
        self._write_state(has_moved=type(event) is events.Described)
        for effect in effects:
            if (
                type(effect) is RunStarted
                and not view.shadows[effect.run.shadow_id].part.is_instant
            ):
                self._write_review(label, effect.run)

    def _write_state(self, *, has_moved: bool) -> None:
        view, announcer, state = self._session.view, self._session.announcer, self._state
        if has_moved or view.change_count != self._changes_seen:
            state = self._with_latest_changes(state)
        line = announcer.status_line_data
        queued = tuple((run.shadow_id, run.run_id) for run in view.queued)
        if (state.status_line, state.queued) != (line["text"], queued):
            state = replace(
                state, review_state=line["state"], status_line=line["text"], queued=queued
            )
        if state != self._state:
            self._state = state
            self._store.write(partial(live.write_state, session=announcer.label.id, state=state))

    def _with_latest_changes(self, state: live.SessionState) -> live.SessionState:
        view = self._session.view
        for path in changed_paths(view.changes_since(self._changes_seen)):
            self._files.pop(path, None)
            self._files[path] = None
        self._changes_seen = view.change_count
        latest = islice(reversed(self._files), _FILES_NAMED)
        return replace(
            state,
            tree=well_formed(self._session.work_setting.root or ""),
            files=tuple(one_line(mask(path), _PATH_CHARS) for path in latest),
            file_count=len(self._files),
        )

    def _write_review(self, session: SessionLabel, run: RunLabel) -> None:
        at = time.time()
        self._store.write(lambda db: live.write_review(db, self._store.daemon, session, at, run))


async def answer_dashboards(daemon: Daemon, store: Store) -> None:
    """Poll the file that dashboards touch. While no page is open, that is one `stat` a second."""
    state_dir = daemon.services.home.state_dir
    handled_at = touched_at = 0.0
    await trio.sleep(_WATCHED_POLL_SECONDS)
    store.write(partial(live.close_dead_sessions, state_dir=state_dir))
    while True:
        with suppress(OSError, UnavailableError):
            touched_at = os.stat(state_dir / live.BELL).st_mtime
            if touched_at != handled_at:
                for request in await store.query(lambda db: live.take_requests(db, store.daemon)):
                    refusal = await _try_request(daemon, request)
                    daemon.services.background.run_deferred()
                    store.write(partial(live.answer_request, request=request.id, refusal=refusal))
                handled_at = touched_at
                for session in list(daemon.sessions.values()):
                    await session.count_findings()
        is_watched = abs(time.time() - touched_at) < 2 * live.RING_SECONDS
        await trio.sleep(_WATCHED_POLL_SECONDS if is_watched else _IDLE_POLL_SECONDS)


async def _try_request(daemon: Daemon, request: live.DashboardRequest) -> str:
    """Returns why the request was refused, or an empty string if it was carried out."""
    try:
        if isinstance(outcome := _carry_out(daemon, request), Later):
            await outcome.wait()
    except ShadowdError as error:
        return str(error)
    return ""


def _carry_out(daemon: Daemon, request: live.DashboardRequest) -> object:
    names = {each.announcer.label.id: each.id for each in daemon.sessions.values()}
    if (name := names.get(request.session)) is None:
        raise NotFoundError("This session has ended.")
    view = daemon.session(name).view
    match request.action:
        case DashboardAction.FIX:
            fix = partial(_hand_over, daemon, daemon.session(name), request.subject.split())
            return Later(fix, in_order=True)
        case DashboardAction.PAUSE:
            return runs.pause(daemon, SessionParams(session_id=name))
        case DashboardAction.RESUME:
            return runs.resume(daemon, SessionParams(session_id=name))
        case DashboardAction.RUN:
            return runs.run(daemon, RunParams(session_id=name, shadow_id=request.subject))
        case DashboardAction.CANCEL:
            unended = [*(run.id for run in view.running), *(run.run_id for run in view.queued)]
            if request.subject not in unended:
                raise ConflictError("That review has already ended.")
            return runs.cancel(daemon, RunIdParams(session_id=name, run_id=request.subject))
        case DashboardAction.RETRY:
            # The session remembers only its latest runs, so an older one is asked for afresh.
            run_id, _, shadow_id = request.subject.partition(" ")
            if any(ended.run.id == run_id for ended in view.recent_runs):
                return runs.retry(daemon, RunIdParams(session_id=name, run_id=run_id))
            return runs.run(daemon, RunParams(session_id=name, shadow_id=shadow_id))


async def _hand_over(daemon: Daemon, session: LiveSession, ids: Sequence[str]) -> None:
    if session.view.traits.pulls:
        raise UnavailableError(
            "This agent takes findings only with a prompt. Send it: "
            + " ".join(("shadow fix", *ids))
        )
    session.announcer.deliver(await findings.hand_over(daemon, session, ids))
