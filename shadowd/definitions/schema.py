"""Validates the values in a file against the domain's dataclasses, one field at a time.

The dataclasses alone define names, types, ranges and defaults. Validating field by field lets a
file set only some fields, and avoids building validators for the unused ones.
"""

import dataclasses
import difflib
import functools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from shadowd.definitions.document import Document, FieldProblem, Key
from shadowd.domain.codes import Level
from shadowd.domain.config import Config, DiscoveryConfig, ModelConfig, ProviderConfig
from shadowd.domain.errors import InvalidInputError, Problem, ProblemCode
from shadowd.domain.shadow import PARTS, Shadow
from shadowd.domain.types import Cap, JsonObject

T = TypeVar("T")


@functools.cache
def field_types(record: type) -> Mapping[str, Any]:
    """The type of each field that a file may set. For a Shadow, all kinds of Shadow are covered."""
    hints = get_type_hints(record, include_extras=True)
    types = {field.name: hints[field.name] for field in dataclasses.fields(record)}
    if record is Shadow:
        del types["part"]
        for part in PARTS:
            types |= field_types(cast(type, part))
            if part.kind in types:
                # A project may set this field to null, to turn the Shadow into another kind.
                types[part.kind] |= None
    return types


def unknown(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name[:80].lower(), list(known), n=1, cutoff=0.6)
    listed = "`shadowd config` lists the keys, and with `--shadow ID` those of a Shadow"
    advice = f"did you mean `{nearest[0]}`?" if nearest else listed
    return f"unknown key; {advice}"


class FieldReader:
    """Validates the fields of one document, and collects a problem for each invalid one."""

    def __init__(self, document: Document) -> None:
        self.problems: list[Problem] = []
        self._document = document

    def error(self, key: Key, message: str) -> None:
        self.problems.append(self._document.problem(Level.ERROR, key, message))

    def warn(self, key: Key, message: str, code: ProblemCode | None = None) -> None:
        self.problems.append(self._document.problem(Level.WARNING, key, message, code))

    def field(self, record: type, name: str, value: Any, key: Key) -> dict[str, Any]:
        """Return `{name: value}` if it is valid, or else `{}`. `key` locates it in the file."""
        types = field_types(record)
        if name not in types:
            self.warn(key, unknown(name, types), ProblemCode.UNKNOWN_KEY)
            return {}
        kind, optional = _without_none(types[name])
        if value is None or (optional and value == ""):
            return {name: None} if optional else {}
        checked = self._value(kind, value, key)
        return {} if checked is None else {name: checked}

    def _value(self, kind: Any, value: Any, key: Key) -> Any:
        entry = _table_entry(kind)
        if entry is None and not dataclasses.is_dataclass(kind):
            return self._leaf(kind, value, key)
        if not isinstance(value, Mapping):
            self.error(key, 'should be an object: {"key": value}')
            return None
        if entry is None:
            return self._record(kind, value, key)
        rows = {name: self._value(entry, row, (*key, name)) for name, row in value.items()}
        return {name: row for name, row in rows.items() if row is not None}

    def _record(self, record: Any, data: JsonObject, key: Key) -> dict[str, Any] | None:
        given: dict[str, Any] = {}
        for name, value in data.items():
            given |= self.field(record, name, value, (*key, name))
        missing = [
            field.name
            for field in dataclasses.fields(record)
            if field.default is field.default_factory and field.name not in given
        ]
        if missing:
            self.error(key, f"give a valid {' and '.join(missing)}")
            return None
        return given

    def _leaf(self, kind: Any, value: Any, key: Key) -> Any:
        base, *notes = get_args(kind) if get_origin(kind) is Annotated else (kind,)
        if base in (int, float) and isinstance(value, bool):
            self.error(key, "should be a number, not true or false")
            return None
        try:
            checked = _adapter(kind).validate_python(
                as_list(value) if get_origin(kind) is tuple else value
            )
        except ValidationError as error:
            # A value under `providers` is never quoted, since it may be a misplaced API key.
            self.error(key, _explain(error, quote=key[0] != "providers"))
            return None
        for cap in notes:
            if isinstance(cap, Cap) and checked > cap.most:
                self.warn(key, f"is over the cap, so {cap.most} is used; write {cap.most} or less")
                return cap.most
        return tuple(dict.fromkeys(checked)) if isinstance(checked, tuple) else checked


