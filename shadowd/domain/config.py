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
    """US dollars per million tokens: `input`, `output`, and optionally `cache_read` and
    `cache_write`, which default to `input`."""


@frozen(kw_only=True)
class ProviderConfig:
    """The settings of one model provider. A field that is None comes from the preset of that
    name."""

    api: Api | None = None
    """The API that the provider speaks."""
    base_url: str | None = None
    """The API's URL. It usually ends in `/v1` for OpenAI-style APIs, and not for Anthropic's."""
    api_key_env: str | None = None
    """The environment variable that holds the key. If omitted, no key is sent."""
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
    """Let preparation run commands."""
    max_suggested_actions: Actions = 3
    """Files and commands to prepare per prompt."""
    model: str | None = None
    """Defaults to `default_shadow_model`, then the agent's model."""
    thinking_level: Thinking | None = None
    """Defaults to `default_thinking_level`."""
    timeout_seconds: RunSeconds = 20
    """The time limit of one request."""


@frozen(kw_only=True)
class DebugRetention:
    max_logs_per_shadow: Count | None = None
    """How many of a Shadow's newest debug logs to keep; `null` keeps all."""
    max_total_bytes: Count | None = None
    """The size limit for all debug logs; `null` means none."""


@frozen(kw_only=True)
class Config:
    enabled: bool = True
    """The master switch."""
    dialect: Dialect | None = None
    """Use another system's defaults, also for model Shadows that name no dialect."""

    heartbeat_probability: Probability = 1 / 3
    """The chance, from 0 to 1, of a heartbeat after a turn."""
    heartbeat_turns: HeartbeatTurns = HeartbeatTurns.ALL
    """Which turns can fire a heartbeat: `all`, or `tool` for those with a tool call."""
    heartbeat_tools: tuple[str, ...] = ()
    """A heartbeat fires only after one of these tools; `[]` means any."""
    random_seed: Integer | None = None
    """Makes the random heartbeats repeatable."""
    max_parallel_shadows: Slots = 2
    """Model runs allowed at once in a session."""
    max_queued: Count = 32
    """Runs allowed to wait in a session."""

    default_shadow_model: str | None = None
    """The model for Shadows that name none, as `PROVIDER/ID`. Defaults to the agent's model."""
    default_thinking_level: Thinking | None = Thinking.LOW
    """For Shadows that set no thinking level; `null` uses the agent's level."""
    default_shadow_timeout_seconds: RunSeconds = 120
    """The time limit of one run."""
    default_max_turns: Turns = 8
    """Model requests allowed in a run."""
    default_max_tool_calls: ToolCalls = 16
    """Tool calls allowed in a run."""

    max_runs_per_prompt: Count = 16
    """Automatic model runs allowed per prompt, not counting `completion` reviews."""
    soft_budget_tokens: Count | None = None
    """Past this many tokens for one prompt, automatic runs use `frugal_model`."""
    frugal_model: str | None = None
    """The cheaper model to use past `soft_budget_tokens`, as `PROVIDER/ID`."""
    hard_budget_tokens: Count | None = 2_000_000
    """Past this many tokens for one prompt, automatic model runs stop; `null` is no limit."""
    daily_budget_usd: Dollars | None = None
    """The spending limit per local calendar day, across all your sessions. It also stops manual
    runs."""

    result_batch_window_ms: WaitMilliseconds = 400
    """Reports that finish this close together are sent as one batch."""
    max_batch_chars: Positive = 8000
    """The longest text that the agent gets in one batch."""
    max_reports_per_prompt: Count = 6
    """Reports allowed per prompt while the agent works. Further ones go to the inbox."""
    max_follow_ups: Count = 2
    """How many times reports may restart the agent for one prompt."""
    min_severity: Probability = 0
    """The default `min_severity` of all Shadows."""
    completion_gate_seconds: WaitSeconds = 10
    """How long a host holds an answer for its reviews."""
    push_wait_seconds: WaitSeconds = 60
    """How long a push or pull request waits for reviews; 0 never waits."""
    headless_drain_seconds: WaitSeconds = 30
    """How long a headless run waits for its reviews before it exits."""

    argument_disclosure: ArgumentDisclosure = ArgumentDisclosure.MASKED
    """What Shadows see of tool arguments: `masked` shortens long values, `full` keeps them whole,
    and `redacted` shows only tool names. Credentials are always masked."""
    result_disclosure: ResultDisclosure = ResultDisclosure.SUMMARY
    """What Shadows see of tool results: a `summary`, or also an `excerpt` of the first and last
    lines."""
    on_overflow: Overflow = Overflow.TRIM
    """What to do when a session is too large for the model: `trim` or `fail`."""

    snapshots: bool = True
    """Take snapshots of git projects, to see changes and restore lost work."""
    store_retention_days: Days = 90
    """How long past runs are kept. Unread reports stay."""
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
