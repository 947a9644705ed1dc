"""The daemon: its sessions, and their beginning and end."""

import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from typing import TYPE_CHECKING

import trio

from shadowd.core.effects import DrainDone
from shadowd.daemon.executor import Executor
from shadowd.daemon.live import LiveSession
from shadowd.daemon.resources import Recorder, ReplaySetup, Resources
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Reason
from shadowd.domain.errors import LimitError, Problem, UnavailableError
from shadowd.domain.host import HostTraits
from shadowd.domain.ports import HostLink
from shadowd.protocol.events import EventHead, shadow_event
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.runs.spending import Spending
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.definitions.changes import ChangeProposals

MAX_SESSIONS = 1024
_CLOSE_SECONDS = 0.5


class Daemon:
    def __init__(
        self,
        nursery: trio.Nursery,
        home: Home,
        host: HostLink,
        *,
        seed: int | None,
        recorder: Recorder | None,
        replay: ReplaySetup | None,
    ) -> None:
        self._library = Library(home)
        self._seed = seed
        self.store = None if replay else Store(home.state_dir, self._warn)
        self.resources = Resources(
            nursery=nursery,
            home=home,
            host=host,
            catalog=replay.catalog if replay else self._library.catalog,
            journal=replay.journal if replay else self.store,
            spending=Spending(self.store),
            recorder=recorder,
            replay=replay,
            on_problem=self._warn,
            default_cwd=None if replay else _working_directory(),
        )
        self.executor = Executor(self.resources)
        self.sessions: dict[str, LiveSession] = {}
        self.problems: dict[str, Problem] = {}
        self.client = "unknown"
        self.traits = HostTraits(shows_reports=replay is None)
        self.initialized = False
        self.closed = trio.Event()
        self.dropped_events: Callable[[], int] = lambda: 0
        if self.store:
            self._library.ensure_config()
            self.store.prune(time.time(), self._library.catalog(None).config.store_retention_days)

    @cached_property
    def changes(self) -> "ChangeProposals":
        from shadowd.definitions.changes import ChangeProposals

        return ChangeProposals(self._library)

    def session(self, session_id: str, cwd: str | None = None) -> LiveSession:
        """Opens it, in `cwd` or else the daemon's own folder, if it is new."""
        if live := self.sessions.get(session_id):
            return live
        if self.closed.is_set():
            raise UnavailableError("The daemon is shutting down.")
        if len(self.sessions) >= MAX_SESSIONS:
            raise LimitError(
                f"At most {MAX_SESSIONS} sessions may be open. Close one with session_end."
            )
        live = self.sessions[session_id] = LiveSession(
            session_id,
            self.resources,
            self.executor,
            client=self.client,
            traits=self.traits,
            seed=self._seed,
            cwd=cwd or self.resources.default_cwd,
        )
        return live

    def diagnose(self, problem: Problem, session_id: str) -> None:
        """Tell the host, without opening a session for it."""
        if live := self.sessions.get(session_id):
            live.announcer.announce(problem)
            return
        head: EventHead = {"session_id": session_id, "epoch": 0, "running": 0, "indicator": "🐙"}
        self.resources.host.notify("shadow-event", shadow_event(head, problem), droppable=True)

    async def drain_and_close(self, seconds: float | None) -> None:
        """With None, each session gets its own `headless_drain_seconds`."""
        async with trio.open_nursery() as nursery:
            for live in list(self.sessions.values()):
                configured = live.catalog.config.headless_drain_seconds
                nursery.start_soon(_drain, live, configured if seconds is None else seconds)
        self.close()

    def close(self) -> None:
        self.closed.set()
        while self.sessions:
            self.sessions.popitem()[1].close(Reason.DAEMON_SHUTDOWN)

    def _warn(self, problem: Problem) -> None:
        """The problem is the daemon's, and the newest session's person is told of it."""
        self.problems[problem.path or problem.message[:40]] = problem
        self.diagnose(problem, next(reversed(self.sessions), DEFAULT_SESSION))


@contextlib.asynccontextmanager
async def open_daemon(
    home: Home,
    host: HostLink,
    *,
    seed: int | None = None,
    recorder: Recorder | None = None,
    replay: ReplaySetup | None = None,
) -> AsyncIterator[Daemon]:
    """Leaving cancels all runs, and moves the reports that still wait to the inbox."""
    async with trio.open_nursery() as nursery:
        daemon = Daemon(nursery, home, host, seed=seed, recorder=recorder, replay=replay)
        try:
            yield daemon
        finally:
            daemon.close()
            nursery.cancel_scope.cancel()
            with trio.CancelScope(shield=True):
                if daemon.store:
                    await daemon.store.aclose(_CLOSE_SECONDS)
                await daemon.executor.aclose()


async def _drain(live: LiveSession, seconds: float) -> None:
    outcome = live.drain(seconds, takes=False)
    done = outcome if isinstance(outcome, DrainDone) else await outcome()
    if not done.quiet and seconds:
        live.close(Reason.HEADLESS_DRAIN_TIMEOUT)


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None
