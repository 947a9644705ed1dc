"""The params and results of `prepare` and `tool_search`."""

from enum import StrEnum, auto
from typing import Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from shadowd.domain.host import CapabilityKind
from shadowd.protocol.params import SessionParams


class PrepareParams(SessionParams):
    prompt: str = Field(description="What the person typed.")


class PreparedAction(TypedDict):
    """A file that was read, with its `path`, or a command that was run, with its `command`."""

    tool: Literal["read", "bash"]
    path: NotRequired[str]
    command: NotRequired[str]
    text: str


class PrepareResult(TypedDict):
    """`context` holds the rest as text to inject, and is empty if there is nothing to inject."""

    suggestions: list[str]
    actions: list[PreparedAction]
    context: str


class ToolSearchParams(SessionParams):
    query: str = Field(
        min_length=1,
        max_length=4000,
        description="A name, `skill:`, `mcp:` or `tool:` and a name, `*`, or natural language.",
    )
    limit: int = Field(8, ge=1, description="How many suggestions to return at most.")


class SearchMode(StrEnum):
    """How the suggestions were found. Only `semantic` asks a model."""

    EXACT = auto()
    PREFIX = auto()
    LIST = auto()
    SEMANTIC = auto()
    BM25 = auto()


class Suggestion(TypedDict):
    id: str
    kind: CapabilityKind
    description: str
    path: str | None


class ToolSearchResult(TypedDict):
    """`total` counts the matches before `limit`. `routing_error` says why no model was used."""

    mode: SearchMode
    total: int
    suggestions: list[Suggestion]
    routing_error: str | None
