"""Asks discovery's model one question, without tools, and validates its JSON answer."""

import re
import time
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from shadowd.discovery.capabilities import CapabilityCatalog
from shadowd.domain.codes import Reason, Stage, Thinking
from shadowd.domain.conversation import ModelRequest, Stop
from shadowd.domain.errors import RunError
from shadowd.domain.host import Capability
from shadowd.domain.ports import Model
from shadowd.domain.runs import Progress
from shadowd.domain.types import frozen
from shadowd.masking.text import mask
from shadowd.runs.tools.tool import clipped

_TEXTS: dict[str, str] = tomllib.loads(
    files("shadowd.discovery").joinpath("prompts.toml").read_text(encoding="utf-8")
)


def say(key: str, /, **values: object) -> str:
    return _TEXTS[key].format(**values)


def section(key: str, lines: Iterable[str]) -> str:
    """Fill in a template with these lines, or return "" if there are none."""
    text = "\n".join(lines)
    return say(key, lines=text) if text else ""


_MAX_CATALOG_CHARS = 60_000
_MAX_ANSWER_CHARS = 30_000
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class StrictAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


_Shape = TypeVar("_Shape", bound=StrictAnswer)


@frozen
class Advisor:
    model: Model
    thinking_levels: Sequence[Thinking | None]
    on_progress: Callable[[Progress], None]
    """Called with the usage so far, even if the answer is later rejected."""

    @property
    def catalog_chars(self) -> int:
        """How long the list of capabilities may be: half the window, at one token a character."""
        return min(_MAX_CATALOG_CHARS, self.model.context_window // 2)

    async def ask(self, request: ModelRequest, shape: type[_Shape]) -> _Shape:
        """Return the parsed answer, or raise `RunError`. An invalid answer is not retried."""
        level = self.model.thinking_level(self.thinking_levels)
        progress = Progress(stage=Stage.START, thinking_level=level)
        self.on_progress(progress)
        began = time.monotonic()

        def on_start() -> None:
            nonlocal progress
            waited = (time.monotonic() - began) * 1000
            progress = replace(progress, stage=Stage.RUN, first_token_ms=waited)
            self.on_progress(progress)

        reply = await self.model.reply(replace(request, thinking_level=level), on_start)
        self.on_progress(replace(progress, stage=Stage.VALIDATE, usage=reply.usage))
        if reply.stop is Stop.REFUSAL:
            raise RunError(Reason.PROVIDER_REFUSAL, "the model declined to answer")
        if reply.stop is Stop.MAX_TOKENS:
            raise RunError(Reason.PROVIDER_MAX_TOKENS, "the model ran out of output tokens")
        return _parse(reply.text.strip(), shape)


def known_capabilities(ids: Sequence[str], catalog: CapabilityCatalog) -> tuple[Capability, ...]:
    for id_ in ids:
        if id_ not in catalog.by_id:
            raise invalid("names an unknown capability", id_)
    return tuple(catalog.by_id[id_] for id_ in dict.fromkeys(ids))


def invalid(fault: str, culprit: str = "") -> RunError:
    quoted = f": {clipped(mask(culprit), 120)!r}" if culprit else ""
    return RunError(Reason.INVALID_REPORT, f"the model's answer {fault}{quoted}")


def _parse(text: str, shape: type[_Shape]) -> _Shape:
    if len(text) > _MAX_ANSWER_CHARS:
        raise invalid(f"is over {_MAX_ANSWER_CHARS:,} characters long")
    fenced = _FENCED.fullmatch(text)
    try:
        return shape.model_validate_json(fenced[1] if fenced else text)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise invalid("is not a JSON object") from None
        raise invalid("has an invalid field", ".".join(map(str, first["loc"]))) from None
