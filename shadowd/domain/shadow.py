"""A Shadow's effective definition, after its dialect and all its files have been applied.

scripts/generate-docs copies the docstring of each definition field to the docs.
"""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields
from enum import StrEnum, auto
from typing import Any, ClassVar, TypeAlias, get_args

from shadowd.domain.codes import Policy, Thinking, Trigger
from shadowd.domain.paths import path_matcher
from shadowd.domain.types import (
    MAX_COMMAND_SECONDS,
    MAX_RUN_SECONDS,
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
"""The placeholder in a `command` for the names of the changed files."""


class Dialect(StrEnum):
    """The system that a file was written for, whose defaults it keeps."""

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
    """Extra context that a model Shadow can ask for with `sees`, besides the conversation."""

    CHANGES = auto()
    OUTPUTS = auto()
    RULES = auto()
    HINTS = auto()


class SearchIn(StrEnum):
    """Where a `pattern` is looked for."""

    MESSAGES = auto()
    """The agent's text and its calls' arguments."""
    ARGUMENTS = auto()
    COMMANDS = auto()
    ADDED = auto()


class ExampleKind(StrEnum):
    MATCH = auto()
    NO_MATCH = auto()


class ShadowKind(StrEnum):
    """Each kind but `model` is chosen by the definition field of the same name."""

    MODEL = auto()
    CHECK = auto()
    PATTERN = auto()
    COMMAND = auto()


@frozen(kw_only=True)
class BasePart:
    """The fields that only one kind of Shadow has, and how the core must treat that kind."""

    kind: ClassVar[ShadowKind]
    is_instant: ClassVar[bool] = False
    """Its runs are free and brief, so it runs on every trigger and never waits for a slot."""
    tests_files: ClassVar[bool] = False
    """Its result describes the files as they are now, so it runs only after a change, and each
    result replaces the previous one."""
    default_triggers: ClassVar[tuple[Trigger, ...]] = (Trigger.HEARTBEAT,)
    default_timeout: ClassVar[float | None] = None
    """In seconds. None leaves it to the config."""
    max_timeout: ClassVar[int] = MAX_RUN_SECONDS

    @property
    def reads_changes(self) -> bool:
        return self.tests_files


@frozen(kw_only=True)
class ModelPart(BasePart):
    """A review by a model. Only this kind takes a slot and counts against the budgets."""

    kind = ShadowKind.MODEL

    run_with_model: str | None = None
    """The model, as `PROVIDER/ID`. Defaults to `default_shadow_model`, then the agent's model.
    shadowd never substitutes another."""
    thinking_level: Thinking | None = None
    """How much the model thinks. Defaults to `default_thinking_level`."""
    max_turns: Turns | None = None
    """Model requests allowed in a run. Defaults to `default_max_turns`."""
    max_tool_calls: ToolCalls | None = None
    """Tool calls allowed in a run. Defaults to `default_max_tool_calls`."""
    tools: tuple[str, ...] = ()
    """Tools that it may use besides the default ones."""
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
    """What it is shown besides the conversation."""
    think_first: bool = False
    """Ask the model for a plan before it may use tools."""
    holdout: bool = False
    """Hide the strings that `holdout-keys.json` lists for this Shadow."""
    output_schema: JsonObject | None = None
    """A JSON Schema for the report's `data`. External `$ref`s are refused."""
    require_evidence: bool = False
    """Refuse a report that has no verified quote."""

    @property
    def reads_changes(self) -> bool:
        # Which rule files apply depends on which files changed.
        return Sight.CHANGES in self.sees or Sight.RULES in self.sees


@frozen(kw_only=True)
class CheckPart(BasePart):
    """A built-in or installed check. The check's own spec gives its default triggers."""

    kind = ShadowKind.CHECK
    is_instant = True

    check: str
    """The name of the check to run."""

    @property
    def reads_changes(self) -> bool:
        return True


@frozen(kw_only=True)
class PatternPart(BasePart):
    kind = ShadowKind.PATTERN
    is_instant = True

    pattern: str | None = None
    """A regular expression to search for. The file's body is the report."""
    search_in: SearchIn = SearchIn.MESSAGES
    """Where `pattern` searches: the agent's `messages` (text and tool arguments), tool `arguments`,
    shell `commands`, or `added` lines."""
    paths: tuple[str, ...] = ()
    """Globs that limit `pattern` to these files, and to calls that name them. Defaults to
    `when_changed`. With `before_tool` and no `pattern`, writes to these files are refused."""
    examples: Mapping[ExampleKind, tuple[str, ...]] | None = None
    """Test cases for the pattern, listed under `match` and `no_match`."""

    @property
    def reads_changes(self) -> bool:
        return self.search_in is SearchIn.ADDED or self.pattern is None


@frozen(kw_only=True)
class CommandPart(BasePart):
    kind = ShadowKind.COMMAND
    tests_files = True
    default_triggers = (Trigger.COMPLETION,)
    # A test suite takes longer than a review.
    default_timeout = MAX_RUN_SECONDS
    max_timeout = MAX_COMMAND_SECONDS

    command: str
    """A shell command to run. The file's body introduces the report of a failure."""


Part: TypeAlias = ModelPart | CheckPart | PatternPart | CommandPart
"""Every kind of Shadow is registered here."""
PARTS: tuple[type[Part], ...] = get_args(Part)
_PART_DEFAULTS = {
    each.name: None if each.default is MISSING else each.default
    for part in PARTS
    for each in fields(part)
}
_DEFAULT_MODEL_PART = ModelPart()


def part_type(given: JsonObject) -> type[Part]:
    """The kind of Shadow that the fields of a definition describe."""
    protects_paths = given.get("paths") and Trigger.BEFORE_TOOL in given.get("triggers", ())
    otherwise = PatternPart if protects_paths else ModelPart
    return next((part for part in PARTS if given.get(part.kind) is not None), otherwise)


@frozen(kw_only=True)
class Shadow:
    """The fields that every Shadow has, and the part for its kind."""

    id: str
    """Up to 64 letters, digits, `.`, `_` and `-`. It cannot be changed by an update."""
    name: str
    """The name at the top of its reports."""
    body: str = ""
    description: str = ""
    """One line for listings."""
    dialect: Dialect | None = None
    """Use another system's defaults."""
    enabled: bool = True
    """A disabled Shadow can still be run by hand."""
    hidden: bool = False
    """Leave it out of `shadowd list`."""
    rule: bool = False
    """Show the file's body as a rule to every Shadow with `sees: [rules]`. A rule runs only if it
    has `pattern` or `paths`."""
    debug: bool = False
    """Keep a debug log of each run."""

    triggers: tuple[Trigger, ...] = (Trigger.HEARTBEAT,)
    """When it runs; `[]` means only by hand. Checks, patterns and commands have their own
    defaults."""
    activation_probability: Probability = 0.3
    """The chance, from 0 to 1, that it runs on a heartbeat."""
    activation_tools: tuple[str, ...] = ()
    """Run on a heartbeat only after the agent used one of these tools; `[]` means any. A `pattern`
    searches only these tools' calls and edits."""
    when_changed: tuple[str, ...] = ()
    """Globs. Run only if the agent has changed a matching file since the last completed run."""
    every_steps: Positive = 5
    """Turns between `interval` runs."""
    final_response_rounds: Count = 0
    """`completion` reviews allowed per prompt; 0 means no limit."""
    trigger_instructions: Mapping[Trigger, str] = field(default_factory=dict)
    """Extra instructions for the model, keyed by trigger."""
    priority: Integer = 0
    """Among queued runs with the same trigger, higher starts first."""
    active_for_models: tuple[str, ...] = ()
    """Run only if the agent's model (`provider/id` or `id`) matches one of these globs; `[]` means
    any."""

    timeout_seconds: ShadowSeconds | None = None
    """A run's time limit: `default_shadow_timeout_seconds` by default, at most 600. For a
    `command`: 600 by default, at most 3600."""

    delivery: Policy = Policy.WAKE
    """How its reports reach the agent."""
    min_severity: Probability | None = None
    """Findings of lower severity (0 to 1) are not sent to the agent. Findings with no severity are
    sent. Defaults to the config's value."""
    completion_gate: bool = False
    """Ask the host to hold the answer until this review ends. Needs the `completion` trigger."""

    part: Part = _DEFAULT_MODEL_PART

    @classmethod
    def from_fields(cls, **given: Any) -> "Shadow":
        """Build a Shadow from the fields of a definition. Fields of other kinds are ignored."""
        part = part_type(given)
        own = {each.name: given[each.name] for each in fields(part) if each.name in given}
        common = {name: value for name, value in given.items() if name not in _PART_DEFAULTS}
        return cls(**common, part=part(**own))

    def as_fields(self) -> dict[str, Any]:
        """Every field that a definition can have, with the defaults for those of other kinds."""
        common = {each.name: getattr(self, each.name) for each in fields(self)}
        del common["part"]
        own = {each.name: getattr(self.part, each.name) for each in fields(self.part)}
        return common | _PART_DEFAULTS | own

    def with_fields(self, **changed: Any) -> "Shadow":
        return self.from_fields(**self.as_fields() | changed)

    @property
    def kind(self) -> ShadowKind:
        return self.part.kind

    @property
    def needs_model(self) -> bool:
        return self.kind is ShadowKind.MODEL

    @property
    def model_part(self) -> ModelPart:
        """The part of a model Shadow. Other kinds get the defaults, which ask for nothing extra."""
        return self.part if isinstance(self.part, ModelPart) else _DEFAULT_MODEL_PART

    @property
    def check(self) -> str | None:
        return self.part.check if isinstance(self.part, CheckPart) else None

    @property
    def command(self) -> str | None:
        return self.part.command if isinstance(self.part, CommandPart) else None

    @property
    def waits_for_change(self) -> bool:
        return bool(self.when_changed) or self.part.tests_files

    @property
    def reads_changes(self) -> bool:
        return bool(self.when_changed) or self.part.reads_changes

    @property
    def outlives_prompt(self) -> bool:
        """Whether a run goes on when the person sends their next prompt."""
        return self.delivery is Policy.CARRY and not self.part.is_instant

    def watches(self, path: str) -> bool:
        return not self.when_changed or path_matcher(self.when_changed)(path)

    @property
    def rolls_alone(self) -> bool:
        """Whether only the Shadow's own heartbeat roll counts, as in the dsh dialect."""
        return self.dialect is Dialect.DSH

    @property
    def heartbeat_needs_tool(self) -> bool:
        return self.dialect in (Dialect.PI, Dialect.DSH)

    @property
    def ignores_report_turns(self) -> bool:
        return self.dialect is Dialect.PI_SQUARE
