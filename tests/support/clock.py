"""Long waits on trio's simulated clock, beside processes and sockets that take real time."""

import time
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def skipping(mock_clock, seconds, once=lambda: True):
    """Skips one wait of exactly this length. An autojumping clock would skip the clean-up too."""

    async def skip():
        for _ in range(3000):
            if once() and trio.lowlevel.current_statistics().seconds_to_next_deadline == seconds:
                return mock_clock.jump(seconds)
            await trio.to_thread.run_sync(time.sleep, 0.01)
        raise AssertionError(f"nothing waited for {seconds} seconds")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(skip)
        yield
