"""Lets one run write a large prefix to the provider's cache before its siblings ask for it."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import trio

LARGE_TOKENS = 4096
LONGEST_WAIT_SECONDS = 2
CACHE_SECONDS = 300
_MAX_PREFIXES = 256


@dataclass(slots=True)
class _Prefix:
    warm_tokens: int = 0
    warm_until: float = float("-inf")
    warming: trio.Event | None = None


class WarmPrefixes:
    """One for each daemon."""

    def __init__(self) -> None:
        self._prefixes: OrderedDict[int, _Prefix] = OrderedDict()

    @asynccontextmanager
    async def turn(self, key: int, tokens: int) -> AsyncIterator[Callable[[], None]]:
        """Waits for a sibling if that pays. Yields what to call when the response begins."""
        prefix = self._find(key)
        warm = prefix.warm_tokens if trio.current_time() < prefix.warm_until else 0
        released = trio.Event()
        if tokens - warm >= LARGE_TOKENS:
            if prefix.warming is None or prefix.warming.is_set():
                prefix.warming = released
            else:
                with trio.move_on_after(LONGEST_WAIT_SECONDS):
                    await prefix.warming.wait()

        def begun() -> None:
            prefix.warm_tokens, prefix.warm_until = tokens, trio.current_time() + CACHE_SECONDS
            released.set()

        try:
            yield begun
        finally:
            released.set()

    def _find(self, key: int) -> _Prefix:
        prefix = self._prefixes.setdefault(key, _Prefix())
        self._prefixes.move_to_end(key)
        if len(self._prefixes) > _MAX_PREFIXES:
            self._prefixes.popitem(last=False)
        return prefix
