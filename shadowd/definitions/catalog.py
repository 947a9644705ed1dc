"""The catalog: the config and the Shadows that apply in one working directory."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from pathlib import Path

from shadowd.definitions.definition import Definition, read_definition
from shadowd.definitions.layers import Origin, Scope, merge
from shadowd.definitions.schema import to_json
from shadowd.definitions.settings import without_secrets
from shadowd.definitions.source import Source
from shadowd.domain.codes import Trigger
from shadowd.domain.config import Config, HeartbeatTurns
from shadowd.domain.errors import Problem
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import JsonObject, frozen

# Parsing blocks the event loop, so untrusted files past these limits are listed by name only.
_INERT_FILES = 24
_INERT_BYTES = 48 * 1024


@frozen
class Rule:
    """A definition with `rule: true`. Its body says what the agent must do."""

    shadow: Shadow
    path: str


@frozen(kw_only=True)
class Catalog:
    config: Config = field(default_factory=Config)
    shadows: tuple[Shadow, ...] = ()
    """The merged Shadows, sorted by id, including disabled ones."""
    rules: tuple[Rule, ...] = ()
    """A rule that is enforced by a pattern also appears in `shadows`."""
    problems: tuple[Problem, ...] = ()
    holdout: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """The contents of holdout-keys.json. They apply to the Shadows that set `holdout`."""
    project_root: Path | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict)
    inert: tuple[Source, ...] = ()
    """The definition files in an untrusted `.shadowd/` folder. They are listed, but never run."""
    withholds_outputs: bool = False
    """Whether a config file explicitly sets `result_disclosure: summary`."""
    models_blocked: str | None = None
    """Says why no model may be called and how to fix that. It is set while a config or trust file
    is unreadable."""

    @property
    def limits(self) -> tuple[object, ...]:
        """The settings that decide what shadowd may send and spend."""
        return self.config, self.withholds_outputs, self.models_blocked

    def listing(self) -> list[JsonObject]:
        """Return a row for each Shadow.

        An untrusted project file may have the id of one of the person's own Shadows. Such a file
        gets no row, and is named in that Shadow's `untrusted_overlay`.
        """
        rows = {
            shadow.id: _row(shadow, self.origins.get(shadow.id))
            | {"firing_rate": firing_rate(shadow, self.config), "trusted": True}
            for shadow in self.shadows
        }
        for definition in self._inert_definitions():
            if definition.id in rows:
                rows[definition.id]["untrusted_overlay"] = definition.source.path
            else:
                shadow, origin = merge({Scope.PROJECT: definition}, {})
                inert = {"firing_rate": "never (project not trusted)", "trusted": False}
                row = _row(shadow.with_fields(enabled=False, output_schema=None), origin)
                rows[definition.id] = row | inert
        return [rows[shadow_id] for shadow_id in sorted(rows)]

    def shown_config(self) -> JsonObject:
        shown: JsonObject = without_secrets(to_json(self.config))
        return shown

    def _inert_definitions(self) -> Iterator[Definition]:
        size = 0
        for number, source in enumerate(self.inert):
            size += len(source.data)
            is_affordable = number < _INERT_FILES and size <= _INERT_BYTES
            definition = read_definition(source) if is_affordable else None
            # An invalid file may be a link to any private file, so none of its content is shown.
            yield (
                definition
                if definition and definition.is_valid
                else Definition(source.name[:-3], source)
            )


def _row(shadow: Shadow, origin: Origin | None) -> dict[str, object]:
    place = {"path": origin and origin.path, "sources": dict(origin.sources) if origin else {}}
    return {**to_json(shadow), **place}


_OCCASIONS = {
    Trigger.COMPLETION: "each final answer",
    Trigger.FAILURE: "each failed test or build",
    Trigger.HINT: "each hint from a check",
    Trigger.MUTATION: "each turn that edits",
    Trigger.TOOL_TURN: "each tool turn",
    Trigger.BEFORE_TOOL: "before each tool call",
}


def firing_rate(shadow: Shadow, config: Config) -> str:
    if not config.enabled:
        return "never (shadowd is off)"
    if not shadow.enabled:
        return "never (disabled)"
    rate = ", ".join(_occasion(trigger, shadow, config) for trigger in shadow.triggers)
    if rate and shadow.waits_for_change:
        globs = () if "**" in shadow.when_changed else shadow.when_changed
        rate += f", after a change{' to ' if globs else ''}{' or '.join(globs)}"
    if rate and shadow.active_for_models and "*" not in shadow.active_for_models:
        return f"{rate} (some models only)"
    return rate or "manual only"


def _occasion(trigger: Trigger, shadow: Shadow, config: Config) -> str:
    if trigger is Trigger.INTERVAL:
        return "each turn" if shadow.every_steps == 1 else f"every {shadow.every_steps} turns"
    if trigger is not Trigger.HEARTBEAT:
        return _OCCASIONS[trigger]
    chance = shadow.activation_probability * (
        1 if shadow.rolls_alone else config.heartbeat_probability
    )
    if tools := shadow.activation_tools or config.heartbeat_tools:
        turns = f"turns with {' or '.join(tools)}"
    elif shadow.heartbeat_needs_tool or config.heartbeat_turns is HeartbeatTurns.TOOL:
        turns = "tool turns"
    else:
        turns = "turns"
    return f"{chance * 100:.3g}% of {turns}"
