"""The effective `config.json`. scripts/generate-docs copies each key's docstring to the docs."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.codes import Thinking
from shadowd.domain.shadow import Dialect, Shadow
from shadowd.domain.types import (
    Actions,
    Count,
    Days,
    Dollars,
    Integer,
    Positive,
    Probability,
    RunSeconds,
    Slots,
    ToolCalls,
    Turns,
    WaitMilliseconds,
    WaitSeconds,
    frozen,
)


class Api(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI_RESPONSES = "openai-responses"
    OPENAI_CHAT = "openai-chat"


class HeartbeatTurns(StrEnum):
    ALL = auto()
    TOOL = auto()


class ArgumentDisclosure(StrEnum):
    """Credentials are masked at every level; `masked` also shortens long values."""

    FULL = auto()
    MASKED = auto()
    REDACTED = auto()


class ResultDisclosure(StrEnum):
    SUMMARY = auto()
    EXCERPT = auto()


class Overflow(StrEnum):
    TRIM = auto()
    FAIL = auto()


@frozen(kw_only=True)
class Price:
    """US dollars for a million tokens. Cache prices default to `input`."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


@frozen(kw_only=True)
class ModelConfig:
    context_window: Positive | None = None
    """The size of the model's context, in tokens."""
    thinking_levels: tuple[Thinking, ...] | None = None
    """The thinking levels that the model accepts."""
    price: Price | None = None
    """US dollars for a million tokens: `input`, `output`, and optionally `cache_read` and
    `cache_write`, which default to `input`. 0 says free."""


@frozen(kw_only=True)
class ProviderConfig:
    """The settings of one model provider. A field that is None comes from the preset of that
    name."""

    api: Api | None = None
    """The API that the provider speaks."""
    base_url: str | None = None
    """The API's URL. It usually ends in `/v1` for OpenAI-style APIs, and not for Anthropic's."""
    api_key_env: str | None = None
    """The name of the variable that holds the key; without it no key is needed."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Sent to this provider alone, and masked wherever the config is shown."""
    models: Mapping[str, ModelConfig] = field(default_factory=dict)
    """Settings for each model, by its id."""


@frozen(kw_only=True)
class Services:
    """The base URLs of the remote evidence tools."""

    jina_search_url: str = "https://s.jina.ai"
    """The service behind `web_search`."""
    jina_reader_url: str = "https://r.jina.ai"
    """The service behind `web_fetch`."""
    context7_url: str = "https://context7.com/api/v2"
    """The service behind `library_search` and `library_docs`."""


@frozen(kw_only=True)
class DiscoveryConfig:
    capability_prediction: bool = False
    """Suggest skills and tools for each prompt."""
    action_prediction: bool = False
    """Read likely files for each prompt."""
    shell_actions: bool = False
    """Let preparation run commands. A project can only turn it off."""
    max_suggested_actions: Actions = 3
    """The most files and commands to prepare for one prompt."""
    model: str | None = None
    """The model for preparation and search. Defaults to `default_shadow_model`, then the main
    agent's."""
    thinking_level: Thinking | None = None
    """The thinking level for discovery. Defaults to `default_thinking_level`."""
    timeout_seconds: RunSeconds = 20
    """The time limit of one request."""


@frozen(kw_only=True)
class DebugRetention:
    max_logs_per_shadow: Count | None = None
    """The most debug logs to keep for a Shadow, deleting the oldest; `null` keeps all."""
    max_total_bytes: Count | None = None
    """The most bytes of debug logs to keep in all; `null` is no limit."""


