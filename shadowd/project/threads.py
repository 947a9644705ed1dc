"""Blocking work off the event loop, and the deadline that such work checks."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

_TURN_SECONDS = 0.0005


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._turn_began = time.monotonic()
        self._end = self._turn_began + seconds

    def expire(self) -> None:
        self._end = 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait that has a limit of its own."""
        began = time.monotonic()
        yield
        self._end += time.monotonic() - began

    def passed(self) -> bool:
        """Also gives way to the event loop, which else waits 5 ms for the GIL at each syscall."""
        now = time.monotonic()
        if now - self._turn_began > _TURN_SECONDS:
            time.sleep(0)
            self._turn_began = time.monotonic()
        return now >= self._end


_Result = TypeVar("_Result")

_THREADS = 2
_BRIEF = trio.lowlevel.RunVar[trio.CapacityLimiter]("brief work")
_SCANS = trio.lowlevel.RunVar[trio.CapacityLimiter]("scans")


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Cancelling returns at once and lets the work run out."""
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=_limiter(_BRIEF))


async def scan(work: Callable[[Deadline], _Result], seconds: float) -> _Result:
    """For work on a whole tree: it waits in its own queue, and cancelling ends its deadline."""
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
