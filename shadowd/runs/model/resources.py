"""What a model run works with: its model and tools, its progress, and the shared cache state."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import trio

from shadowd.domain.ports import Model, RunLog, Toolbox, Workspace
from shadowd.domain.runs import Progress
from shadowd.domain.types import frozen
from shadowd.runs.model.extra_context import ExtraContext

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
    """Lets one run put a large prompt prefix in the provider's cache before others send it."""

    def __init__(self) -> None:
        self._prefix_for = lru_cache(maxsize=_MAX_PREFIXES)(lambda key: _Prefix())

    @asynccontextmanager
    async def turn(self, key: int, tokens: int) -> AsyncIterator[Callable[[], None]]:
        """Wait briefly if another run is caching this prefix. Yield a response-started callback."""
        prefix = self._prefix_for(key)
        warm = prefix.warm_tokens if trio.current_time() < prefix.warm_until else 0
        released = trio.Event()
        if tokens - warm >= LARGE_TOKENS:
            if prefix.warming is None or prefix.warming.is_set():
                prefix.warming = released
            else:
                with trio.move_on_after(LONGEST_WAIT_SECONDS):
                    await prefix.warming.wait()

        def on_response_start() -> None:
            prefix.warm_tokens, prefix.warm_until = tokens, trio.current_time() + CACHE_SECONDS
            released.set()

        try:
            yield on_response_start
        finally:
            released.set()


@frozen
class RunResources:
    model: Model
    toolbox: Toolbox
    workspace: Workspace | None
    log: RunLog | None
    holdout: tuple[str, ...]
    prefixes: WarmPrefixes
    on_progress: Callable[[Progress], None]
    is_over_budget: Callable[[], bool] = lambda: False
    """Says whether the budget is spent. The run then gets one last turn, so that it can report."""
    extra: ExtraContext = ExtraContext()
    wrap_up_at: float = math.inf
    """The time at which a run with results stops early, since a timeout would lose them."""


class Meter:
    """Publishes a run's progress at every change, so that a cancelled run keeps its totals."""

    def __init__(self, on_progress: Callable[[Progress], None]) -> None:
        self._on_progress = on_progress
        self.progress = Progress()

    def update(self, **changes: Any) -> None:
        progress = replace(self.progress, **changes)
        if progress != self.progress:
            self.progress = progress
            self._on_progress(progress)

    def count_call(self, tool: str) -> None:
        tools = self.progress.tools
        self.update(tools={**tools, tool: tools.get(tool, 0) + 1})
