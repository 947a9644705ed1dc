"""Merges the person's definition files with a project's into Shadows, and validates the result."""

import functools
import json
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum, auto
from typing import Any

from shadowd.checks.matching import example_fault
from shadowd.checks.spec import BEFORE_TOOL_CHECKS, find_check, spec_for
from shadowd.definitions import dialects
from shadowd.definitions.definition import Definition, read_definition
from shadowd.definitions.document import Key
from shadowd.definitions.schema import field_types
from shadowd.definitions.source import Source
from shadowd.domain.codes import Trigger
from shadowd.domain.errors import InvalidInputError, Problem
from shadowd.domain.paths import path_matcher
from shadowd.domain.shadow import FILES, Dialect, ModelPart, SearchIn, Shadow, ShadowKind, part_type
from shadowd.domain.types import JsonObject, frozen


class Scope(StrEnum):
    USER = auto()
    PROJECT = auto()
    PERSONAL = auto()
    """The person's own rules for one repository. They are stored in shadowd's home folder."""


@frozen
class Origin:
    """Where a Shadow comes from: the last file merged into it, and which scope set each field."""

    path: str
    sources: Mapping[str, str]


@frozen
class Resolved:
    shadows: tuple[Shadow, ...]
    origins: Mapping[str, Origin]
    problems: tuple[Problem, ...]


def by_id(sources: Iterable[Source]) -> dict[str, list[Definition]]:
    found: dict[str, list[Definition]] = defaultdict(list)
    for definition in map(read_definition, sources):
        found[definition.id].append(definition)
    return dict(found)


def resolve(
    layers: Mapping[Scope, Iterable[Source]], settings: Mapping[Key, Any], held_out: Collection[str]
) -> Resolved:
    """Merge and validate all Shadows. A Shadow is left out if any of its files has an error."""
    stacks: dict[str, dict[Scope, Definition]] = defaultdict(dict)
    problems: list[Problem] = []
    broken: set[str] = set()
    for scope, sources in layers.items():
        for shadow_id, definitions in by_id(sources).items():
            stacks[shadow_id][scope] = definitions[0]
            for definition in definitions:
                problems += definition.problems
                if duplicates := [
                    other.source.name for other in definitions if other is not definition
                ]:
                    message = f"{shadow_id!r} is also the id of {duplicates[0]}, so neither runs"
                    problems.append(definition.error("id", f"{message}; change or remove one"))
                if duplicates or not definition.is_valid:
                    broken.add(shadow_id)
    shadows: list[Shadow] = []
    origins: dict[str, Origin] = {}
    for shadow_id in sorted(stacks.keys() - broken):
        stack = stacks[shadow_id]
        shadow, origin = merge(stack, settings)
        found = [
            _file_that_sets(stack, name).error(name, fault)
            for name, fault in faults(shadow, _written(stack.values()), held_out)
        ]
        problems += found
        if (shadow.timeout_seconds or 0) > (most := shadow.part.max_timeout):
            advice = f"is over the cap, so {most} is used; write {most} or less"
            problems.append(
                _file_that_sets(stack, "timeout_seconds").warning("timeout_seconds", advice)
            )
            shadow = replace(shadow, timeout_seconds=most)
        if not found:
            shadows.append(shadow)
            origins[shadow_id] = origin
    return Resolved(tuple(shadows), origins, tuple(problems))


def merge(stack: Mapping[Scope, Definition], settings: Mapping[Key, Any]) -> tuple[Shadow, Origin]:
    """Merge the files of one Shadow and fill in the defaults. Later files override earlier ones."""
    base, top = next(iter(stack.values())), list(stack.values())[-1]
    dialect = _dialect(stack.values(), settings.get(("dialect",)))
    given: dict[str, Any] = {}
    sources = dict.fromkeys(field_types(Shadow), "default") | {"id": str(next(iter(stack)))}
    for scope, definition in stack.items():
        fields = dict(definition.fields)
        if "tools" in fields and (definition.is_square or dialect is Dialect.PI_SQUARE):
            fields.setdefault("default_tools", False)
        if "trigger_instructions" in fields:
            both = given.get("trigger_instructions", {}) | fields["trigger_instructions"]
            fields["trigger_instructions"] = {key: text for key, text in both.items() if text}
        given |= fields
        sources |= dict.fromkeys(fields, str(scope))

    defaults: dict[str, Any] = {"name": base.id, **dialects.SHADOW_DEFAULTS[dialect]}
    part = part_type(given)
    if part is not ModelPart:
        defaults["triggers"] = part.default_triggers
    if part.is_instant:
        with suppress(InvalidInputError):  # `faults` reports an unknown check.
            defaults["triggers"] = tuple(spec_for(given.get("check")).triggers)
    if ("default_shadow_timeout_seconds",) not in settings:
        defaults["timeout_seconds"] = dialects.CONFIG_DEFAULTS[dialect].get(
            "default_shadow_timeout_seconds"
        )
    if part.default_timeout and given.get("timeout_seconds") is None:
        given["timeout_seconds"] = part.default_timeout
    given.update(id=base.id, dialect=dialect)
    shadow = Shadow.from_fields(**defaults | given)
    return shadow, Origin(top.source.path, sources)


