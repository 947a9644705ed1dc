"""What the daemon hands a run to work with."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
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
    """Once it is, the run gets one last turn, so that what it has paid for is not lost."""
    extra: ExtraContext = ExtraContext()


class Meter:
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
