"""A conversation with a model, in a form that does not depend on the provider."""

from enum import StrEnum, auto
from typing import TypeAlias

from shadowd.domain.codes import Thinking
from shadowd.domain.types import JsonObject, frozen
from shadowd.domain.usage import Usage


@frozen
class ToolSpec:
    name: str
    description: str
    input_schema: JsonObject


@frozen
class ToolUse:
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may be broken."""


@frozen
class ToolOutput:
    content: str
    is_error: bool = False


class Stop(StrEnum):
    END = auto()
    TOOL_USE = auto()
    MAX_TOKENS = auto()
    REFUSAL = auto()


@frozen(kw_only=True)
class Reply:
    text: str = ""
    tool_uses: tuple[ToolUse, ...] = ()
    stop: Stop = Stop.END
    usage: Usage = Usage()
    native: tuple[JsonObject, ...] = ()
    """The reply in the provider's own format, which must be sent back unchanged next turn."""


@frozen
class Response:
    """What shadowd sends after a reply: tool outputs by `ToolUse.id`, and any further text."""

    outputs: tuple[tuple[str, ToolOutput], ...] = ()
    text: str = ""


Exchange: TypeAlias = tuple[Reply, Response]


@frozen(kw_only=True)
class ModelRequest:
    """A request to a model. The most stable fields come first, so providers can cache them."""

    tools: tuple[ToolSpec, ...] = ()
    system: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    """The start of the first user message, which other requests share."""
    task: str
    """The end of the first user message, which is different in each request."""
    exchanges: tuple[Exchange, ...] = ()
    thinking_level: Thinking | None = None

    @property
    def system_text(self) -> str:
        return "\n\n".join(self.system)

    @property
    def opening_text(self) -> str:
        """The whole of the first user message."""
        return "".join(self.blocks) + self.task
