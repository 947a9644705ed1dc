"""Changing definitions and config. Every change is first only proposed."""

from collections.abc import Iterable
from typing import Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from shadowd.domain.errors import Problem
from shadowd.protocol.params import SessionParams
from shadowd.protocol.reports import BatchData


class ScopedParams(SessionParams):
    scope: Literal["user", "project"] = Field(
        default="user", description="`user` applies everywhere, `project` to this project alone."
    )


class ShadowIdParams(ScopedParams):
    id: str = Field(description="The Shadow's id, such as `docs-review`.")


class CreateShadowParams(ShadowIdParams):
    fields: dict[str, Any] = Field(
        default={}, description="Frontmatter fields, such as `triggers`."
    )
    body: str | None = Field(default=None, description="What the Shadow looks for, as Markdown.")


class UpdateShadowParams(CreateShadowParams):
    unset: list[str] = Field(default=[], description="Fields to return to their defaults.")


class UpdateConfigParams(ScopedParams):
    fields: dict[str, Any] = Field(
        default={}, description="Keys of config.json, with their new values."
    )
    unset: list[str] = Field(default=[], description="Keys to return to their defaults.")


class ConfirmParams(SessionParams):
    change_id: str
    approve: bool = Field(description="The person's answer, given after seeing the diff.")


class CommandParams(SessionParams):
    text: str = Field(default="", description="What followed `/shadow`.")


class ProblemData(TypedDict):
    level: str
    message: str
    path: str | None
    line: int | None


class ShadowsResult(TypedDict):
    """Each Shadow has its effective fields, and under `sources` where each came from."""

    shadows: list[dict[str, Any]]
    problems: list[ProblemData]


class ConfigResult(TypedDict):
    config: dict[str, Any]


class ChangeResult(TypedDict):
    change_id: str
    path: str
    diff: str


class ConfirmResult(TypedDict):
    applied: bool


class ToolData(TypedDict):
    name: str
    description: str
    input_schema: dict[str, Any]


class ToolsResult(TypedDict):
    """Each tool is named after the method that it calls."""

    tools: list[ToolData]


class CommandResult(TypedDict):
    """`text` is for the person. A `guide` or a `batch` is for the agent."""

    text: str
    guide: NotRequired[str]
    batch: NotRequired[BatchData]


def problem_data(problems: Iterable[Problem]) -> list[ProblemData]:
    return [
        {"level": p.level, "message": p.message, "path": p.path, "line": p.line} for p in problems
    ]
