"""The effective `config.json`."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum, auto

from shadowd.domain.bounds import (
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
)
from shadowd.domain.codes import Thinking
from shadowd.domain.frozen import frozen
from shadowd.domain.shadow import Dialect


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
    thinking_levels: tuple[Thinking, ...] | None = None
    price: Price | None = None


@frozen(kw_only=True)
class ProviderConfig:
    """Where a field is None, the preset of the same name decides."""

    api: Api | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    models: Mapping[str, ModelConfig] = field(default_factory=dict)


@frozen(kw_only=True)
class Services:
    """The base URLs of the remote evidence tools."""

    jina_search_url: str = "https://s.jina.ai"
    jina_reader_url: str = "https://r.jina.ai"
    context7_url: str = "https://context7.com/api/v2"


@frozen(kw_only=True)
class DiscoveryConfig:
    capability_prediction: bool = False
    action_prediction: bool = False
    shell_actions: bool = False
    max_suggested_actions: Actions = 3
    model: str | None = None
    thinking_level: Thinking | None = None
    timeout_seconds: RunSeconds = 20


@frozen(kw_only=True)
class DebugRetention:
    max_logs_per_shadow: Count | None = None
    max_total_bytes: Count | None = None


@frozen(kw_only=True)
class Config:
    enabled: bool = True
    dialect: Dialect | None = None

    heartbeat_probability: Probability = 1 / 3
    heartbeat_turns: HeartbeatTurns = HeartbeatTurns.ALL
    heartbeat_tools: tuple[str, ...] = ()
    random_seed: Integer | None = None
    max_parallel_shadows: Slots = 2
    max_queued: Count = 32

    default_shadow_model: str | None = None
    default_thinking_level: Thinking | None = Thinking.LOW
    default_shadow_timeout_seconds: RunSeconds = 120
    default_max_turns: Turns = 8
    default_max_tool_calls: ToolCalls = 16

    max_runs_per_prompt: Count = 16
    soft_budget_tokens: Count | None = None
    frugal_model: str | None = None
    hard_budget_tokens: Count | None = 2_000_000
    daily_budget_usd: Dollars | None = None

    result_batch_window_ms: WaitMilliseconds = 400
    max_batch_chars: Positive = 8000
    max_reports_per_prompt: Count = 6
    max_follow_ups: Count = 2
    min_severity: Probability = 0
    completion_gate_seconds: WaitSeconds = 10
    headless_drain_seconds: WaitSeconds = 30

    argument_disclosure: ArgumentDisclosure = ArgumentDisclosure.MASKED
    result_disclosure: ResultDisclosure = ResultDisclosure.SUMMARY
    on_overflow: Overflow = Overflow.TRIM

    snapshots: bool = True
    store_retention_days: Days = 90
    debug_retention: DebugRetention = DebugRetention()
    discovery: DiscoveryConfig = DiscoveryConfig()
    providers: Mapping[str, ProviderConfig] = field(default_factory=dict)
    services: Services = Services()
