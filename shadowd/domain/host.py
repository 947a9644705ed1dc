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
    serves_models: bool = False
    structured_replies: bool = False
    """Its model connection takes a schema for the reply in place of tools."""
    model_program: str | None = None
    """The program that reaches the agent's model on the person's login."""
    shows_reports: bool = True
    """False in a replay, whose recorded agent never saw them."""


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
    """The main agent's surroundings. The texts are masked."""

    cwd: str | None = None
    """None in a replay without `--cwd`: no file may be looked at."""
    root: str | None = None
    """The project's, from which the paths of changes start."""
    recorded_cwd: str | None = None
    """In a replay, the folder in which the agent worked at the time."""
    model: str | None = None
    thinking_level: Thinking | None = None
    system_prompt: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    capabilities: tuple[Capability, ...] = ()


@frozen(kw_only=True)
class SessionLabel:
    """One opening of a session. Entry numbers start afresh with each."""

    id: str
    session_id: str
    """The host's name for it."""
    client: str
    project: str
    confirms_reports: bool = False
