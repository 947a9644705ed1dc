"""`library_search`: the ids under which Context7 keeps a library's documentation."""

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from shadowd.domain.errors import ToolError
from shadowd.masking.text import mask
from shadowd.runs.tools.remote import CONTEXT7
from shadowd.runs.tools.tool import Arguments, Scope, Tool

_MAX_LIBRARIES = 5


class LibrarySearch(Arguments):
    name: str = Field(min_length=1, max_length=100)
    query: str = Field(min_length=1, max_length=400, description="What you need to know")


class _Library(BaseModel):
    id: str
    title: str | None = Field(None, validation_alias=AliasChoices("title", "name"))
    description: str | None = None
    versions: list[str] | None = None


class _Results(BaseModel):
    results: list[_Library]


# Context7's guide shows a bare list, and its own client reads `results`.
_REPLY: TypeAdapter[_Results | list[_Library]] = TypeAdapter(_Results | list[_Library])


async def _run(arguments: LibrarySearch, scope: Scope) -> str:
    text = await CONTEXT7.fetch(
        scope.services.context7_url.rstrip("/") + "/libs/search",
        query={"libraryName": mask(arguments.name), "query": mask(arguments.query)},
    )
    reply = CONTEXT7.parse(text, _REPLY)
    libraries = reply.results if isinstance(reply, _Results) else reply
    if not libraries:
        raise ToolError("No library matches. Try another name.")
    return "\n\n".join(map(_describe, libraries[:_MAX_LIBRARIES]))


def _describe(library: _Library) -> str:
    versions = f"Versions: {', '.join(library.versions)}" if library.versions else None
    return "\n".join(filter(None, (library.id, library.title, library.description, versions)))


TOOL = Tool("library_search", "Find a library's id for library_docs.", LibrarySearch, _run)
