"""The definition of a built-in tool, and the limits on every tool's output."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from shadowd.domain.config import Services
from shadowd.domain.conversation import ToolSpec
from shadowd.domain.errors import ToolError
from shadowd.domain.types import JsonObject, frozen
from shadowd.masking.text import masked, piece_end
from shadowd.project.access import Project

MAX_OUTPUT_CHARS = 30_000
"""The limit for every tool. Tools that can page or narrow their output stop at `PAGE_CHARS`."""
PAGE_CHARS = 28_000


def bounded(text: str) -> str:
    """Mask a tool's output and then cut it, so that no cut leaves half a credential showing."""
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
    """The project, services and limits that one run's tools work with."""

    project: Project
    services: Services = field(default_factory=Services)
    hidden_env: frozenset[str] = frozenset()
    prompts: tuple[str, ...] = ()
    found_urls: set[str] = field(default_factory=set)
    """The URLs that this run's `web_search` calls returned, which `web_fetch` may then read."""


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
        """The spec for the model.

        Numeric limits are left out to save tokens, as errors state them.
        """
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
            faults = "; ".join(field_errors(error)[:5])
            known = ", ".join(self.arguments.model_fields)
            raise ToolError(f"Bad arguments. {faults}. {self.name} takes: {known}.") from None
        return await self.run(arguments, scope)


def tool(
    name: str, description: str, arguments: type[_Given]
) -> Callable[[Callable[[_Given, ToolScope], Awaitable[str]]], Tool[_Given]]:
    """Turn the decorated function into a `Tool`. The model reads `description`."""
    return partial(Tool, name, description, arguments)


def field_errors(error: ValidationError) -> list[str]:
    return [f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors()]
