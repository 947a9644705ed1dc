"""When a replay's next event happens."""

import trio

from shadowd.daemon.daemon import Daemon

_LONGEST_IDLE_SECONDS = 10
_EVENTS_PER_CHECKPOINT = 100
# The runs' own timeouts end the wait long before this.
_DRAIN_SECONDS = 86_400


class Pace:
    """With a `speed`, the recorded times hold. Otherwise each turn waits for its runs."""

    def __init__(self, daemon: Daemon, speed: float | None) -> None:
        self._daemon = daemon
        self._speed = speed
        self._clock: float | None = None
        self._events = 0

    async def before(self, at: float | None) -> None:
        self._events += 1
        if self._events % _EVENTS_PER_CHECKPOINT == 0:
            await trio.lowlevel.checkpoint()
        if self._speed is None or at is None:
            return
        if self._clock is not None and at > self._clock:
            await self._sleep((at - self._clock) / self._speed)
        self._clock = max(at, self._clock or at)

    async def after_turn(self) -> None:
        if self._clock is None:
            await self.settle()

    async def settle(self) -> None:
        """Wait until every run has ended and its reports have gone out."""
        for live in list(self._daemon.sessions.values()):
            # A running Shadow has a timeout, and a waiting report has its batch window.
            is_busy = live.core.deadline is not None
            if is_busy and callable(wait := live.drain(_DRAIN_SECONDS, takes=False)):
                await wait()

    async def _sleep(self, seconds: float) -> None:
        """The person's lunch break changes nothing once no run is left, and is cut short."""
        end = trio.current_time() + seconds
        while True:
            await trio.sleep_until(min(end, trio.current_time() + _LONGEST_IDLE_SECONDS))
            idle = all(live.view.is_quiet for live in self._daemon.sessions.values())
            if idle or trio.current_time() >= end:
                return
