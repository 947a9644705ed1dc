"""Slips of the pen that change where a session is sent, or what it may cost."""

import difflib
import re
from collections.abc import Collection, Iterable

from shadowd.definitions.definition import Definition
from shadowd.definitions.document import FieldProblem
from shadowd.definitions.schema import field_types
from shadowd.domain.config import Config, DiscoveryConfig, ModelConfig, ProviderConfig
from shadowd.domain.errors import Problem, ProblemCode
from shadowd.domain.shadow import Shadow

_CONFIG_LIMITS = (
    *("enabled", "argument_disclosure", "result_disclosure", "providers", "base_url", "price"),
    *("daily_budget_usd", "hard_budget_tokens", "soft_budget_tokens", "max_runs_per_prompt"),
    *("default_shadow_model", "frugal_model", "model", "discovery", "discovery_model", "dialect"),
)
_SHADOW_LIMITS = ("enabled", "run_with_model", "active_for_models", "holdout")
# The bare ids whose maker `providers.routes` knows.
_KNOWN_MAKER = re.compile(r"claude-|gpt-|o\d(-|$)")


def misspelt_config_limits(problems: Iterable[Problem]) -> list[Problem]:
    return _misspelt(
        problems, _CONFIG_LIMITS, (Config, DiscoveryConfig, ProviderConfig, ModelConfig)
    )


def misspelt_shadow_limits(problems: Iterable[Problem]) -> list[Problem]:
    return _misspelt(problems, _SHADOW_LIMITS, (Shadow,))


def model_advice(name: str | None, config: Config) -> str | None:
    """For a model that no provider would be found for."""
    is_listed = any(name in provider.models for provider in config.providers.values())
    if not name or "/" in name or is_listed or _KNOWN_MAKER.match(name):
        return None
    return f"{name!r} names no provider; write PROVIDER/ID, such as anthropic/claude-haiku-4-5"


def model_warnings(definition: Definition, config: Config) -> list[Problem]:
    advice = model_advice(definition.fields.get("run_with_model"), config)
    return [definition.warning("run_with_model", advice)] if advice else []


def _misspelt(
    problems: Iterable[Problem], limits: Collection[str], records: Iterable[type]
) -> list[Problem]:
    """The warnings about an unknown key that is nearer to a limit than to any other key."""
    known = {*limits, *(name for record in records for name in field_types(record))}

    def is_near(key: str) -> bool:
        words = re.sub("(?<=[a-z])(?=[A-Z])", "_", key.rpartition(".")[2]).lower()
        return any(name in limits for name in difflib.get_close_matches(words, known, 1, 0.75))

    return [
        problem
        for problem in problems
        if isinstance(problem, FieldProblem)
        and problem.code is ProblemCode.UNKNOWN_KEY
        and is_near(problem.field)
    ]
