"""A host's messages once sanitized: no thinking, no result body and no credential."""

from typing import TypeAlias

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.types import frozen


@frozen
class Prompt:
    """What the person typed. Nothing else opens an epoch."""

    text: str
    id: str | None = None


@frozen
class AgentMessage:
    text: str
    calls: tuple[ToolCall, ...] = ()


@frozen
class Summary:
    text: str


@frozen
class Note:
    """Text that the host put in front of its agent."""

    text: str


@frozen
class Instructions:
    """A system or developer message: the system prompt if there is none yet, else a note."""

    text: str


@frozen
class Echo:
    """A batch's envelope, coming back from the host's conversation."""

    text: str
    batch_id: str | None = None


Message: TypeAlias = Prompt | AgentMessage | ToolResult | Summary | Note | Instructions | Echo
