"""What a host says about itself and about a session."""

from enum import StrEnum, auto

from shadowd.domain.codes import Thinking
from shadowd.domain.conversation import ToolSpec
from shadowd.domain.types import frozen


@frozen(kw_only=True)
class HostTraits:
    pulls: bool = False
    confirms_reports: bool = False
    can_wake: bool = True
    can_ask: bool = False
    """The host can ask the person whether a tool call may run."""
    serves_models: bool = False
    structured_replies: bool = False
    """The host's model connection has no tool calls, but can force a reply to fit a JSON schema."""
    model_program: str | None = None
    """The host's command-line program, through which shadowd can use the person's model login."""
    shows_reports: bool = True
    """Whether the agent sees the reports. It is false in a replay, where the agent is recorded."""


class CapabilityKind(StrEnum):
    SKILL = auto()
    MCP = auto()
    TOOL = auto()


@frozen
class Capability:
    id: str
    kind: CapabilityKind
    description: str = ""
    path: str | None = None


@frozen(kw_only=True)
class AgentEnvironment:
    """The main agent's folder, model, system prompt and tools. The texts are masked."""

    cwd: str | None = None
    """The agent's folder. It is None in a replay without `--cwd`, and then no file is read."""
    root: str | None = None
    """The project's root folder. The paths in changes are relative to it."""
    recorded_cwd: str | None = None
    """In a replay, the folder in which the agent worked at the time."""
    model: str | None = None
    thinking_level: Thinking | None = None
    system_prompt: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    capabilities: tuple[Capability, ...] = ()


@frozen(kw_only=True)
class SessionLabel:
    """Identifies a session in the store. A resumed session gets a new `id` and entry numbers."""

    id: str
    session_id: str
    """The id that the host uses for the session."""
    client: str
    project: str
    confirms_reports: bool = False
