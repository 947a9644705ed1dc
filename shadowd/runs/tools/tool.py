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
from shadowd.project.access import Project


@frozen(kw_only=True)
class Scope:
    """What the tools of one run may reach."""

    project: Project
    services: Services = field(default_factory=Services)
    hidden_env: frozenset[str] = frozenset()
    prompts: tuple[str, ...] = ()
    found_urls: set[str] = field(default_factory=set)
    """Filled by the run's searches."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


_Given = TypeVar("_Given", bound=Arguments)


@dataclass(frozen=True)
class Tool(Generic[_Given]):
    name: str
    description: str
    arguments: type[_Given]
    run: Callable[[_Given, Scope], Awaitable[str]]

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

    async def call(self, scope: Scope, given: JsonObject) -> str:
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
