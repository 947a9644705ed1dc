"""A Shadow's effective definition, after dialects and layers."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.codes import Policy, Thinking, Trigger
from shadowd.domain.paths import path_matcher
from shadowd.domain.types import (
    Count,
    Integer,
    JsonObject,
    Positive,
    Probability,
    ShadowSeconds,
    ToolCalls,
    Turns,
    frozen,
)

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
    """scripts/generate-docs copies each field's docstring to the docs."""

    id: str
    """Up to 64 letters, digits, `.`, `_` and `-`. An update cannot change it."""
    name: str
    """Heads its reports."""
    body: str = ""
    description: str = ""
    """A line for people."""
    dialect: Dialect | None = None
    """Keep that system's defaults."""
    enabled: bool = True
    """A disabled Shadow can still be run by hand."""
    hidden: bool = False
    """Left out of `shadowd list`; it still runs."""
    debug: bool = False
    """Write each run, masked, to `logs/ID/` in the state folder."""

    triggers: tuple[Trigger, ...] = (Trigger.HEARTBEAT,)
    """When it runs; `[]` is by hand only. Checks, patterns and commands have their own default."""
    activation_probability: Probability = 0.3
    """Its own heartbeat roll, 0 to 1."""
    activation_tools: tuple[str, ...] = ()
    """A heartbeat only after one of these tools of the main agent; `[]` is any. A `pattern` is
    looked for only in their calls, or the files that they changed."""
    when_changed: tuple[str, ...] = ()
    """Globs. It runs only if the agent has changed a matching file since its last completed run."""
    every_steps: Positive = 5
    """Turns between `interval` runs."""
    final_response_rounds: Count = 0
    """`completion` reviews for one prompt; 0 is no limit."""
    trigger_instructions: Mapping[Trigger, str] = field(default_factory=dict)
    """Extra text for a run that this trigger started."""
    priority: Integer = 0
    """Among queued runs with the same trigger, higher starts first."""
    active_for_models: tuple[str, ...] = ()
    """Globs over the main agent's `provider/id` or bare id; `[]` is all."""

    run_with_model: str | None = None
    """`PROVIDER/ID`. Otherwise `default_shadow_model`, then the main agent's. A named model is
    never substituted."""
    thinking_level: Thinking | None = None
    """Otherwise the config's, then the main agent's."""
    timeout_seconds: ShadowSeconds | None = None
    """Otherwise the config's, and at most 600. A `command` has 600 by default, and at most 3600."""
    max_turns: Turns | None = None
    """Model requests in a run, otherwise the config's."""
    max_tool_calls: ToolCalls | None = None
    """Otherwise the config's."""
    tools: tuple[str, ...] = ()
    """Tools besides the default ones. Listing one is your consent to it."""
    default_tools: bool = True
    """Grant `read`, `grep`, `find` and `ls`."""
    required_tools: tuple[str, ...] = ()
    """A run fails if one of these is missing."""
    capture: Capture = Capture.FULL
    """How much of the session it sees: `full`, `since-compaction`, `since-prompt`, or
    `since-review` for the work since its last completed review."""
    context: Context = Context.STANDARD
    """`standard`, or `minimal` to leave out the host's system prompt and notes."""
    sees: tuple[Sight, ...] = ()
    """What it is shown besides the session."""
    think_first: bool = False
    """One request for a plan before tools may be used."""
    holdout: bool = False
    """Mask the strings listed for this id in `holdout-keys.json`."""

    delivery: Policy = Policy.WAKE
    """What its report may do once the agent has answered."""
    min_severity: Probability | None = None
    """A report of lower severity (0 to 1) goes to the inbox; one with none passes. Otherwise the
    config's."""
    completion_gate: bool = False
    """Ask the host to wait for this review of its answer; needs `completion`."""
    output_schema: JsonObject | None = None
    """JSON Schema for the report's `data`. A `$ref` must stay inside it."""
    require_evidence: bool = False
    """Refuse a report that has no verified quote."""

    check: str | None = None
    """The name of a check. It needs no model."""
    pattern: str | None = None
    """A regular expression. It needs no model, and the body is the report."""
    search_in: SearchIn = SearchIn.MESSAGES
    """Where a `pattern` is looked for: `messages` (the agent's text and its calls' arguments),
    `arguments`, or the lines that it `added` to files."""
    paths: tuple[str, ...] = ()
    """Globs. A `pattern` is looked for only in these files, or in calls that name them. Otherwise
    `when_changed`."""
    command: str | None = None
    """A command of the project. It needs no model, and the body opens the report of a failure."""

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
