"""The field names, config keys and defaults of the systems whose files shadowd also reads."""

from collections.abc import Mapping

from shadowd.definitions.document import Key
from shadowd.domain.codes import Policy
from shadowd.domain.config import ArgumentDisclosure, HeartbeatTurns
from shadowd.domain.shadow import Dialect
from shadowd.domain.types import JsonObject

SQUARE_MARKER = "promptVersion"
SQUARE_FIELDS = {
    "triggerInstructions": "trigger_instructions",
    "completionGate": "completion_gate",
    "parentModels": "active_for_models",
    "model": "run_with_model",
    "thinking": "thinking_level",
    "timeoutSeconds": "timeout_seconds",
    "maxTurns": "max_turns",
    "maxToolCalls": "max_tool_calls",
    "requiredTools": "required_tools",
    "outputSchema": "output_schema",
}
FIELD_NAMES = {"trigger": "triggers", "reasoning_effort": "thinking_level", **SQUARE_FIELDS}
# The dsh dialect allows these fields but gives them no effect, so shadowd ignores them too.
IDLE_FIELDS = frozenset({"agent_preset", "pre_filter", "boost_filter", "boost_factor"})

TRIGGER_NAMES = {"final_response": "completion"}
TOOL_NAMES = {
    "glob": "find",
    "search": "web_search",
    "fetch": "web_fetch",
    "libs": "library_search",
    "docs": "library_docs",
}

SHADOW_DEFAULTS: Mapping[Dialect | None, JsonObject] = {
    None: {},
    Dialect.PI: {},
    Dialect.DSH: {"activation_probability": 0.7},
    Dialect.PI_SQUARE: {"enabled": False, "triggers": (), "delivery": Policy.STEER},
}
CONFIG_DEFAULTS: Mapping[Dialect | None, JsonObject] = {
    None: {},
    Dialect.PI: {
        "heartbeat_turns": HeartbeatTurns.TOOL,
        "default_shadow_timeout_seconds": 300,
        "headless_drain_seconds": 120,
    },
    Dialect.DSH: {
        "heartbeat_turns": HeartbeatTurns.TOOL,
        "max_parallel_shadows": 1,
        "default_thinking_level": None,
        "default_shadow_timeout_seconds": 600,
        "headless_drain_seconds": 120,
        "argument_disclosure": ArgumentDisclosure.REDACTED,
    },
    Dialect.PI_SQUARE: {"default_thinking_level": None, "max_runs_per_prompt": 8},
}

_SQUARE_KEYS = {
    "maxConcurrentRuns": "max_parallel_shadows",
    "maxAutomaticStartsPerTask": "max_runs_per_prompt",
    "runTimeoutSeconds": "default_shadow_timeout_seconds",
    "maxModelTurnsPerRun": "default_max_turns",
    "maxToolCallsPerRun": "default_max_tool_calls",
    "completionGateWindowSeconds": "completion_gate_seconds",
    "headlessDrainSeconds": "headless_drain_seconds",
    "maxQueuedShadowIds": "max_queued",
    "thinking": "default_thinking_level",
}
_DISCOVERY_KEYS = {
    "capabilityPrediction": "discovery.capability_prediction",
    "actionPrediction": "discovery.action_prediction",
    "maxSuggestedActions": "discovery.max_suggested_actions",
    "model": "discovery.model",
    "thinkingLevel": "discovery.thinking_level",
    "autoRecommendThinkingLevel": "discovery.thinking_level",
    "timeoutMs": "discovery.timeout_seconds",
}
_CONFIG_NAMES = {
    "headless_drain_timeout_seconds": "headless_drain_seconds",
    "defaultShadowTimeoutSeconds": "default_shadow_timeout_seconds",
    "headlessDrainTimeoutSeconds": "headless_drain_seconds",
    "resultBatchWindowMs": "result_batch_window_ms",
    "argumentDisclosure": "argument_disclosure",
    "randomSeed": "random_seed",
    "frugalShadowModel": "frugal_model",
    "sessionShadowSoftBudgetChars": "soft_budget_tokens",
    "sessionShadowHardBudgetChars": "hard_budget_tokens",
    "shadowMinds.enabled": "enabled",
    **{
        within + name: ours
        for within in ("", "defaults.", "shadowMinds.defaults.")
        for name, ours in _SQUARE_KEYS.items()
    },
    **{
        within + name: ours
        for within in ("capabilityDiscovery.", "capabilityDiscovery.recommendation.")
        for name, ours in _DISCOVERY_KEYS.items()
    },
}
CONFIG_NAMES: Mapping[Key, Key] = {
    tuple(theirs.split(".")): tuple(ours.split(".")) for theirs, ours in _CONFIG_NAMES.items()
}
# A number under one of these keys is divided by this much to convert it to shadowd's unit.
DIVISORS = {"timeoutMs": 1000, "sessionShadowSoftBudgetChars": 4, "sessionShadowHardBudgetChars": 4}
# pi-discovery's older settings have separate keys for the provider and the model.
DISCOVERY_PROVIDER = ("capabilityDiscovery", "provider")

# These keys are ignored without a warning.
IDLE_KEYS = frozenset({"$schema", "//", "version", "excluded_extensions", "collapsedByDefault"})
# These keys are ignored with a warning that says what replaces them.
REPLACED_KEYS = {
    **dict.fromkeys(
        ("trajectory", "trajectoryWarnings", "trajectoryWarningEverySteps"),
        "the periodic review is a Shadow here: run `shadowd add principles`",
    ),
    "toolSearchThinkingLevel": "`discovery.thinking_level` also covers tool search",
    "maxPromptChars": "the trajectory is fitted to the model, see `on_overflow`",
    "maxReportChars": "`max_batch_chars` bounds what the agent is sent",
    **dict.fromkeys(
        ("valueLoopEnabled", "valueLoopWindowTurns"),
        "what the agent did with a report is always noted, see `shadowd stats`",
    ),
    **dict.fromkeys(
        (
            "reviewWindowSize",
            "spinningRepeatCount",
            "oscillationPeriods",
            "noDriftRepeatCount",
            "diminishingWindowSize",
            "diminishingNoveltyThreshold",
            "stagnationCooldownSeconds",
            "stagnationEscalationEnabled",
            "reasoningEffortLadder",
            "staleReportDecay",
        ),
        "repeated reports are held back without tuning",
    ),
}
