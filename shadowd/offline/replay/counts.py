"""What a session held, counted as the core hears it and so alike for every format."""

from collections.abc import Sequence
from dataclasses import dataclass

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.domain.calls import ToolResult
from shadowd.domain.messages import AgentMessage, Prompt


@dataclass(slots=True)
class Counts:
    prompts: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tool_results: int = 0
    compactions: int = 0
    interrupts: int = 0
    skipped_lines: int = 0

    def record(
        self,
        session: str,
        name: str,
        now: float,
        event: events.Event | events.Opened,
        effects: Sequence[Effect],
    ) -> None:
        self.add(event)

    def add(self, event: events.Event | events.Opened) -> None:
        match event:
            case AgentMessage():
                self.model_calls += 1
                self.tool_calls += len(event.calls)
            case ToolResult():
                self.tool_results += 1
            case Prompt():
                self.prompts += 1
            case events.Aborted():
                self.interrupts += 1
            case events.HistoryReplaced(events.HistoryReason.COMPACTION):
                self.compactions += 1
