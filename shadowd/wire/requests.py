"""What the daemon asks of a host that offers tools or a model connection."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from shadowd.domain.codes import Thinking
from shadowd.wire.events import UsageData
from shadowd.wire.management import ToolData


class ToolCallRequest(TypedDict):
    session_id: str
    run_id: str
    name: str
    arguments: dict[str, Any]


class ToolCallResponse(TypedDict):
    content: str
    is_error: NotRequired[bool]


class ModelCallRequest(TypedDict):
    """`messages` have the protocol's own shape. The first also has its text as `blocks`."""

    session_id: str
    run_id: str
    model: str | None
    system: str
    messages: list[dict[str, Any]]
    tools: list[ToolData]
    thinking_level: Thinking | None
    cache_key: NotRequired[str]
    output_schema: NotRequired[dict[str, Any] | None]


class ModelCallResponse(TypedDict):
    message: dict[str, Any]
    stop_reason: NotRequired[Literal["end", "tool_use", "max_tokens", "refusal"]]
    usage: NotRequired[UsageData]


class CancelNotice(TypedDict):
    id: str
