"""The tools that look things up online: the web through Jina, and library docs through Context7.

shadowd itself never contacts the page that `web_fetch` reads.
"""

import re

from pydantic import AliasChoices, BaseModel, Field, RootModel

from shadowd.domain.errors import ToolError
from shadowd.masking.text import mask
from shadowd.runs.tools.remote import CONTEXT7, JINA
from shadowd.runs.tools.tool import ToolArguments, ToolScope, tool


class _WebSearchArguments(ToolArguments):
    query: str = Field(min_length=1, max_length=400)
    limit: int = Field(5, ge=1, le=10)


class _SearchHit(BaseModel):
    url: str
    title: str | None = None
    description: str | None = None


class _SearchReply(BaseModel):
    data: list[_SearchHit] | None


@tool("web_search", "Search the web. The query leaves this machine.", _WebSearchArguments)
async def web_search(arguments: _WebSearchArguments, scope: ToolScope) -> str:
    text = await JINA.fetch(
        scope.services.jina_search_url.rstrip("/") + "/",
        body={"q": mask(arguments.query), "num": arguments.limit},
        headers={"Accept": "application/json", "X-Respond-With": "no-content"},
    )
    hits = (JINA.parse(text, _SearchReply).data or [])[: arguments.limit]
    if not hits:
        raise ToolError("The search found nothing. Try other words.")
    scope.found_urls.update(hit.url for hit in hits)
    return "\n\n".join(
        "\n".join(filter(None, (hit.title, hit.url, hit.description))) for hit in hits
    )


_URL = re.compile(r"https?://[^\s<>\"`\u3000-\u303f\uff00-\uffef]+", re.IGNORECASE)
_SENTENCE_MARKS = ".,;:!?'*)]}"


class _WebFetchArguments(ToolArguments):
    url: str


class _WebPage(BaseModel):
    title: str | None = None
    content: str | None = None


class _PageReply(BaseModel):
    data: _WebPage


@tool("web_fetch", "Read a URL from a user prompt or a web_search result.", _WebFetchArguments)
async def web_fetch(arguments: _WebFetchArguments, scope: ToolScope) -> str:
    url = arguments.url.strip()
    if url not in scope.found_urls and not any(_mentions(text, url) for text in scope.prompts):
        raise ToolError(
            "Only a URL from the user's prompts or from this run's web_search results can be "
            "fetched, exactly as it stands there."
        )
    text = await JINA.fetch(
        scope.services.jina_reader_url.rstrip("/") + "/",
        body={"url": url},
        headers={"Accept": "application/json", "X-Retain-Images": "none"},
    )
    page = JINA.parse(text, _PageReply).data
    if not page.content or page.content.isspace():
        raise ToolError("The page has no readable text.")
    return f"{page.title or url}\n\n{page.content}"


def _mentions(prompt: str, url: str) -> bool:
    """Whether the prompt contains this whole URL, ignoring punctuation or CJK text after it."""
    if not _URL.fullmatch(url):
        return False
    for found in _URL.finditer(prompt.replace("](", " ")):
        if found[0].startswith(url):
            rest = found[0].removeprefix(url).lstrip(_SENTENCE_MARKS)
            if not rest or not rest[0].isascii():
                return True
    return False


_MAX_LIBRARIES = 5


class _LibrarySearchArguments(ToolArguments):
    name: str = Field(min_length=1, max_length=100)
    query: str = Field(min_length=1, max_length=400, description="What you need to know")


class _Library(BaseModel):
    id: str
    title: str | None = Field(None, validation_alias=AliasChoices("title", "name"))
    description: str | None = None
    versions: list[str] | None = None


class _LibraryResults(BaseModel):
    results: list[_Library]


# Context7's guide shows a bare list but its own client reads `results`, so accept both.
_LibraryReply = RootModel[_LibraryResults | list[_Library]]


@tool("library_search", "Find a library's id for library_docs.", _LibrarySearchArguments)
async def library_search(arguments: _LibrarySearchArguments, scope: ToolScope) -> str:
    text = await CONTEXT7.fetch(
        scope.services.context7_url.rstrip("/") + "/libs/search",
        query={"libraryName": mask(arguments.name), "query": mask(arguments.query)},
    )
    reply = CONTEXT7.parse(text, _LibraryReply).root
    libraries = reply.results if isinstance(reply, _LibraryResults) else reply
    if not libraries:
        raise ToolError("No library matches. Try another name.")
    return "\n\n".join(map(_describe, libraries[:_MAX_LIBRARIES]))


def _describe(library: _Library) -> str:
    versions = f"Versions: {', '.join(library.versions)}" if library.versions else None
    return "\n".join(filter(None, (library.id, library.title, library.description, versions)))


class _LibraryDocsArguments(ToolArguments):
    library_id: str = Field(min_length=1, max_length=200, description="Like /vercel/next.js")
    query: str = Field(min_length=1, max_length=400)


@tool("library_docs", "Look something up in a library's documentation.", _LibraryDocsArguments)
async def library_docs(arguments: _LibraryDocsArguments, scope: ToolScope) -> str:
    return await CONTEXT7.fetch(
        scope.services.context7_url.rstrip("/") + "/context",
        query={
            "libraryId": mask(arguments.library_id),
            "query": mask(arguments.query),
            "type": "txt",
        },
    )
