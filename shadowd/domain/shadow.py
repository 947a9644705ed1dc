"""A Shadow's effective definition, after dialects and layers."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.bounds import (
    Count,
    Integer,
    Positive,
    Probability,
    ShadowSeconds,
    ToolCalls,
    Turns,
)
from shadowd.domain.codes import Policy, Thinking, Trigger
from shadowd.domain.frozen import frozen
from shadowd.domain.globs import path_matcher
from shadowd.domain.json import JsonObject

FILES = "{files}"
"""In a `command`, it stands for the changed files."""


class Dialect(StrEnum):
    """The original system whose defaults a file keeps."""

    PI = "pi"
    DSH = "dsh"
    PI_SQUARE = "pi-square"


class Capture(StrEnum):
    FULL = "full"
    SINCE_COMPACTION = "since-compaction"
    SINCE_PROMPT = "since-prompt"
    SINCE_REVIEW = "since-review"


class Context(StrEnum):
    STANDARD = auto()
    MINIMAL = auto()


class Sight(StrEnum):
    """What a model Shadow may be shown besides the trajectory."""

    CHANGES = auto()
    OUTPUTS = auto()
    RULES = auto()
    HINTS = auto()


class SearchIn(StrEnum):
    """Where a `pattern` is looked for."""

    MESSAGES = auto()
    """The agent's text and its calls' arguments."""
    ARGUMENTS = auto()
    ADDED = auto()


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
    when_changed: tuple[str, ...] = ()
    every_steps: Positive = 5
    final_response_rounds: Count = 0
    trigger_instructions: Mapping[Trigger, str] = field(default_factory=dict)
    priority: Integer = 0
    active_for_models: tuple[str, ...] = ()

    run_with_model: str | None = None
    thinking_level: Thinking | None = None
    timeout_seconds: ShadowSeconds | None = None
    max_turns: Turns | None = None
    max_tool_calls: ToolCalls | None = None
    tools: tuple[str, ...] = ()
    default_tools: bool = True
    required_tools: tuple[str, ...] = ()
    capture: Capture = Capture.FULL
    context: Context = Context.STANDARD
    sees: tuple[Sight, ...] = ()
    think_first: bool = False
    holdout: bool = False

    delivery: Policy = Policy.WAKE
    min_severity: Probability | None = None
    completion_gate: bool = False
    output_schema: JsonObject | None = None
    require_evidence: bool = False

    check: str | None = None
    pattern: str | None = None
    search_in: SearchIn = SearchIn.MESSAGES
    paths: tuple[str, ...] = ()
    command: str | None = None

    @property
    def needs_model(self) -> bool:
        return self.check is None and self.pattern is None and self.command is None

    @property
    def is_check(self) -> bool:
        """A named check or a pattern: brief, and run on every occasion."""
        return self.check is not None or self.pattern is not None

    @property
    def waits_for_change(self) -> bool:
        return bool(self.when_changed) or self.command is not None

    @property
    def is_shown_changes(self) -> bool:
        """Which rule files apply depends on which files changed."""
        return Sight.CHANGES in self.sees or Sight.RULES in self.sees

    @property
    def reads_changes(self) -> bool:
        looks = self.is_shown_changes or self.search_in is SearchIn.ADDED
        return looks or self.check is not None or self.waits_for_change

    def watches(self, path: str) -> bool:
        return not self.when_changed or path_matcher(self.when_changed)(path)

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
