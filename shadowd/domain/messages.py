"""A host's messages once sanitized: no thinking, no result body and no credential."""

from dataclasses import dataclass
from typing import TypeAlias

from shadowd.domain.calls import ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the person typed. Nothing else opens an epoch."""

    text: str
    id: str | None = None


@dataclass(frozen=True, slots=True)
class AgentMessage:
    text: str
    calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True, slots=True)
class Summary:
    text: str


@dataclass(frozen=True, slots=True)
class Note:
    """Text that the host put in front of its agent."""

    text: str


@dataclass(frozen=True, slots=True)
class Instructions:
    """A system or developer message: the system prompt if there is none yet, else a note."""

    text: str


@dataclass(frozen=True, slots=True)
class Echo:
    """A batch's envelope, coming back from the host's conversation."""

    text: str
    batch_id: str | None = None


Message: TypeAlias = Prompt | AgentMessage | ToolResult | Summary | Note | Instructions | Echo
