"""The clock that long work in a thread keeps an eye on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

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
