"""Asks a model for a pattern that enforces a rule, and tests the pattern before offering it."""

import json
import re
import secrets
import tomllib
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Annotated, Literal, TypeVar

import regex
import trio
from pydantic import ConfigDict, Field

from shadowd.definitions.definition_edit import BLANK, updated_definition
from shadowd.definitions.document import errors
from shadowd.definitions.layers import Scope, resolve
from shadowd.definitions.schema import refuse
from shadowd.definitions.source import Source
from shadowd.discovery.advisor import Advisor, StrictAnswer
from shadowd.domain.codes import Reason, Trigger
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.errors import InvalidInputError, RunError
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import RunLabel
from shadowd.domain.shadow import SearchIn, Shadow
from shadowd.domain.text import letters
from shadowd.domain.types import JsonObject, frozen
from shadowd.masking.text import mask
from shadowd.rules.book import MAX_CHARS
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job
from shadowd.runs.model_access import CountedModel

_TEXTS: dict[str, str] = tomllib.loads(
    files("shadowd.rules").joinpath("prompts.toml").read_text(encoding="utf-8")
)
_SECONDS = 180
_MOST_FROM_A_FILE = 15
_PROBE_REPEATS = 200
_PROBE_SECONDS = 0.1
_Lines = Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=20)]
_Shape = TypeVar("_Shape", bound=StrictAnswer)


class _Draft(StrictAnswer):
    model_config = ConfigDict(extra="ignore")

    kind: Literal["command", "added", "files", "judgement"]
    text: str = ""
    pattern: str | None = None
    paths: _Lines | None = None
    match: _Lines = Field(default_factory=list)
    no_match: _Lines = Field(default_factory=list)


class _Drafts(StrictAnswer):
    rules: list[_Draft]


@frozen
class Enforcement:
    """A pattern that loads, passes its examples and is quick."""

    fields: JsonObject
    shadow: Shadow


@frozen
class PatternWriter:
    """Asks a model for patterns. Raises `RunError` if the model or its pattern is unusable."""

    context: RunContext
    model: str | None
    agents_model: str | None
    """The agent's own model. If `model` is None, this one is called with the host's login."""
    account: Callable[[RunEnded], None]

    async def for_rule(self, text: str) -> Enforcement | None:
        """Returns a pattern for the rule, or None if the rule cannot be enforced by a pattern."""
        return await self._sound(text, await self._ask(_question(text), _Draft))

    async def for_file(self, text: str) -> dict[str, Enforcement | RunError]:
        """Maps each rule in a file that a pattern could enforce to that pattern, or to an error."""
        question = _TEXTS["rule_file"].format(text=_quoted(text), most=_MOST_FROM_A_FILE)
        found: dict[str, Enforcement | RunError] = {}
        for draft in (await self._ask(question, _Drafts)).rules[:_MOST_FROM_A_FILE]:
            rule = draft.text.strip()
            if len(rule) <= MAX_CHARS and letters(rule) and letters(rule) in letters(text):
                try:
                    if enforcement := await self._sound(rule, draft):
                        found[rule] = enforcement
                except RunError as error:
                    found[rule] = error
        return found

    async def _sound(self, text: str, draft: _Draft, *, retry: bool = True) -> Enforcement | None:
        try:
            return await trio.to_thread.run_sync(_checked, text, draft, abandon_on_cancel=True)
        except InvalidInputError as error:
            fault = mask(str(error))
        if not retry:
            raise RunError(Reason.INVALID_REPORT, f"The model's pattern was refused: {fault}")
        answer = draft.model_dump_json(exclude={"text"})
        question = _question(text) + _TEXTS["mend"].format(answer=answer, fault=fault)
        return await self._sound(text, await self._ask(question, _Draft), retry=False)

    async def _ask(self, question: str, shape: type[_Shape]) -> _Shape:
        context, config = self.context, self.context.catalog.config
        name = self.model or self.agents_model
        label = RunLabel(f"p-{secrets.token_hex(8)}", "rules:pattern", "Rules", 0, (), 0, name)
        job = Job(seconds=_SECONDS, timeout_message=f"The model took over {_SECONDS} seconds.")

        async def work() -> _Shape:
            models = await context.services.models()
            model = await models.open(
                context, label.id, name, inherited=self.model is None, agent=self.agents_model
            )
            counted = CountedModel(model, context, job, label.id, label.shadow_id)
            advisor = Advisor(counted, [config.default_thinking_level], job.note_progress)
            request = ModelRequest(tools=(), system=(_TEXTS["system"],), blocks=(), task=question)
            return await advisor.ask(request, shape)

        if not config.enabled:
            raise RunError(Reason.MODEL_UNAVAILABLE, "shadowd is off here, so it asks no model.")
        return await job.attempt_and_account(work, label, self.account)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _question(text: str) -> str:
    return _TEXTS["one_rule"].format(text=_quoted(text))


def _checked(text: str, draft: _Draft) -> Enforcement | None:
    """Load the draft as its file would be loaded, which also runs its examples."""
    if draft.kind == "judgement":
        return None
    if not (draft.match and draft.no_match):
        raise InvalidInputError("it needs examples under both `match` and `no_match`")
    fields: dict[str, object] = {"triggers": [Trigger.BEFORE_TOOL.value]}
    if draft.kind != "files":
        place = SearchIn.COMMANDS if draft.kind == "command" else SearchIn.ADDED
        fields |= {"pattern": draft.pattern or "", "search_in": place.value}
    if draft.kind != "command" and draft.paths:
        fields["paths"] = draft.paths
    fields["examples"] = {"match": draft.match, "no_match": draft.no_match}
    source = updated_definition(Source("rule.md", BLANK), fields, (), text)
    resolved = resolve({Scope.USER: [source]}, {}, ())
    refuse(errors(resolved.problems))
    (shadow,) = resolved.shadows
    if draft.kind != "files" and draft.pattern:
        _check_speed(draft.pattern, [*draft.match, *draft.no_match])
    return Enforcement(fields, shadow)


def _check_speed(pattern: str, examples: list[str]) -> None:
    compiled = regex.compile(pattern)
    try:
        for probe in _probes(pattern, examples):
            compiled.search(probe, timeout=_PROBE_SECONDS)
    except TimeoutError:
        raise InvalidInputError("it is slow on a long line; remove nested repeats") from None


def _probes(pattern: str, examples: list[str]) -> Iterator[str]:
    """Long texts that nearly match: the start of an example, then one piece of it over and over."""
    for character in set(pattern) | set("aA0 "):
        yield f"{character * _PROBE_REPEATS}\0"
    for example in examples:
        for piece in re.finditer(r"(?=(\S+\s*))(?=(\S+\s+\S+\s*|))(?:\w+|\S)", example):
            for repeated in {piece[0][0], piece[1], f"{piece[1].strip()} ", piece[2]}:
                yield f"{example[: piece.start()]}{repeated * (_PROBE_REPEATS // 4)}\0"
