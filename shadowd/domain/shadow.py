"""A Shadow's effective definition, after dialects and layers."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.bounds import (
    Count,
    Integer,
    Positive,
    Probability,
    RunSeconds,
    ToolCalls,
    Turns,
)
from shadowd.domain.codes import Policy, Thinking, Trigger
from shadowd.domain.frozen import frozen
from shadowd.domain.json import JsonObject


class Dialect(StrEnum):
    """The original system whose defaults a file keeps."""

    PI = "pi"
    DSH = "dsh"
    PI_SQUARE = "pi-square"


class Capture(StrEnum):
    FULL = "full"
    SINCE_COMPACTION = "since-compaction"
    SINCE_PROMPT = "since-prompt"


class Context(StrEnum):
    STANDARD = auto()
    MINIMAL = auto()


class Check(StrEnum):
    FALSE_COMPLETION = "false-completion"
    STUCK_LOOP = "stuck-loop"
    TEST_TAMPERING = "test-tampering"
    PHANTOM_FILE = "phantom-file"
    SECRET_LEAK = "secret-leak"


@frozen(kw_only=True)
class Shadow:
    """Where a field is None, the config decides."""

    id: str
    name: str
    body: str = ""
    description: str = ""
    dialect: Dialect | None = None
    enabled: bool = True
    hidden: bool = False
    debug: bool = False

    triggers: tuple[Trigger, ...] = (Trigger.HEARTBEAT,)
    activation_probability: Probability = 0.3
    activation_tools: tuple[str, ...] = ()
    every_steps: Positive = 5
    final_response_rounds: Count = 0
    trigger_instructions: Mapping[Trigger, str] = field(default_factory=dict)
    priority: Integer = 0
    active_for_models: tuple[str, ...] = ()

    run_with_model: str | None = None
    thinking_level: Thinking | None = None
    timeout_seconds: RunSeconds | None = None
    max_turns: Turns | None = None
    max_tool_calls: ToolCalls | None = None
    tools: tuple[str, ...] = ()
    default_tools: bool = True
    required_tools: tuple[str, ...] = ()
    capture: Capture = Capture.FULL
    context: Context = Context.STANDARD
    think_first: bool = False
    holdout: bool = False

    delivery: Policy = Policy.WAKE
    completion_gate: bool = False
    output_schema: JsonObject | None = None
    require_evidence: bool = False

    check: Check | None = None
    pattern: str | None = None

    @property
    def needs_model(self) -> bool:
        return self.check is None and self.pattern is None

    @property
    def rolls_alone(self) -> bool:
        """dsh has one roll, the Shadow's own, and none for the session."""
        return self.dialect is Dialect.DSH

    @property
    def heartbeat_needs_tool(self) -> bool:
        return self.dialect in (Dialect.PI, Dialect.DSH)

    @property
    def ignores_report_turns(self) -> bool:
        return self.dialect is Dialect.PI_SQUARE
