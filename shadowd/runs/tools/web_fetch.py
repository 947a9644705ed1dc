"""`web_fetch`: a page as Markdown, through Jina's reader. shadowd never contacts the page."""

import re

from pydantic import BaseModel, TypeAdapter

from shadowd.domain.errors import ToolError
from shadowd.runs.tools.remote import JINA
from shadowd.runs.tools.tool import Arguments, Scope, Tool

_URL = re.compile(r"https?://[^\s<>\"`\u3000-\u303f\uff00-\uffef]+", re.IGNORECASE)
_SENTENCE_MARKS = ".,;:!?'*)]}"


class WebFetch(Arguments):
    url: str


class _Page(BaseModel):
    title: str | None = None
    content: str | None = None


class _Reply(BaseModel):
    data: _Page


_REPLY = TypeAdapter(_Reply)


async def _run(arguments: WebFetch, scope: Scope) -> str:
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
    page = JINA.parse(text, _REPLY).data
    if not page.content or page.content.isspace():
        raise ToolError("The page has no readable text.")
    return f"{page.title or url}\n\n{page.content}"


def _mentions(prompt: str, url: str) -> bool:
    """Whether the URL stands whole in the prompt, give or take the prose that touches its end."""
    if not _URL.fullmatch(url):
        return False
    for found in _URL.finditer(prompt.replace("](", " ")):
        if found[0].startswith(url):
            rest = found[0].removeprefix(url).lstrip(_SENTENCE_MARKS)
            if not rest or not rest[0].isascii():
                return True
    return False


TOOL = Tool("web_fetch", "Read a URL from a user prompt or a web_search result.", WebFetch, _run)
