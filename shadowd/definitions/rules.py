"""What must hold of a Shadow once its layers are merged."""

import functools
import json
import math
import re
import warnings
from collections.abc import Collection, Iterator

from shadowd.checks.spec import find_check
from shadowd.domain.codes import Trigger
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.paths import path_matcher
from shadowd.domain.shadow import FILES, SearchIn, Shadow, ShadowKind
from shadowd.domain.types import JsonObject

_MAX_PATTERN_CHARS = 4000
_MAX_REPEATS = 20_000
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_OUTSIDE_REFERENCE = re.compile(r'"\$(?:dynamicRef|ref)": "(?!#)')


def faults(
    shadow: Shadow, written: JsonObject, held_out: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each wrong field with a message. `written` has the fields of other kinds too."""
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
    if pattern is None and (paths or written.get("search_in") not in (None, SearchIn.MESSAGES)):
        name = "paths" if paths else "search_in"
        yield (
            name,
            "goes with a `pattern`; to run only after a change to some files, use `when_changed`",
        )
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
    if len(pattern) > _MAX_PATTERN_CHARS or _repeats(pattern) > _MAX_REPEATS:
        return "is too large; shorten it, or lower its {n} counts"
    import regex

    try:
        with warnings.catch_warnings(action="ignore"):
            regex.compile(pattern)
    except (regex.error, RecursionError, ValueError, LookupError, OverflowError) as error:
        return f"is not a regular expression ({error}); put `\\` before a symbol meant literally"
    return None


def _repeats(pattern: str) -> int:
    """An upper bound on what compiling unrolls: the counts of nested groups multiply."""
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
