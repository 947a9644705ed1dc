"""Verifies that a quote is where a report says it is. It reads files: call it in a thread."""

import re
from collections.abc import Iterable
from dataclasses import replace

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Evidence
from shadowd.runner.briefing import Briefing
from shadowd.runner.holdout import HELD_OUT
from shadowd.trajectory.render import render_entry

_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|[:|→] ?|  |$)", re.MULTILINE)
_JSON_ESCAPE = re.compile(r'\\(?:(["\\])|[nrt])')
_MIN_QUOTE_BYTES = 6


def contains_quote(text: str, quote: str) -> bool:
    """Whitespace aside."""
    return _squeeze(quote) in _squeeze(text)


def verify(claim: Evidence, briefing: Briefing, workspace: Workspace | None) -> Evidence:
    """The evidence as it stands in its source. Raises `InvalidInputError`, worded for a model."""
    if claim.path:
        return _from_file(claim.path, claim.quote, briefing, workspace)
    if claim.seq is None:
        where = (
            "the agent's prompt, a skill description or a USER entry (a quote from a file needs "
            "its path, and one from another entry its seq)"
        )
        sources = briefing.rules()
    else:
        entry = next((entry for entry in briefing.entries() if entry.seq == claim.seq), None)
        if entry is None:
            raise InvalidInputError(f"the record has no entry #{claim.seq}")
        where, shown = f"entry #{claim.seq}", render_entry(entry)
        sources = [shown, _JSON_ESCAPE.sub(lambda found: found[1] or " ", shown)]
    seen = [form(text) for text in sources for form in (briefing.as_seen, briefing.holdout.hide)]
    return replace(claim, quote=_find([claim.quote], seen, where))


def _from_file(path: str, quote: str, briefing: Briefing, workspace: Workspace | None) -> Evidence:
    if workspace is None:
        raise InvalidInputError("no file can be checked in this run, so quote an entry by its seq")
    text = workspace.read(path)
    if text is None:
        raise InvalidInputError(
            f"{path} is not a project file that can be read (to say that a file is missing, "
            "quote the entry that names it)"
        )
    spellings = [quote, _LINE_NUMBER.sub("", quote)]
    found = _find(spellings, [briefing.holdout.hide(text)], path)
    # The quote is looked for again before delivery, in the file as it is, with nothing held out.
    return Evidence(max(found.split(HELD_OUT), key=len), path)


def _find(spellings: Iterable[str], sources: list[str], where: str) -> str:
    for quote in spellings:
        holders = [source for source in sources if contains_quote(source, quote)]
        if any(_is_telling(quote, source) for source in holders):
            return quote
        if holders:
            raise InvalidInputError("the quote is too short to prove anything: quote a whole line")
    raise InvalidInputError(f"the quote is not in {where}: copy it exactly, or leave it out")


def _is_telling(quote: str, source: str) -> bool:
    """A few characters are found anywhere, unless they are a line of their own such as `x = 1`."""
    squeezed = _squeeze(quote.replace(HELD_OUT, ""))
    if not any(character.isalnum() for character in squeezed):
        return False
    if len(squeezed.encode(errors="replace")) >= _MIN_QUOTE_BYTES:
        return True
    return len(squeezed) >= 3 and squeezed in map(_squeeze, source.splitlines())


def _squeeze(text: str) -> str:
    return "".join(text.split())
