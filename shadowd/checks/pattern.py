"""`pattern`: searches what the agent says, calls or adds for the user's regular expression."""

import json
from collections.abc import Callable, Iterator
from time import monotonic

from shadowd.checks.code import place
from shadowd.checks.history import listed, prompt_seq, turn_start
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain.calls import ToolCall
from shadowd.domain.codes import Reason, Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.errors import RunError
from shadowd.domain.findings import Finding
from shadowd.domain.paths import path_matcher
from shadowd.domain.shadow import PatternPart, SearchIn, Shadow

TIMEOUT_SECONDS = 1.0
_MOST_NAMED = 8


def run(view: CheckView) -> Iterator[Finding]:
    # Unlike `re`, `regex` can be timed out, and lets other threads run while it backtracks.
    import regex

    shadow, left = view.shadow, TIMEOUT_SECONDS
    search = regex.compile(_part(shadow).pattern).search

    def matches(text: str) -> bool:
        nonlocal left
        start = monotonic()
        found = search(text, timeout=max(0.001, left), concurrent=True)
        left -= monotonic() - start
        return bool(found)

    in_lines = _part(shadow).search_in is SearchIn.ADDED
    try:
        found = dict((_in_added_lines if in_lines else _in_entries)(view, matches))
    except TimeoutError:
        raise RunError(
            Reason.SHADOW_TIMEOUT,
            f"The pattern of {shadow.id} took over {TIMEOUT_SECONDS:g} s on one turn. Remove nested"
            " repeats such as (a+)+, or make them possessive: (a++)+.",
        ) from None
    if not found:
        return
    content = shadow.body.strip()
    if in_lines:
        rule = content or f"An added line matches the rule {shadow.name}."
        content = f"{rule}\n\nFound in {listed(list(found), _MOST_NAMED)}."
    yield Finding(
        content or f"{next(iter(found))} matches the rule {shadow.name}.",
        verdict=Verdict.CHALLENGE,
        severity=0.5,
        refs=tuple(dict.fromkeys(found.values()))[:_MOST_NAMED],
        key=f"pattern:{shadow.id}:{prompt_seq(view.entries)}",
        once=True,
    )


def _part(shadow: Shadow) -> PatternPart:
    assert isinstance(shadow.part, PatternPart)
    return shadow.part


def _in_added_lines(view: CheckView, matches: Callable[[str], bool]) -> Iterator[tuple[str, int]]:
    """Yields each added line that matches, with its call's number. Moved lines are skipped."""
    shadow = view.shadow
    calls = {entry.seq for entry in view.entries if entry.call and _is_tool(shadow, entry.call)}
    seqs = {
        change.what.path: change.seq
        for change in view.facts.new_changes
        if change.seq in calls or not shadow.activation_tools
    }
    for file in view.changes:
        if file.path in seqs and _is_path(shadow, file.path):
            old = {line.text.strip() for line in file.removed}
            for line in file.added:
                if line.text.strip() not in old and matches(line.text):
                    yield place(file.path, line), seqs[file.path]


def _in_entries(view: CheckView, matches: Callable[[str], bool]) -> Iterator[tuple[str, int]]:
    for entry in view.entries[turn_start(view.facts) :]:
        if _is_searched(view, entry) and any(map(matches, _texts(entry))):
            where = f"`{entry.call.subject}`" if entry.call else "Your message"
            yield f"{where} (#{entry.seq})", entry.seq


def _is_searched(view: CheckView, entry: Entry) -> bool:
    shadow, call = view.shadow, entry.call
    if call is None:
        is_narrowed = shadow.activation_tools or _part(shadow).paths or shadow.when_changed
        is_said = entry.kind is EntryKind.AGENT
        return is_said and _part(shadow).search_in is SearchIn.MESSAGES and not is_narrowed
    changed = [change.what.path for change in view.facts.new_changes if change.seq == entry.seq]
    named = changed or [*call.reads, *call.writes, *call.scripts] or [""]
    return _is_tool(shadow, call) and any(_is_path(shadow, path) for path in named)


def _is_tool(shadow: Shadow, call: ToolCall) -> bool:
    tools = shadow.activation_tools
    return not tools or call.name.lower() in map(str.lower, tools)


def _is_path(shadow: Shadow, path: str) -> bool:
    """Matches the Shadow's globs. Any folder of an absolute path is tried as the project's root."""
    if not (globs := _part(shadow).paths or shadow.when_changed):
        return True
    parts = path.split("/")
    starts = range(1, len(parts)) if path.startswith("/") or path[1:2] == ":" else (0,)
    return bool(path) and any(path_matcher(globs)("/".join(parts[start:])) for start in starts)


def _texts(entry: Entry) -> Iterator[str]:
    """Yields the message, or each argument as typed, so that patterns need no JSON escapes."""
    if entry.call is None:
        yield entry.text
        return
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
            yield " ".join(items)  # Some hosts give a command as a list of words.


SPEC = CheckSpec(
    "pattern",
    triggers=[Trigger.TOOL_TURN, Trigger.COMPLETION],
    run=run,
    needs=[Need.THREAD, Need.CHANGES],
)
