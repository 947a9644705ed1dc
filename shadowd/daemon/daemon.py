"""The daemon, which opens and closes sessions."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from shadowd.core import events
from shadowd.core.effects import DrainDone
from shadowd.daemon.live import LiveSession, Resources
from shadowd.definitions.library import Library
from shadowd.domain.codes import Reason
from shadowd.domain.errors import LimitError, Problem, UnavailableError
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.protocol.events import EventHead, shadow_event
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.definitions.changes import ChangeProposals

MAX_SESSIONS = 1024
_CLOSE_SECONDS = 0.5


class Daemon:
    def __init__(self, resources: Resources, library: Library, traits: HostTraits) -> None:
        self.resources = resources
        self.services = resources.services
        self.sessions: dict[str, LiveSession] = {}
        self.problems: dict[str, Problem] = {}
        self.client = "unknown"
        self.traits = traits
        self.initialized = False
        self.closed = trio.Event()
        self._library = library
        self._ended: list[LiveSession] = []
        """The sessions that the host has ended, and whose `carry` reviews may still run."""

    @cached_property
    def changes(self) -> "ChangeProposals":
        from shadowd.definitions.changes import ChangeProposals

        return ChangeProposals(self._library)

    def session(self, session_id: str, cwd: str | None = None) -> LiveSession:
        """Return the session. A new one is opened in `cwd`, or else in the daemon's own folder."""
        if live := self.sessions.get(session_id):
            return live
        if self.closed.is_set():
            raise UnavailableError("The daemon is shutting down.")
        if len(self.sessions) >= MAX_SESSIONS:
            raise LimitError(
                f"At most {MAX_SESSIONS} sessions may be open. Close one with session_end."
            )
        live = LiveSession(session_id, self.resources, self.client, self.traits)
        live.describe(AgentEnvironment(cwd=cwd or self.resources.default_cwd))
        self.sessions[session_id] = live
        return live

    def end_session(self, session_id: str) -> None:
        if live := self.sessions.pop(session_id, None):
            live.feed(events.Left())
            self._ended = [each for each in (*self._ended, live) if not each.is_closed]

    def diagnose(self, problem: Problem, session_id: str) -> None:
        """Tell the host about a problem, without opening a session for it."""
        if live := self.sessions.get(session_id):
            live.announcer.announce(problem)
            return
        head: EventHead = {"session_id": session_id, "epoch": 0, "running": 0, "indicator": "🐙"}
        self.services.host.notify("shadow-event", shadow_event(head, problem), droppable=True)

    def warn(self, problem: Problem) -> None:
        """Keep a problem that concerns the whole daemon, and announce it in the newest session."""
        self.problems[problem.path or problem.message[:40]] = problem
        self.diagnose(problem, next(reversed(self.sessions), DEFAULT_SESSION))

    async def drain_and_close(self, seconds: float | None) -> None:
        """If `seconds` is None, each session waits for its own `headless_drain_seconds`."""
        async with trio.open_nursery() as nursery:
            for live in [*self.sessions.values(), *self._ended]:
                configured = live.catalog.config.headless_drain_seconds
                nursery.start_soon(_drain, live, configured if seconds is None else seconds)
        self.close()

    def close(self) -> None:
        """Cancel all runs, and move the reports that still wait to the inbox."""
        self.closed.set()
        while self.sessions:
            self.sessions.popitem()[1].close(Reason.DAEMON_SHUTDOWN)
        while self._ended:
            self._ended.pop().close(Reason.DAEMON_SHUTDOWN)


@contextlib.asynccontextmanager
async def open_store(
    state_dir: Path, library: Library, warn: Callable[[Problem], None]
) -> AsyncIterator[Store]:
    """Open the store, and start to delete the rows older than `store_retention_days`."""
    store = Store(state_dir, warn)
    try:
        store.prune(time.time(), library.catalog(None).config.store_retention_days)
        yield store
    finally:
        with trio.CancelScope(shield=True):
            await store.aclose(_CLOSE_SECONDS)


async def _drain(live: LiveSession, seconds: float) -> None:
    outcome = live.drain(seconds, takes=False)
    done = outcome if isinstance(outcome, DrainDone) else await outcome()
    if not done.quiet and seconds:
        live.close(Reason.HEADLESS_DRAIN_TIMEOUT)
