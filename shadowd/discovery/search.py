"""The `tool_search` method: finds capabilities by name, with a model, or by keywords."""

import json
from collections.abc import Sequence

from shadowd.discovery.advisor import Advisor, StrictAnswer, known_capabilities, say, section
from shadowd.discovery.capabilities import CapabilityCatalog, listing_line
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.types import frozen
from shadowd.masking.text import mask
from shadowd.project.threads import in_thread
from shadowd.protocol.discovery import SearchMode


@frozen
class Found:
    mode: SearchMode
    matches: Sequence[Capability]
    """The matches, best first."""


class _SearchAnswer(StrictAnswer):
    suggestions: list[str]


def by_name(catalog: CapabilityCatalog, query: str) -> Found | None:
    """Search by id, name or `kind:` prefix. Return None for a natural-language query."""
    text = query.strip().casefold()
    if text in catalog.folded_ids:
        return Found(SearchMode.EXACT, [each for each in catalog.all if each.id.casefold() == text])
    prefix, colon, rest = text.partition(":")
    kind = next((kind for kind in CapabilityKind if colon and kind == prefix), None)
    wanted = rest.strip() if kind else text
    if kind is None and wanted not in ("*", "") and wanted not in catalog.names:
        return None
    named = [
        (name, each)
        for name, each in zip(catalog.names, catalog.all, strict=True)
        if kind is None or each.kind is kind
    ]
    if wanted in ("*", ""):
        return Found(SearchMode.LIST, [each for _, each in named])
    if exact := [each for name, each in named if name == wanted]:
        return Found(SearchMode.EXACT, exact)
    if starting := [each for name, each in named if name.startswith(wanted.removesuffix("*"))]:
        return Found(SearchMode.PREFIX, starting)
    ranked = catalog.rank(query.partition(":")[2])
    return Found(SearchMode.BM25, [each for each in ranked if each.kind is kind])


def by_words(catalog: CapabilityCatalog, query: str) -> Found:
    """Search by keywords. Like `by_name`, this can be slow, so call it in a thread."""
    return Found(SearchMode.BM25, catalog.rank(query))


async def by_meaning(catalog: CapabilityCatalog, query: str, limit: int, advisor: Advisor) -> Found:
    """Ask a model which capabilities fit the query. Raises `RunError`."""
    request = await in_thread(lambda: _request(catalog, query, limit, advisor.catalog_chars))
    choice = await advisor.ask(request, _SearchAnswer)
    return Found(SearchMode.SEMANTIC, known_capabilities(choice.suggestions, catalog))


def _request(
    catalog: CapabilityCatalog, query: str, limit: int, catalog_chars: int
) -> ModelRequest:
    quoted = json.dumps(mask(query), ensure_ascii=False)
    listing = map(listing_line, catalog.shortlist(query, catalog_chars))
    return ModelRequest(
        system=(say("search_system"),),
        blocks=(section("capabilities", listing),),
        task=say("query", query=quoted) + say("suggestions_key", limit=limit),
    )
