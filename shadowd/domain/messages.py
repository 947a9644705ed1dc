"""A host's messages after intake has removed thinking, tool output and credentials."""

from typing import TypeAlias

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.types import frozen


@frozen
class Prompt:
    """What the person typed. Each prompt starts a new epoch, and no other message does."""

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
    """Text that the host added to its agent's context, such as a reminder."""

    text: str


@frozen
class Instructions:
    """A system or developer message. The first is the system prompt, and later ones are notes."""

    text: str


@frozen
class Echo:
    """Reports that shadowd sent earlier, seen again as a message in the host's conversation."""

    text: str
    batch_id: str | None = None


Message: TypeAlias = Prompt | AgentMessage | ToolResult | Summary | Note | Instructions | Echo
