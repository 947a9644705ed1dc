"""A run's totals, passed on whenever they change so that a cancelled run keeps them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shadowd.domain.runs import Progress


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
