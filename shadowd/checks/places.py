"""Locates a check's finding in a file, and later decides whether the finding has been fixed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shadowd.checks.spec import CheckSpec, CheckView
from shadowd.domain.changes import FileDiff, Line, Sign
from shadowd.domain.findings import Finding, FindingState, Location, Settlement
from shadowd.findings.quotes import compact, contains_quote, location_at


def location_of(file: FileDiff, line: Line | None) -> Location:
    for hunk in file.hunks:
        for at, each in enumerate(hunk.lines):
            if each is line:
                return location_at(file.path, hunk.lines, [at])
    number = line.number if line else None
    return Location(file.path, number, number)


def with_old_keys(view: CheckView, new: Sequence[Finding], old: Sequence[Finding]) -> list[Finding]:
    """Gives a new finding the key of the old finding on the same line, if that line was edited.

    Rewording a faulty line then keeps the old finding open, and does not create a second one.
    """
    reworded: dict[tuple[str, int | None], str | None] = {
        (place.path, place.start): finding.key
        for finding in old
        for place in finding.locations[:1]
        if place.start and _was_removed(view, place)
    }
    return [
        replace(it, key=reworded.pop((it.locations[0].path, it.locations[0].start), it.key))
        if it.locations
        else it
        for it in new
    ]


def settlements(
    spec: CheckSpec, view: CheckView, new: Sequence[Finding], old: Sequence[Finding]
) -> Iterator[Settlement]:
    found_again = {finding.key for finding in new}
    for finding in old:
        if view.workspace is None or finding.key in found_again or not finding.locations:
            continue
        text = view.workspace.read(finding.locations[0].path)
        # If the file cannot be read, nothing shows a fix, so the finding stays open.
        if text is not None and not (spec.still_sees or holds_quote)(view, finding, text):
            yield Settlement(finding.id, FindingState.FIXED, "The check no longer sees it.")


def holds_quote(view: CheckView, finding: Finding, text: str) -> bool:
    """Whether the code that the finding quotes is still at any of its locations.

    `text` is the content of the file at the first location.
    """
    first, *others = finding.locations
    read = view.workspace.read if view.workspace else lambda _: None
    return _holds(view, first, text) or any(_holds(view, it, read(it.path) or "") for it in others)


def _holds(view: CheckView, place: Location, text: str) -> bool:
    if not contains_quote(text, place.quote):
        return False
    # The same line may also occur elsewhere in the file, as a skip marker often does. So if the
    # diff removed such a line, the lines around the quote must match too.
    around = "".join(line.text for line in place.excerpt if line.sign is not Sign.REMOVED)
    return contains_quote(text, around) or not _was_removed(view, place)


def _was_removed(view: CheckView, place: Location) -> bool:
    quote = compact(place.quote)
    return any(
        sum(compact(line.text) == quote for line in file.removed)
        > sum(compact(line.text) == quote for line in file.added)
        for file in view.changes
        if file.path == place.path
    )
