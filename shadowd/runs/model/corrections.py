"""Turns the `rules` of a report into offers to remember a correction. An offer changes nothing."""

import re
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from pydantic_core import from_json

from shadowd.definitions.repository import find_project
from shadowd.domain.entries import EntryKind, Record
from shadowd.domain.errors import UnavailableError
from shadowd.domain.reports import Alert, Correction
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.shadow import Sight
from shadowd.domain.text import letters, visible
from shadowd.masking.text import mask
from shadowd.runs.context import RunContext
from shadowd.runs.model.prompt_text import Holdout
from shadowd.store.rules import new_offers

_MOST_OFFERS = 3
_MAX_TEXT_CHARS = 300
_MIN_QUOTE_BYTES = 6
_MIN_WORD_BYTES = 3
_PASTED = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|^ *>[^\n]*", re.DOTALL | re.MULTILINE)
_OFFER = (
    'To keep "{text}" as a rule for this repository, type /shadow remember {number} '
    "or run `shadowd rules add {number}`."
)


def corrections_in(rules: object, run: Run, holdout: Holdout) -> list[Correction]:
    """Keep the proposed rules that quote the person. The model is not asked to fix the others."""
    assert isinstance(run.view, Record)
    if isinstance(rules, str):
        with suppress(ValueError):
            rules = from_json(rules)
    is_asked = run.has_user and Sight.RULES in run.shadow.model_part.sees
    if not (is_asked and isinstance(rules, list) and rules):
        return []
    entries = (*run.view.earlier_prompts, *(it for each in run.view.blocks for it in each.entries))
    prompts = [letters(_PASTED.sub("", it.text)) for it in entries if it.kind is EntryKind.PROMPT]
    found = []
    for item in rules[:_MOST_OFFERS]:
        match item:
            case {"text": str(text), "quote": str(quote)} if _restates(text, letters(quote)):
                if prompt := next((it for it in prompts if letters(quote) in it), None):
                    text = " ".join(mask(holdout.hide(text)).split())
                    found.append(Correction(text, sha256(prompt.encode()).hexdigest()))
    return found


def _restates(text: str, quote: str) -> bool:
    """Whether the quote is long enough to mean something, and the text repeats a word of it."""
    if len(text) > _MAX_TEXT_CHARS or len(quote.encode()) < _MIN_QUOTE_BYTES:
        return False
    # Chinese and Japanese have no spaces, so any two of their characters count as a word.
    words = re.findall(r"(?=([\u3040-\u9fff]{2}))", text) + re.findall(r"\w+", text.casefold())
    return any(len(word.encode()) >= _MIN_WORD_BYTES and word[:5] in quote for word in words)


async def with_offers(result: RunResult, run: Run, context: RunContext) -> RunResult:
    """Add a line that offers to remember each correction, unless it was saved or offered before."""
    store, root = context.services.store, run.setting.root
    kept = {letters(rule.shadow.body) for rule in context.catalog.rules}
    new = [each for each in result.corrections if letters(each.text) not in kept]
    if not (new and store and root):
        return result
    repository, offers = find_project(Path(root)).identity, {}
    with suppress(UnavailableError):
        offers = await store.query(lambda db: new_offers(db, repository, context.session.id, new))
    lines = (_OFFER.format(text=visible(text), number=number) for number, text in offers.items())
    return replace(result, alerts=(*result.alerts, *map(Alert, lines)))
