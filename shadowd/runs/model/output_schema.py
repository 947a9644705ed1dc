"""Checks a report's `data` against a Shadow's `output_schema`. Import it lazily, in a thread."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from shadowd.domain.codes import Reason
from shadowd.domain.errors import RunError
from shadowd.domain.types import JsonObject

_PATTERN_SECONDS = 1
_MAX_PROBLEMS = 5


def mismatches(data: object, schema: JsonObject) -> list[str]:
    dialect = validators.validator_for(dict(schema), default=Draft202012Validator)
    checker = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    try:
        # The registry is empty because the default one would download a remote $ref.
        found = checker(schema, registry=Registry()).iter_errors(data)
        errors = list(islice(found, _MAX_PROBLEMS))
    except Exception as error:  # An invalid schema can raise any kind of error.
        message = (
            f"The Shadow's output_schema cannot be applied ({type(error).__name__}). "
            "It must be a valid JSON Schema with no $ref to another document."
        )
        raise RunError(Reason.INVALID_REPORT, message) from None
    return [f"data{error.json_path[1:]}: {error.message[-200:]}" for error in errors]


def _pattern(validator: Any, pattern: str, value: object, _: object) -> Iterator[ValidationError]:
    """Check the `pattern` keyword with a timeout, so that backtracking cannot freeze the daemon."""
    if not isinstance(value, str):
        return
    try:
        if not regex.search(pattern, value, timeout=_PATTERN_SECONDS, concurrent=True):
            yield ValidationError(f"must match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"takes too long to match against {pattern!r}")
