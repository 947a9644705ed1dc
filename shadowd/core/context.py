"""The state that the parts of a session share."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2s

from shadowd.core.agent import Agent
from shadowd.core.change_log import ChangeLog
from shadowd.core.effects import Effect
from shadowd.core.trajectory import Trajectory
from shadowd.domain.config import Config
from shadowd.domain.host import AgentEnvironment, HostTraits
from shadowd.domain.messages import Message
from shadowd.domain.notices import EntriesWritten
from shadowd.domain.reports import GivenHint
from shadowd.domain.shadow import Shadow

_HINTS_KEPT = 32


@dataclass(slots=True)
class SessionContext:
    traits: HostTraits
    nonce: str
    config: Config = field(default_factory=Config)
    shadows: Mapping[str, Shadow] = field(default_factory=dict)
    setting: AgentEnvironment = field(default_factory=AgentEnvironment)
    agent: Agent = field(default_factory=Agent)
    trajectory: Trajectory = field(default_factory=Trajectory)
    change_log: ChangeLog = field(init=False)
    hints: deque[GivenHint] = field(default_factory=lambda: deque(maxlen=_HINTS_KEPT))
    hint_count: int = 0
    muted: set[str] = field(default_factory=set)
    """The ids of Shadows that run only on request."""
    paused: bool = False
    has_ended: bool = False
    """Whether the host has ended the session, so that there is no agent to send to."""
    now: float = 0
    effects: list[Effect] = field(default_factory=list)
    """The effects that the current event has produced so far."""
    _ids: int = 0

    def __post_init__(self) -> None:
        self.change_log = ChangeLog(self.effects.append)

    @property
    def cannot_reach_agent(self) -> bool:
        """Whether the agent has stopped and its host cannot wake it."""
        return not (self.traits.can_wake or self.agent.working)

    def emit(self, effect: Effect) -> None:
        self.effects.append(effect)

    def new_id(self, prefix: str) -> str:
        self._ids += 1
        return f"{prefix}-{self.nonce}{self._ids:x}"

    def new_report_id(self) -> str:
        """Make an id that ends in a checksum, so that a mistyped id matches no other report."""
        start = self.new_id("r")
        return f"{start}{blake2s(start.encode(), digest_size=3).hexdigest()}"

    def write(self, message: Message) -> None:
        if entries := self.trajectory.add(message):
            self.emit(EntriesWritten(entries))
            for entry in entries:
                self.change_log.record_call(entry, self.setting)
