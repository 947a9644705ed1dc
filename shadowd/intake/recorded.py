"""Facts that a recording brings along, since the raw text that they came from is gone."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.changes import FileDiff, Line, Sign
from shadowd.domain.errors import InvalidInputError
from shadowd.masking.text import MASK, mask


def recorded_call(recorded: object, fresh: ToolCall) -> ToolCall:
    """`fresh` is read from the masked arguments, which no longer show a credential's kind."""
    call: ToolCall = _validate(ToolCall, recorded)
    kinds = {change.path: change.credential for change in call.changes if change.credential}
    leaks = {
        (diff.path, line.text): line
        for diff in call.diffs
        for line in diff.added
        if line.credential
    }

    def restored(path: str, line: Line) -> Line:
        if line.sign is not Sign.ADDED or MASK not in line.text:
            return line
        leak = leaks.pop((path, line.text), None)
        return replace(line, credential=mask(leak.credential if leak else kinds.pop(path, "")))

    def with_kinds(diff: FileDiff) -> FileDiff:
        hunks = (
            replace(hunk, lines=tuple(restored(diff.path, line) for line in hunk.lines))
            for hunk in diff.hunks
        )
        return replace(diff, hunks=tuple(hunks))

    return replace(fresh, digest=call.digest, diffs=tuple(map(with_kinds, fresh.diffs)))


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
