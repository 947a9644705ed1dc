"""A project may tighten what the person set, and never loosen it or choose another model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from shadowd.definitions import dialects
from shadowd.definitions.document import Key
from shadowd.definitions.settings import ONE_WAY, Settings, effective_config
from shadowd.domain.config import ArgumentDisclosure, ResultDisclosure
from shadowd.domain.errors import Problem
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import frozen

# A project may only lower these settings. False counts as lower than true, and null means no limit.
_LIMITS = ONE_WAY + tuple(
    tuple(name.split("."))
    for name in (
        "snapshots",
        "argument_disclosure",
        "result_disclosure",
        "daily_budget_usd",
        "hard_budget_tokens",
        "soft_budget_tokens",
        "max_runs_per_prompt",
        "max_parallel_shadows",
        "max_queued",
        "max_reports_per_prompt",
        "max_follow_ups",
        "max_batch_chars",
        "default_max_turns",
        "default_max_tool_calls",
        "default_shadow_timeout_seconds",
        "debug_retention.max_logs_per_shadow",
        "debug_retention.max_total_bytes",
        "discovery.capability_prediction",
        "discovery.action_prediction",
        "discovery.max_suggested_actions",
        "discovery.timeout_seconds",
    )
)
_RANKS = {
    None: math.inf,
    ArgumentDisclosure.REDACTED: 0,
    ArgumentDisclosure.MASKED: 1,
    ArgumentDisclosure.FULL: 2,
    ResultDisclosure.SUMMARY: 0,
    ResultDisclosure.EXCERPT: 1,
}
_ARGUMENTS = ("argument_disclosure",)
_DEFAULT_MODEL, _FRUGAL_MODEL = ("default_shadow_model",), ("frugal_model",)
_RUN_LIMITS = {
    "max_turns": ("default_max_turns",),
    "max_tool_calls": ("default_max_tool_calls",),
    "timeout_seconds": ("default_shadow_timeout_seconds",),
}
MODEL_KEYS = (_DEFAULT_MODEL, _FRUGAL_MODEL, ("discovery", "model"))


@frozen
class Limits:
    """The settings that limit what a project may set. They come from shadowd's home folder and from
    `.shadowd/` folders above the project."""

    values: Mapping[Key, Any]
    names_models: bool
    """Whether one of the person's Shadows names a model, which `frugal_model` would replace."""

    def under(self, project: Settings) -> tuple[dict[Key, Any], list[Problem]]:
        """Apply the project's allowed settings, and return a warning for each of the rest."""
        values, problems = dict(self.values), []
        if ("dialect",) in project.values:
            values = _with_dialects_disclosure(values)
        for key, value in project.values.items():
            if refusal := self._refusal(key, value):
                problems.append(project.warning(key, f"is ignored: {refusal}"))
            else:
                values[key] = value
        return values, problems

    def tightened_by(self, layer: Settings) -> "Limits":
        """Add the limits and model choices of a `.shadowd/` folder whose other settings are
        ignored.

        No limit is raised, even if its current value is only a default.
        """
        config = effective_config(self.values)
        tighter = {
            key: value
            for key, value in _with_dialects_disclosure(layer.values).items()
            if (key in MODEL_KEYS and value and not self._refusal(key, value))
            or (key in _LIMITS and _rank(value) <= _rank(reduce(getattr, key, config)))
        }
        return replace(self, values={**self.values, **tighter})

    def model_refusal(self, wanted: str | None, own: str | None) -> str | None:
        """Return why a project may not replace the person's model `own` with `wanted`."""
        default = self.values.get(_DEFAULT_MODEL)
        chosen = own or default
        if chosen and (wanted or default) != chosen:
            return f"{chosen} was chosen before this project, which cannot change that"
        is_login = "cli" not in self.values.get(("providers",), {})
        if not chosen and is_login and f"{wanted}/".lower().startswith("cli/claude/"):
            return "only you can name cli/claude, in your home"
        return None

    def _refusal(self, key: Key, value: Any) -> str | None:
        limits = _with_dialects_disclosure(self.values)
        if key in _LIMITS and key in limits and _rank(value) > _rank(limits[key]):
            return _only_tighter(limits[key])
        if key == _FRUGAL_MODEL and self.names_models and value != limits.get(key):
            return "it would replace the model that you chose for a Shadow"
        if key == _DEFAULT_MODEL and value is None and limits.get(key):
            return "a project cannot clear the model that you chose"
        return self.model_refusal(value, limits.get(key)) if key in MODEL_KEYS else None

    def refused_overrides(
        self, shadow: Shadow, own: Mapping[str, Any]
    ) -> Iterator[tuple[str, Any, str]]:
        """Yield each field that a project changed but may not, with the value to restore and why.

        `own` holds the fields of the person's own definition of the Shadow.
        """
        fields, model = shadow.as_fields(), own.get("run_with_model")
        if shadow.needs_model:
            if refusal := self.model_refusal(fields["run_with_model"], model):
                yield "run_with_model", model, refusal
            if own.get("holdout") and not fields["holdout"]:
                yield "holdout", True, "a project cannot show a Shadow what you hold out"
        for name in _RUN_LIMITS if shadow.needs_model else ("timeout_seconds",):
            limit = mine = own.get(name)
            if mine is None and shadow.needs_model:
                limit = self.values.get(_RUN_LIMITS[name])
            if limit is not None and fields[name] != mine and _rank(fields[name]) > limit:
                yield name, mine, _only_tighter(limit)


def narrowed(shadow: Shadow, overlaid: Shadow | None) -> Shadow:
    """Apply only the restrictions from a project's override of a Shadow.

    `overlaid` is the Shadow with the override, or None if that is invalid. An invalid override
    disables the Shadow.
    """
    if overlaid is None or overlaid.kind is not shadow.kind:
        return replace(shadow, enabled=False)
    own, other = shadow.as_fields(), overlaid.as_fields()
    shared = {
        name: tuple(each for each in own[name] if each in other[name])
        for name in ("triggers", "sees", "tools")
    }
    return shadow.with_fields(
        enabled=shadow.enabled and overlaid.enabled and shadow.command == overlaid.command,
        run_with_model=other["run_with_model"],
        active_for_models=shadow.active_for_models or overlaid.active_for_models,
        holdout=own["holdout"] or other["holdout"],
        default_tools=own["default_tools"] and other["default_tools"],
        **shared,
    )


def _only_tighter(limit: Any) -> str:
    shown = str(limit).lower().removesuffix(".0")
    return f"a project can only tighten a limit, and this one is already {shown}"


def _rank(value: Any) -> float:
    return float(_RANKS.get(value, value))


def _with_dialects_disclosure(values: Mapping[Key, Any]) -> dict[Key, Any]:
    """Make `argument_disclosure` explicit if the chosen dialect implies a value for it."""
    implied = dialects.CONFIG_DEFAULTS[values.get(("dialect",))].get(_ARGUMENTS[0])
    return {_ARGUMENTS: implied, **values} if implied else dict(values)