def _written(stack: Iterable[Definition]) -> dict[str, Any]:
    return {name: value for layer in stack for name, value in layer.fields.items()}


def _dialect(stack: Collection[Definition], of_config: Dialect | None) -> Dialect | None:
    fields = _written(stack)
    if fields.get("dialect"):
        return Dialect(fields["dialect"])
    # Only the first file decides the dialect. Otherwise `promptVersion` in a project's override
    # would change the defaults of the Shadow that it overrides.
    if next(iter(stack)).is_square:
        return Dialect.PI_SQUARE
    # The dialects only have model Shadows, so the config's dialect applies to no other kind.
    return of_config if part_type(fields) is ModelPart else None


def _file_that_sets(stack: Mapping[Scope, Definition], name: str) -> Definition:
    """Return the file to name in an error: the last that sets the field, or else the last file."""
    layers = list(stack.values())
    return ([layer for layer in layers if name in layer.fields] or layers)[-1]


_MAX_PATTERN_CHARS = 4000
_MAX_REPEATS = 20_000
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_OUTSIDE_REFERENCE = re.compile(r'"\$(?:dynamicRef|ref)": "(?!#)')


def faults(
    shadow: Shadow, written: JsonObject, held_out: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield the name of each invalid field, with a message.

    `written` holds every field in the files, even those that this kind of Shadow does not use.
    """
    kinds = [kind.value for kind in ShadowKind if written.get(kind) is not None]
    if len(kinds) > 1:
        yield kinds[1], f"cannot be combined with `{kinds[0]}`; give each a file of its own"
    for name, load in (
        ("check", find_check),
        ("when_changed", path_matcher),
        ("paths", path_matcher),
    ):
        try:
            if value := written.get(name):
                load(value)
        except InvalidInputError as error:
            yield name, str(error)
    if shadow.command and any(FILES in text for text in _QUOTED.findall(shadow.command)):
        yield "command", f"has {FILES} in quotes; remove them, since each name is quoted for you"
    pattern, paths = written.get("pattern"), written.get("paths")
    is_pattern = shadow.kind is ShadowKind.PATTERN
    if not is_pattern and (paths or written.get("search_in") not in (None, SearchIn.MESSAGES)):
        yield (
            "paths" if paths else "search_in",
            "goes with a `pattern`; to run only after a change to some files, use `when_changed`,"
            " and to refuse writes to them, add `triggers: [before_tool]`",
        )
    if not is_pattern and written.get("examples"):
        yield "examples", "goes with a `pattern`; add one, or remove the examples"
    if Trigger.BEFORE_TOOL in shadow.triggers and not (
        is_pattern or shadow.check in BEFORE_TOOL_CHECKS
    ):
        yield "triggers", "`before_tool` needs a `pattern` or `paths`, since the agent waits for it"
    if shadow.needs_model and not shadow.body:
        yield "body", "is empty; write what this Shadow looks for below the closing `---`"
    if shadow.completion_gate and Trigger.COMPLETION not in shadow.triggers:
        yield "completion_gate", "needs the `completion` trigger; add it to `triggers`"
    if shadow.model_part.holdout and shadow.id not in held_out:
        yield (
            "holdout",
            f'needs {{"{shadow.id}": ["text to hide"]}} in the home\'s holdout-keys.json',
        )
    if pattern is not None and (fault := _pattern_fault(pattern)):
        yield "pattern", fault
    elif is_pattern and written.get("examples") and (fault := example_fault(shadow)):
        yield "examples", fault
    if shadow.model_part.output_schema is not None and (
        fault := _schema_fault(json.dumps(shadow.model_part.output_schema))
    ):
        yield "output_schema", fault


@functools.lru_cache(maxsize=256)
def _pattern_fault(pattern: str) -> str | None:
    if not pattern:
        return "is empty; write a regular expression, or remove the field"
    if "\b" in pattern:
        return "in double quotes `\\b` is a backspace; put the expression in single quotes"
    if len(pattern) > _MAX_PATTERN_CHARS or _repeat_count(pattern) > _MAX_REPEATS:
        return "is too large; shorten it, or lower its {n} counts"
    import regex

    try:
        with warnings.catch_warnings(action="ignore"):
            regex.compile(pattern)
    except (regex.error, RecursionError, ValueError, LookupError, OverflowError) as error:
        return f"is not a regular expression ({error}); put `\\` before a symbol meant literally"
    return None


def _repeat_count(pattern: str) -> int:
    """Estimate how far compiling expands a pattern's `{n}` repeats. Nested repeats multiply."""
    counts = re.findall(r"(\)?)\s*\{(\d+)", pattern)
    of_groups = math.prod(int(count) or 1 for group, count in counts if group)
    return of_groups * max((int(count) or 1 for group, count in counts if not group), default=1)


@functools.lru_cache(maxsize=256)
def _schema_fault(encoded: str) -> str | None:
    if _OUTSIDE_REFERENCE.search(encoded):
        return "a `$ref` must start with `#`; copy the other schema into `$defs`"
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = json.loads(encoded)
    try:
        json.dumps(schema, allow_nan=False)
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"is not a JSON Schema ({error.message[:200]}); correct {error.json_path}"
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return "is not a JSON Schema; use finite numbers, and a URL or nothing for `$schema`"
    return None