def as_list(value: Any) -> Any:
    """Split comma-separated text such as `read, grep` into a list. Other values are unchanged."""
    if isinstance(value, str):
        return [item.strip() for item in re.split("[,，]", value) if item.strip()]
    return value


def build(record: type[T], given: JsonObject) -> T:
    """Build a dataclass, and those nested in it, from values that a `FieldReader` has checked."""
    values = dict(given)
    types = get_type_hints(record)
    for name, value in given.items():
        kind, _ = _without_none(types[name])
        if entry := _table_entry(kind):
            values[name] = {row: build(entry, cells) for row, cells in value.items()}
        elif value is not None and isinstance(kind, type) and dataclasses.is_dataclass(kind):
            values[name] = build(kind, value)
    return record(**values)


def to_json(value: Any) -> Any:
    if isinstance(value, Shadow):
        return to_json(value.as_fields())
    if dataclasses.is_dataclass(value):
        return {
            field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if isinstance(value, Mapping):
        return {str(name): to_json(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return str(value) if isinstance(value, str) else value


def _without_none(kind: Any) -> tuple[Any, bool]:
    options = get_args(kind)
    return (options[0], True) if type(None) in options else (kind, False)


def _table_entry(kind: Any) -> Any:
    """Return the value type of a `Mapping[str, SomeDataclass]`, or None for any other type."""
    is_table = get_origin(kind) is Mapping and dataclasses.is_dataclass(get_args(kind)[1])
    return get_args(kind)[1] if is_table else None


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, str_strip_whitespace=True))


_PLAIN_WORDS = {
    "bool": "should be true or false",
    "int": "should be a whole number, with no unit or separator",
    "float": "should be a number such as 0.5, with no unit",
    "string": "should be text; put it in single quotes (double quotes in JSON)",
    "tuple": "should be a list: [a, b]",
    "dict": "should be a mapping of `key: value`",
}


def _explain(error: ValidationError, *, quote: bool) -> str:
    first = error.errors()[0]
    rule = _PLAIN_WORDS.get(first["type"].partition("_")[0], first["msg"].removeprefix("Input "))
    found = first["input"]
    if quote and isinstance(found, str | int | float) and len(repr(found)) <= 24:
        return f"{found!r} {rule}"
    return rule


def refuse(problems: Iterable[Problem]) -> None:
    """Raise `InvalidInputError` for the first problem, if there is one."""
    for problem in problems:
        raise InvalidInputError(
            str(problem) if problem.path else problem.message, getattr(problem, "field", "")
        )


_CONFIG_LIMITS = (
    *("enabled", "argument_disclosure", "result_disclosure", "providers", "base_url", "price"),
    *("daily_budget_usd", "hard_budget_tokens", "soft_budget_tokens", "max_runs_per_prompt"),
    *("default_shadow_model", "frugal_model", "model", "discovery", "discovery_model", "dialect"),
)
_SHADOW_LIMITS = ("enabled", "run_with_model", "active_for_models", "holdout")


def misspelt_config_limits(problems: Iterable[Problem]) -> list[Problem]:
    return _misspelt(
        problems, _CONFIG_LIMITS, (Config, DiscoveryConfig, ProviderConfig, ModelConfig)
    )


def misspelt_shadow_limits(problems: Iterable[Problem]) -> list[Problem]:
    return _misspelt(problems, _SHADOW_LIMITS, (Shadow,))


def _misspelt(
    problems: Iterable[Problem], limits: Collection[str], records: Iterable[type]
) -> list[Problem]:
    """Return the warnings about unknown keys that look like a misspelling of one of `limits`."""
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
