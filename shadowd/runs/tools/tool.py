"""What a built-in tool is made of."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from shadowd.domain.config import Services
from shadowd.domain.conversation import ToolSpec
from shadowd.domain.errors import ToolError
from shadowd.domain.types import JsonObject, frozen
from shadowd.masking.text import masked, piece_end
from shadowd.project.access import Project

MAX_OUTPUT_CHARS = 30_000
"""For any tool. Those that can say how to go on stop a little sooner, at `PAGE_CHARS`."""
PAGE_CHARS = 28_000


def bounded(text: str) -> str:
    """Masked, encodable, and visibly cut if it is too long."""
    shown = masked(text[: piece_end(text, MAX_OUTPUT_CHARS)]).encode(errors="replace").decode()
    if len(text) <= MAX_OUTPUT_CHARS:
        return shown
    return f"{shown[:MAX_OUTPUT_CHARS]} [cut: {len(text):,} characters in all]"


def clipped(masked_text: str, limit: int) -> str:
    if len(masked_text) <= limit:
        return masked_text
    return f"{masked_text[:limit]} [cut: {len(masked_text):,} characters in all]"


@frozen(kw_only=True)
class ToolScope:
    """What the tools of one run may reach."""

    project: Project
    services: Services = field(default_factory=Services)
    hidden_env: frozenset[str] = frozenset()
    prompts: tuple[str, ...] = ()
    found_urls: set[str] = field(default_factory=set)
    """Filled by the run's searches."""


class ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


_Given = TypeVar("_Given", bound=ToolArguments)


@dataclass(frozen=True)
class Tool(Generic[_Given]):
    name: str
    description: str
    arguments: type[_Given]
    run: Callable[[_Given, ToolScope], Awaitable[str]]

    @cached_property
    def spec(self) -> ToolSpec:
        """Types and descriptions only: it heads every request, and an error names any bound."""
        schema = self.arguments.model_json_schema()
        properties = {
            name: {key: value for key, value in shape.items() if key in ("type", "description")}
            for name, shape in schema["properties"].items()
        }
        required = {"required": schema["required"]} if "required" in schema else {}
        compact = {"type": "object", "properties": properties, **required}
        return ToolSpec(self.name, self.description, compact)

    async def call(self, scope: ToolScope, given: JsonObject) -> str:
        try:
            arguments = self.arguments.model_validate(
                {name: value for name, value in given.items() if value is not None}
            )
        except ValidationError as error:
            faults = "; ".join(f"{_place(e['loc'])}: {e['msg']}" for e in error.errors()[:5])
            known = ", ".join(self.arguments.model_fields)
            raise ToolError(f"Bad arguments. {faults}. {self.name} takes: {known}.") from None
        return await self.run(arguments, scope)


def _place(location: tuple[int | str, ...]) -> str:
    return ".".join(map(str, location))
