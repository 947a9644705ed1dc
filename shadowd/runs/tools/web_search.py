"""`web_search`: titles, addresses and snippets from Jina's search."""

from pydantic import BaseModel, Field, TypeAdapter

from shadowd.domain.errors import ToolError
from shadowd.masking.text import mask
from shadowd.runs.tools.remote import JINA
from shadowd.runs.tools.tool import Arguments, Scope, Tool


class WebSearch(Arguments):
    query: str = Field(min_length=1, max_length=400)
    limit: int = Field(5, ge=1, le=10)


class _Hit(BaseModel):
    url: str
    title: str | None = None
    description: str | None = None


class _Reply(BaseModel):
    data: list[_Hit] | None


_REPLY = TypeAdapter(_Reply)


async def _run(arguments: WebSearch, scope: Scope) -> str:
    text = await JINA.fetch(
        scope.services.jina_search_url.rstrip("/") + "/",
        body={"q": mask(arguments.query), "num": arguments.limit},
        headers={"Accept": "application/json", "X-Respond-With": "no-content"},
    )
    hits = (JINA.parse(text, _REPLY).data or [])[: arguments.limit]
    if not hits:
        raise ToolError("The search found nothing. Try other words.")
    scope.found_urls.update(hit.url for hit in hits)
    return "\n\n".join(
        "\n".join(filter(None, (hit.title, hit.url, hit.description))) for hit in hits
    )


TOOL = Tool("web_search", "Search the web. The query leaves this machine.", WebSearch, _run)
