"""Runs blocking work in threads, and gives long work a deadline to check."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

_GIL_HOLD_SECONDS = 0.0005


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._last_yield = time.monotonic()
        self._end = self._last_yield + seconds

    def expire(self) -> None:
        self._end = 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the clock during a wait that has a time limit of its own."""
        began = time.monotonic()
        yield
        self._end += time.monotonic() - began

    def passed(self) -> bool:
        """Whether the time is up."""
        # `sleep(0)` releases the GIL. Otherwise the event loop would wait 5 ms for the GIL after
        # each system call.
        now = time.monotonic()
        if now - self._last_yield > _GIL_HOLD_SECONDS:
            time.sleep(0)
            self._last_yield = time.monotonic()
        return now >= self._end


_Result = TypeVar("_Result")

_THREADS = 2
_BRIEF = trio.lowlevel.RunVar[trio.CapacityLimiter]("brief work")
_SCANS = trio.lowlevel.RunVar[trio.CapacityLimiter]("scans")


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Runs brief work in a thread. Cancelling returns at once, and lets the thread finish."""
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=_limiter(_BRIEF))


async def scan(work: Callable[[Deadline], _Result], seconds: float) -> _Result:
    """Runs long work, such as a search of the whole project, in a thread with a deadline."""
    # Scans have their own queue, so they do not delay brief work. Cancelling expires the deadline.
    async with _limiter(_SCANS):
        deadline = Deadline(seconds)
        try:
            return await trio.to_thread.run_sync(work, deadline, abandon_on_cancel=True)
        finally:
            deadline.expire()


def _limiter(variable: "trio.lowlevel.RunVar[trio.CapacityLimiter]") -> trio.CapacityLimiter:
    try:
        return variable.get()
    except LookupError:
        variable.set(limiter := trio.CapacityLimiter(_THREADS))
        return limiter
