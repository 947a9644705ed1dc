"""Blocking work, off the event loop. Few threads run at once, since they share its GIL."""

from collections.abc import Callable
from typing import TypeVar

import trio

from shadowd.project.deadline import Deadline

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
