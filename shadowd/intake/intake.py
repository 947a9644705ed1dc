"""Converts each raw message from a host into masked messages. The raw text is not kept."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shadowd.core.envelope import find_echoes
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.changes import FileDiff, Line, Sign
from shadowd.domain.config import Config
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.messages import AgentMessage, Echo, Instructions, Message, Note, Prompt, Summary
from shadowd.domain.types import JsonObject
from shadowd.intake import shapes
from shadowd.intake.summarizers import describe_call, describe_result
from shadowd.masking.text import MASK, mask

MAX_TEXT_CHARS = 200_000
_MAX_OPEN_CALLS = 1000
# When a long text is cut, this many characters on each side of the cut are dropped after masking. A
# credential that was cut in two would otherwise stay unmasked.
_CUT_MARGIN = 8000


def clean_text(text: str) -> str:
    """Masks the secrets in a text, and leaves out its middle if it is very long."""
    if len(text) <= MAX_TEXT_CHARS:
        return mask(shapes.well_formed(text))
    half = MAX_TEXT_CHARS // 2
    head = mask(shapes.well_formed(text[:half]))[:-_CUT_MARGIN]
    tail = mask(shapes.well_formed(text[-half:]))[_CUT_MARGIN:]
    return f"{head}\n[… about {len(text) - len(head) - len(tail):,} characters left out …]\n{tail}"


class Intake:
    """Sanitizes one session's messages. It remembers open calls, to summarize their results."""

    def __init__(self) -> None:
        self._open_calls: dict[str, ToolCall] = {}
        self._unnamed_calls = 0

    def sanitize(
        self, raw: JsonObject, config: Config, *, keeps_outputs: bool = False
    ) -> list[Message]:
        """Converts a raw message. With `keeps_outputs`, results keep their output's key lines."""
        match raw["role"]:
            case "assistant":
                return self._assistant(raw, config)
            case "tool" | "toolResult" | "function":
                return [self._result(shapes.result_of(raw), config, keeps_outputs)]
            case "user":
                return self._user(raw, config, keeps_outputs)
            case "summary" | "compactionSummary" | "branchSummary":
                text = shapes.text_of(raw.get("content") or raw.get("summary"))
                return [Summary(clean_text(text))]
            case "bashExecution":
                if raw.get("excludeFromContext"):
                    return []
                return [Note(clean_text(f"The user ran: {raw.get('command')}"))]
            case "system" | "developer":
                text = clean_text(shapes.text_of(raw.get("content")))
                return [*find_echoes(text)] or [Instructions(text)]
            case _:
                return _injected(clean_text(shapes.text_of(raw.get("content"))), raw)

    def masked_call(self, raw: shapes.RawCall, config: Config) -> ToolCall:
        name = clean_text(raw.name)[:200]
        call_id = raw.id or self._made_up_id()
        return describe_call(call_id, name, raw.arguments, config.argument_disclosure)

    def _user(self, raw: JsonObject, config: Config, keeps_outputs: bool) -> list[Message]:
        content, origin = raw.get("content"), raw.get("origin")
        results: list[Message] = [
            self._result(r, config, keeps_outputs) for r in shapes.results_in(content)
        ]
        text = clean_text(shapes.text_of(content))
        if results and not text.strip():
            return results
        if origin in ("host", "shadow"):
            return [*results, *_injected(text, raw)]
        if origin != "user" and (echoes := find_echoes(text)):
            return [*results, *echoes]
        prompt_id = raw.get("id")
        return [*results, Prompt(text, None if prompt_id is None else str(prompt_id))]

    def _assistant(self, raw: JsonObject, config: Config) -> list[Message]:
        said = shapes.text_of(raw.get("content") or raw.get("refusal"))
        text = clean_text(shapes.without_inline_thinking(said)).strip()
        if raw.get("origin") == "host":
            return [Note(text)] if text else []
        return [AgentMessage(text, tuple(self._call(c, config) for c in shapes.calls_of(raw)))]

    def _call(self, raw: shapes.RawCall, config: Config) -> ToolCall:
        call = self.masked_call(raw, config)
        if raw.recorded is not None:
            call = recorded_call(raw.recorded, call)
        self._open_calls.pop(call.id, None)
        self._open_calls[call.id] = call
        if len(self._open_calls) > _MAX_OPEN_CALLS:
            del self._open_calls[next(iter(self._open_calls))]
        return call

    def _result(self, raw: shapes.RawResult, config: Config, keeps_output: bool) -> ToolResult:
        call_id = raw.call_id or next(iter(self._open_calls), None) or self._made_up_id()
        call = self._open_calls.pop(call_id, None) or ToolCall(id=call_id, name="unknown")
        result = describe_result(
            call,
            shapes.well_formed(raw.text),
            is_error=raw.is_error,
            exit_code=raw.exit_code,
            disclosure=config.result_disclosure,
            keeps_output=keeps_output,
        )
        return (
            result if raw.recorded is None else recorded_result(raw.recorded, result, keeps_output)
        )

    def _made_up_id(self) -> str:
        self._unnamed_calls += 1
        return f"unnamed-{self._unnamed_calls}"


def _injected(text: str, raw: JsonObject) -> list[Message]:
    """Converts text that the host or shadowd put into the conversation, and not the person."""
    if echoes := find_echoes(text, may_be_typed=raw.get("origin") != "shadow"):
        return [*echoes]
    if not text.strip():
        return []
    return [Echo(text) if raw.get("origin") == "shadow" else Note(text)]


def recorded_call(recorded: object, fresh: ToolCall) -> ToolCall:
    """Copies the labels of leaked credentials from a recorded call. A recording's arguments are
    already masked, so the credentials cannot be detected again."""
    call: ToolCall = _validate(ToolCall, recorded)
    leaks: dict[str, list[Line]] = {}
    for diff in call.diffs:
        leaks.setdefault(diff.path, []).extend(line for line in diff.added if line.credential)

    def restored(path: str, line: Line) -> Line:
        if line.sign is not Sign.ADDED or MASK not in line.text:
            return line
        for leak in leaks.get(path, ()):
            if leak.text in line.text:
                leaks[path].remove(leak)
                return replace(line, credential=mask(leak.credential))
        return replace(line, credential="")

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
    result = replace(result, key_lines=mask(result.key_lines) if keeps_output else "")
    return replace(result, call_id=fresh.call_id, summary=mask(result.summary), excerpt=excerpt)


def _validate(kind: Any, recorded: object) -> Any:
    try:
        return _adapter(kind).validate_python(recorded)
    except ValidationError:
        raise InvalidInputError("Only `shadowd convert` writes this field.", "recorded") from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
