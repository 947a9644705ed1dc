"""Facts that a recording brings along, since the raw text that they came from is gone."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.errors import InvalidInputError
from shadowd.masking.text import mask


def recorded_call(recorded: object, fresh: ToolCall) -> ToolCall:
    """What a model is shown follows today's disclosure, and not the recording's."""
    call: ToolCall = _validate(ToolCall, recorded)
    call = replace(call, id=fresh.id, name=fresh.name, subject=mask(call.subject))
    call = replace(call, diffs=fresh.diffs, command=fresh.command)
    return replace(call, arguments=fresh.arguments, shown=fresh.shown)


def recorded_result(recorded: object, fresh: ToolResult, keeps_output: bool) -> ToolResult:
    result: ToolResult = _validate(ToolResult, recorded)
    excerpt = mask(result.excerpt) if fresh.excerpt else ""
    result = replace(result, telling=mask(result.telling) if keeps_output else "")
    return replace(result, call_id=fresh.call_id, summary=mask(result.summary), excerpt=excerpt)


def _validate(kind: Any, recorded: object) -> Any:
    try:
        return _adapter(kind).validate_python(recorded)
    except ValidationError:
        raise InvalidInputError("Only `shadowd convert` writes this field.", "recorded") from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
