"""The params that a host sends about itself, its sessions and their runs.

What a host sends is a pydantic model, and is validated. What the daemon sends is a `TypedDict`,
which mypy checks and which costs nothing to build. The docstrings of both are published in the
schemas.
"""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from shadowd.domain.codes import Thinking
from shadowd.domain.host import CapabilityKind

DEFAULT_SESSION = "default"


class Params(BaseModel):
    # Validators are built on first use. Building all at import would double the start-up time.
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class NoParams(Params):
    """This method takes no params."""


class SessionParams(Params):
    """The params that every session method takes."""

    session_id: str = Field(
        default=DEFAULT_SESSION, max_length=1024, description="An unknown one opens a session."
    )


PROTOCOL_VERSION = 1
_Seconds = Annotated[float, Field(ge=0)]


class Client(Params):
    name: str | None = None
    version: str | None = None


class InitializeParams(Params):
    protocol_version: int = Field(
        default=PROTOCOL_VERSION, ge=1, description="The highest that the host speaks."
    )
    client: Client | None = None
    delivery: Literal["push", "pull"] = Field(
        default="push", description="With `pull`, batches come only in the result of `drain`."
    )
    confirms_reports: bool = Field(
        default=False,
        description="A batch still unconfirmed when its epoch ends goes to the inbox.",
    )
    can_wake: bool = Field(default=True, description="Whether the host can start a turn by itself.")
    can_ask: bool = Field(
        default=False, description="Whether the host asks the person when `before_tool` says `ask`."
    )
    serves_models: bool = Field(
        default=False, description="Whether the host answers `shadow-model-call`."
    )
    structured_replies: bool = Field(
        default=False,
        description="Whether `shadow-model-call` is to carry an `output_schema` in place of tools.",
    )
    model_program: Literal["codex"] | None = Field(
        default=None,
        description="The program through which Shadows that inherit the model are to reach it.",
    )


class HostTool(Params):
    """A tool of the host's that a Shadow may be granted."""

    name: str = Field(min_length=1)
    description: str | None = None
    input_schema: dict[str, Any] | None = None


class HostCapability(Params):
    """A skill or a tool that discovery may suggest."""

    id: str = Field(min_length=1)
    kind: CapabilityKind = Field(strict=False)
    description: str | None = None
    path: str | None = None


class SettingParams(SessionParams):
    """Only what is named changes."""

    cwd: str | None = Field(default=None, pattern=r"^[^\x00]+$")
    model: str | None = Field(default=None, description="The main agent's, as `provider/id`.")
    thinking_level: Thinking | None = Field(default=None, strict=False)
    system_prompt: str | None = None
    tools: list[HostTool] | None = None
    capabilities: list[HostCapability] | None = None
    unset: list[
        Literal["cwd", "model", "thinking_level", "system_prompt", "tools", "capabilities"]
    ] = Field(default=[], description="The fields to clear.")


class HostMessage(Params):
    """In the protocol's shape, or unchanged from OpenAI Chat, Anthropic Messages or Pi."""

    model_config = ConfigDict(extra="allow")

    role: Literal[
        "user",
        "assistant",
        "tool",
        "summary",
        "system",
        "developer",
        "function",
        "toolResult",
        "bashExecution",
        "custom",
        "compactionSummary",
        "branchSummary",
    ]
    content: Any = Field(
        default=None, validate_default=True, description="Text, or a list of content blocks."
    )
    id: Any = Field(default=None, description="A prompt's id, which batches repeat as `prompt_id`.")
    origin: Literal["user", "host", "shadow"] | None = Field(
        default=None, description="Who wrote a `user` message. Only the person's opens an epoch."
    )
    tool_calls: list[dict[str, Any]] | None = Field(
        default=None, description="Each with `id`, `name` and `arguments`."
    )
    tool_call_id: str | int | None = None
    is_error: bool | None = None
    exit_code: int | None = None
    recorded: dict[str, Any] | None = Field(
        default=None, description="Written by `shadowd convert` for a recording. Not for hosts."
    )

    @field_validator("content")
    @classmethod
    def _is_usable(cls, content: object, info: ValidationInfo) -> object:
        if content is None:
            if info.data.get("role") == "user":
                raise ValueError("a user message needs content")
        elif not isinstance(content, (str, list, dict)):
            raise ValueError("should be text or a list of blocks")
        return content


class MessageParams(HostMessage, SessionParams):
    """One message, with its fields beside `session_id`."""


class BeforeToolParams(SessionParams):
    """A call of the agent's, or of a sub-agent's, that has not run yet."""

    id: str | int | None = Field(default=None, description="The id that its result will have.")
    name: str
    arguments: Any = Field(default=None, description="An object, or its JSON text.")
    cwd: str | None = Field(
        default=None, pattern=r"^[^\x00]*$", description="By default the session's."
    )
    timeout_seconds: _Seconds | None = Field(
        default=None, description="How long the host can wait. It shortens the wait of a push."
    )


class TurnEndParams(SessionParams):
    outcome: Literal["ok", "error", "aborted"] = "ok"
    final: bool | None = Field(
        default=None,
        description="By default: the outcome is `ok` and the last message called no tool.",
    )


class HistoryParams(SessionParams):
    messages: list[HostMessage]
    reason: Literal["resume", "compaction", "branch"] = "resume"


class DrainParams(SessionParams):
    timeout_seconds: _Seconds | None = Field(
        default=None, description="By default `headless_drain_seconds`; 0 only takes what is ready."
    )


class AckParams(SessionParams):
    id: str = Field(description="A batch's.")
    outcome: Literal["injected", "dropped"] = "injected"


class RunParams(SessionParams):
    shadow_id: str
    note: str | None = Field(default=None, description="Shown to the Shadow in this run alone.")


class RunIdParams(SessionParams):
    run_id: str


class FindingsListParams(SessionParams):
    """With `all`, the settled findings follow the open ones."""

    all: bool = False


class InboxListParams(SessionParams):
    scope: Literal["session", "project"] = "session"


class InboxSendParams(InboxListParams):
    report_id: str


class InboxUpdateParams(InboxSendParams):
    action: Literal["read", "dismiss", "delete"]


class ShutdownParams(Params):
    drain_seconds: _Seconds = 0
