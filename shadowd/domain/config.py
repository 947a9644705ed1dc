"""The effective `config.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from shadowd.domain.codes import Thinking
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """US dollars for a million tokens. Cache prices default to `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelConfig:
    context_window: int | None = None
    thinking_levels: tuple[Thinking, ...] | None = None
    price: Price | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProviderConfig:
    """Where a field is None, the preset of the same name decides."""

    api: Api | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    models: Mapping[str, ModelConfig] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    """The base URLs of the remote evidence tools."""

    jina_search_url: str = "https://s.jina.ai"
    jina_reader_url: str = "https://r.jina.ai"
    context7_url: str = "https://context7.com/api/v2"


@dataclass(frozen=True, slots=True, kw_only=True)
class DiscoveryConfig:
    capability_prediction: bool = False
    action_prediction: bool = False
    shell_actions: bool = False
    max_suggested_actions: int = 3
    model: str | None = None
    thinking_level: Thinking | None = None
    timeout_seconds: float = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class DebugRetention:
    max_logs_per_shadow: int | None = None
    max_total_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    enabled: bool = True
    dialect: Dialect | None = None

    heartbeat_probability: float = 1 / 3
    heartbeat_turns: HeartbeatTurns = HeartbeatTurns.ALL
    heartbeat_tools: tuple[str, ...] = ()
    random_seed: int | None = None
    max_parallel_shadows: int = 2
    max_queued: int = 32

    default_shadow_model: str | None = None
    default_thinking_level: Thinking | None = Thinking.LOW
    default_shadow_timeout_seconds: float = 120
    default_max_turns: int = 8
    default_max_tool_calls: int = 16

    max_runs_per_prompt: int = 16
    soft_budget_tokens: int | None = None
    frugal_model: str | None = None
    hard_budget_tokens: int | None = 2_000_000
    daily_budget_usd: float | None = None

    result_batch_window_ms: float = 400
    max_batch_chars: int = 8000
    max_reports_per_prompt: int = 6
    max_follow_ups: int = 2
    completion_gate_seconds: float = 10
    headless_drain_seconds: float = 30

    argument_disclosure: ArgumentDisclosure = ArgumentDisclosure.MASKED
    result_disclosure: ResultDisclosure = ResultDisclosure.SUMMARY
    on_overflow: Overflow = Overflow.TRIM

    store_retention_days: int = 90
    debug_retention: DebugRetention = DebugRetention()
    discovery: DiscoveryConfig = DiscoveryConfig()
    providers: Mapping[str, ProviderConfig] = field(default_factory=dict)
    services: Services = Services()
