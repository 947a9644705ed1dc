"""`pattern`: the user's own regular expression, over the agent's text and its tools' arguments."""

import json
from collections.abc import Iterator
from time import monotonic

from shadowd.checks.history import turn_start
from shadowd.checks.spec import CheckSpec, Need
from shadowd.domain.codes import Reason, Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.errors import RunError
from shadowd.domain.reports import Finding
from shadowd.domain.shadow import Shadow

TIMEOUT_SECONDS = 1.0


def check(shadow: Shadow, pattern: str, facts: Facts) -> Iterator[Finding]:
    # Unlike `re`, `regex` can be timed out, and lets other threads run while it backtracks.
    import regex

    search = regex.compile(pattern).search
    deadline = monotonic() + TIMEOUT_SECONDS

    def matches(text: str) -> bool:
        return bool(search(text, timeout=max(0.001, deadline - monotonic()), concurrent=True))

    try:
        turn = facts.entries[turn_start(facts) :]
        found = [entry for entry in turn if any(map(matches, _texts(entry)))]
    except TimeoutError:
        raise RunError(
            Reason.SHADOW_TIMEOUT,
            f"The pattern of {shadow.id} took over {TIMEOUT_SECONDS:g} s on one turn. Remove nested"
            " repeats such as (a+)+, or make them possessive: (a++)+.",
        ) from None
    if found:
        first = found[0]
        place = f"`{first.call.subject}`" if first.call else "Your message"
        yield Finding(
            content=shadow.body.strip()
            or f"{place} (#{first.seq}) matches the rule {shadow.name}.",
            verdict=Verdict.CHALLENGE,
            severity=0.5,
            refs=tuple(entry.seq for entry in found[:8]),
            key=f"pattern:{shadow.id}",
        )


def _texts(entry: Entry) -> Iterator[str]:
    """Each argument as it was typed, so that a pattern need not know JSON's escapes."""
    if entry.kind is EntryKind.AGENT:
        yield entry.text
    elif entry.call:
        try:
            arguments = json.loads(entry.call.arguments)
        except ValueError:
            arguments = entry.call.arguments
        yield from _strings(arguments)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        items = list(value.values()) if isinstance(value, dict) else value
        for item in items:
            yield from _strings(item)
        if items is value and all(isinstance(item, str) for item in items):
            yield " ".join(items)  # A command given as a list of words.


SPEC = CheckSpec(
    "pattern",
    triggers=[Trigger.TOOL_TURN, Trigger.COMPLETION],
    run=lambda view: check(view.shadow, view.shadow.pattern or "", view.facts),
    needs=[Need.THREAD],
)
