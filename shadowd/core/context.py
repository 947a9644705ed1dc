"""What the parts of a session share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shadowd.core.agent import Agent
from shadowd.core.effects import Effect
from shadowd.domain.config import Config
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.messages import Message
from shadowd.domain.notices import EntriesWritten
from shadowd.domain.shadow import Shadow
from shadowd.trajectory.log import Trajectory


@dataclass(slots=True)
class SessionContext:
    traits: HostTraits
    nonce: str
    config: Config = field(default_factory=Config)
    shadows: Mapping[str, Shadow] = field(default_factory=dict)
    setting: AgentEnvironment = field(default_factory=AgentEnvironment)
    agent: Agent = field(default_factory=Agent)
    trajectory: Trajectory = field(default_factory=Trajectory)
    now: float = 0
    effects: list[Effect] = field(default_factory=list)
    """Those of the event being handled."""
    _ids: int = 0

    def emit(self, effect: Effect) -> None:
        self.effects.append(effect)

    def new_id(self, prefix: str) -> str:
        self._ids += 1
        return f"{prefix}-{self.nonce}{self._ids:x}"

    def write(self, message: Message) -> None:
        if entries := self.trajectory.add(message):
            self.emit(EntriesWritten(entries))