@frozen(kw_only=True)
class Config:
    enabled: bool = True
    """The master switch. A project can only turn it off."""
    dialect: Dialect | None = None
    """Use that system's defaults for the config, and for every model Shadow that names no
    dialect."""

    heartbeat_probability: Probability = 1 / 3
    """The chance, 0 to 1, that the session's heartbeat fires after a turn."""
    heartbeat_turns: HeartbeatTurns = HeartbeatTurns.ALL
    """Which turns can fire a heartbeat: `all`, or `tool` for those with a tool call."""
    heartbeat_tools: tuple[str, ...] = ()
    """The heartbeat fires only after one of these tools; `[]` is any."""
    random_seed: Integer | None = None
    """Seeds the heartbeat's chance, so that the same events start the same runs."""
    max_parallel_shadows: Slots = 2
    """The most model runs at once in a session."""
    max_queued: Count = 32
    """The most runs that may wait in a session."""

    default_shadow_model: str | None = None
    """The model for Shadows that name none, as `PROVIDER/ID`. Defaults to the main agent's."""
    default_thinking_level: Thinking | None = Thinking.LOW
    """The thinking level for Shadows that set none; `null` follows the main agent."""
    default_shadow_timeout_seconds: RunSeconds = 120
    """The time limit of one run."""
    default_max_turns: Turns = 8
    """The most model requests in a run."""
    default_max_tool_calls: ToolCalls = 16
    """The most tool calls in a run."""

    max_runs_per_prompt: Count = 16
    """The most automatic model runs for one prompt; `completion` reviews do not count."""
    soft_budget_tokens: Count | None = None
    """Past this many tokens for one prompt, automatic runs use `frugal_model`."""
    frugal_model: str | None = None
    """The cheaper model to use past `soft_budget_tokens`, as `PROVIDER/ID`."""
    hard_budget_tokens: Count | None = 2_000_000
    """Past this many tokens for one prompt, automatic model runs stop; `null` is no limit."""
    daily_budget_usd: Dollars | None = None
    """The most to spend in a local calendar day, across all daemons that share the store. Past it,
    manual runs stop too."""

    result_batch_window_ms: WaitMilliseconds = 400
    """Reports that finish this close together go out as one."""
    max_batch_chars: Positive = 8000
    """The text of a batch is cut here, visibly."""
    max_reports_per_prompt: Count = 6
    """The most reports to send for one prompt. More go to the inbox; completion reports do not
    count."""
    max_follow_ups: Count = 2
    """How many times reports may restart the agent for one prompt."""
    min_severity: Probability = 0
    """The `min_severity` of the Shadows that set none of their own."""
    completion_gate_seconds: WaitSeconds = 10
    """How long a host is asked to wait for a gate."""
    push_wait_seconds: WaitSeconds = 60
    """How long `open-findings` holds a push or a pull request for its reviews; 0 never waits."""
    headless_drain_seconds: WaitSeconds = 30
    """How long reviews may go on after the host's input ends."""

    argument_disclosure: ArgumentDisclosure = ArgumentDisclosure.MASKED
    """What Shadows see of tool arguments. `masked` masks credentials and shortens long values.
    `full` still masks credentials, and only stops the shortening. `redacted` shows tool names
    alone."""
    result_disclosure: ResultDisclosure = ResultDisclosure.SUMMARY
    """`summary`, or `excerpt` to add a result's first and last lines, masked."""
    on_overflow: Overflow = Overflow.TRIM
    """When the session is too large for a Shadow's model: `trim` or `fail`."""

    snapshots: bool = True
    """In a git work tree, record the files to see what really changed."""
    store_retention_days: Days = 90
    """How long run metadata is kept; unread reports stay."""
    debug_retention: DebugRetention = DebugRetention()
    discovery: DiscoveryConfig = DiscoveryConfig()
    providers: Mapping[str, ProviderConfig] = field(default_factory=dict)
    """Settings for each model provider, by its name."""
    services: Services = Services()

    def min_severity_for(self, shadow: Shadow) -> float:
        return self.min_severity if shadow.min_severity is None else shadow.min_severity

    def model_for(self, shadow: Shadow) -> str | None:
        """Return the model that a Shadow uses, or None if it uses the main agent's."""
        return shadow.model_part.run_with_model or self.default_shadow_model
