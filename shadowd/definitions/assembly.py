"""Builds a catalog from the files in shadowd's home folder and in a project's `.shadowd/`.

If a file that says what the person allowed cannot be read, nothing is guessed: no model request is
sent and no command runs until the file is fixed. Checks cost nothing, so they keep running.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from shadowd.definitions.catalog import Catalog, Rule
from shadowd.definitions.definition import Definition, read_definition
from shadowd.definitions.document import Key
from shadowd.definitions.layers import Origin, Resolved, Scope, by_id, resolve
from shadowd.definitions.limits import MODEL_KEYS, Limits, narrowed
from shadowd.definitions.schema import misspelt_shadow_limits
from shadowd.definitions.settings import (
    HOLDOUT_FILE,
    Settings,
    effective_config,
    read_holdout,
    read_settings,
)
from shadowd.definitions.source import CONFIG_FILE, FolderContents
from shadowd.domain.config import ArgumentDisclosure, Config, ResultDisclosure
from shadowd.domain.errors import Problem
from shadowd.domain.shadow import Shadow

_UNTIL_FIXED = "until then only the checks run: no model request is sent, and no command"
# The strict settings below apply while the config cannot be read. Messages are sanitized only on
# arrival, so anything left in one now could reach a model after the config is fixed.
_CAUTIOUS: Mapping[Key, Any] = {
    ("argument_disclosure",): ArgumentDisclosure.REDACTED,
    ("result_disclosure",): ResultDisclosure.SUMMARY,
}
_CAUTIOUS_AT_HOME = {**_CAUTIOUS, ("snapshots",): False, ("store_retention_days",): 36_500}
# These model ids need no provider prefix, because `providers.routes` recognizes them.
_KNOWN_MAKER = re.compile(r"claude-|gpt-|o\d(-|$)")


class CatalogBuilder:
    """Builds one catalog.

    Call `limit_by` for each `.shadowd/` folder above the project's own, outermost first. Then call
    `finish`.
    """

    def __init__(self, home: FolderContents, last_good: Settings | None = None) -> None:
        self.problems: list[Problem] = []
        self._blocked: str | None = None
        self._cautious: Mapping[Key, Any] = {}
        self._home = home
        self._own = {name: definitions[0] for name, definitions in by_id(home.definitions).items()}
        self._damaged = [
            each for each in map(read_definition, home.definitions) if not each.is_valid
        ]
        self._overlays: list[tuple[FolderContents, Limits]] = []

        written = read_settings(home.files.get(CONFIG_FILE))
        self._add_problems(written, home.problems)
        self._written = written
        values = written.values
        if blockers := [*home.problems, *written.blockers]:
            values = last_good.values if last_good else {**_CAUTIOUS_AT_HOME, **values}
        self.good_settings = last_good if blockers else written
        self._limits = Limits(values, _names_models(home))
        self._holdout, holdout_problems = read_holdout(home.files.get(HOLDOUT_FILE))
        self.problems += holdout_problems

    def block(self, problem: Problem, *, limits_unknown: bool = False) -> None:
        explained = replace(problem, message=f"{problem.message} ({_UNTIL_FIXED})")
        self.problems.append(explained)
        self._blocked = self._blocked or str(explained)
        if limits_unknown:
            self._cautious = _CAUTIOUS

    def switch_off(self) -> None:
        self._limits = replace(self._limits, values={**self._limits.values, ("enabled",): False})

    def limit_by(self, layer: FolderContents) -> None:
        """Apply the restrictions of a trusted `.shadowd/` folder, and ignore its other settings."""
        settings = read_settings(layer.files.get(CONFIG_FILE), project=True)
        for blocker in settings.blockers:
            self.block(blocker, limits_unknown=True)
        self._overlays.append((layer, self._limits))
        limits = self._limits.tightened_by(settings)
        self._limits = replace(limits, names_models=limits.names_models or _names_models(layer))

    def finish(self, layer: FolderContents | None) -> Catalog:
        """Return the catalog. `layer` is the project's `.shadowd/` folder, if it is trusted."""
        overrides = read_settings(layer.files.get(CONFIG_FILE) if layer else None, project=True)
        self._add_problems(overrides, layer.problems if layer else [])
        values, refused = self._limits.under(overrides)
        if overrides.blockers:
            values |= {key: safe for key, safe in _CAUTIOUS.items() if key not in overrides.values}
        values |= self._cautious
        config = effective_config(values)

        resolved = self._resolve(layer, values, self._limits)
        shadows = {shadow.id: shadow for shadow in resolved.shadows}
        self._narrow(shadows, values, by_id(layer.definitions) if layer else ())
        self.problems += [*refused, *resolved.problems]
        for settings in (self._written, overrides):
            for key in MODEL_KEYS:
                if advice := model_advice(settings.values.get(key), config):
                    self.problems.append(settings.warning(key, advice))
        for source in (*self._home.definitions, *(layer.definitions if layer else ())):
            self.problems += _model_warnings(read_definition(source), config)
        rules = tuple(Rule(s, resolved.origins[s.id].path) for s in shadows.values() if s.rule)
        never_run = {rule.shadow.id for rule in rules if rule.shadow.needs_model}
        shadows = {name: shadow for name, shadow in shadows.items() if name not in never_run}
        return Catalog(
            rules=rules,
            config=config,
            # Blocked commands are removed, because a disabled Shadow can still be run by hand.
            shadows=tuple(s for s in shadows.values() if s.command is None or not self._blocked),
            problems=tuple(self.problems),
            holdout=self._holdout,
            origins={name: it for name, it in resolved.origins.items() if name not in never_run},
            withholds_outputs=values.get(("result_disclosure",)) is ResultDisclosure.SUMMARY,
            models_blocked=self._blocked,
        )

    def _add_problems(self, settings: Settings, failures: Iterable[Problem]) -> None:
        for problem in (*failures, *settings.blockers):
            self.block(problem)
        self.problems += [each for each in settings.problems if each not in settings.blockers]

    def _resolve(
        self, layer: FolderContents | None, values: Mapping[Key, Any], limits: Limits
    ) -> Resolved:
        sources = layer.definitions if layer else []
        layers = {Scope.USER: self._home.definitions, Scope.PROJECT: sources}
        resolved = resolve(layers, values, self._holdout)
        theirs, origins = by_id(sources), dict(resolved.origins)
        shadows, problems = [], list(resolved.problems)
        for shadow in resolved.shadows:
            own = self._own.get(shadow.id)
            base = next((each for each in self._damaged if each.may_define(shadow.id)), None)
            if base and not own and shadow.needs_model:
                message = f"may be an overlay of {base.source.path}; mend that, and this runs"
                problems.append(theirs[shadow.id][0].warning("id", message))
                continue
            for overlay in theirs.get(shadow.id, ()):
                for name, value, why in limits.refused_overrides(shadow, own.fields if own else {}):
                    shadow = shadow.with_fields(**{name: value})
                    problems.append(overlay.warning(name, f"is ignored: {why}"))
                    setter = {name: str(Scope.USER) if value else "default"}
                    origin = origins[shadow.id]
                    origins[shadow.id] = Origin(origin.path, {**origin.sources, **setter})
            files = [*([own] if own else []), *theirs.get(shadow.id, ())]
            typos = misspelt_shadow_limits(each for file in files for each in file.problems)
            if shadow.part.is_instant or not typos:
                shadows.append(shadow)
                continue
            for typo in typos:
                message = f"{typo.message} (until then, this Shadow does not run)"
                problems[problems.index(typo)] = replace(typo, message=message)
        return Resolved(tuple(shadows), origins, tuple(problems))

    def _narrow(
        self, shadows: dict[str, Shadow], values: Mapping[Key, Any], in_force: Iterable[str]
    ) -> None:
        for layer, limits in self._overlays:
            overlaid = {each.id: each for each in self._resolve(layer, values, limits).shadows}
            for name in by_id(layer.definitions).keys() & shadows.keys() - set(in_force):
                shadows[name] = narrowed(shadows[name], overlaid.get(name))


def model_advice(name: str | None, config: Config) -> str | None:
    """Return a warning if no provider would be found for this model name."""
    is_listed = any(name in provider.models for provider in config.providers.values())
    if not name or "/" in name or is_listed or _KNOWN_MAKER.match(name):
        return None
    return f"{name!r} names no provider; write PROVIDER/ID, such as anthropic/claude-haiku-4-5"


def _model_warnings(definition: Definition, config: Config) -> list[Problem]:
    advice = model_advice(definition.fields.get("run_with_model"), config)
    return [definition.warning("run_with_model", advice)] if advice else []


def _names_models(folder: FolderContents) -> bool:
    return any(read_definition(each).fields.get("run_with_model") for each in folder.definitions)
