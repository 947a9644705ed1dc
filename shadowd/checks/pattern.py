"""`pattern`: searches what the agent says, calls or adds for the user's regular expression."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from shadowd.checks.history import listed, prompt_seq, turn_start
from shadowd.checks.matching import TIMEOUT_SECONDS, Matcher, command_texts, is_search, strings_in
from shadowd.checks.places import location_of
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain.calls import ToolKind
from shadowd.domain.codes import Reason, Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.errors import RunError
from shadowd.domain.findings import Finding, Location
from shadowd.domain.shadow import SearchIn
from shadowd.findings.quotes import compact
from shadowd.intake.host_tools import read_call
from shadowd.intake.outputs import digest
from shadowd.shell.reader import read_script

_MOST_NAMED = 8
_MOST_LOCATIONS = 20


def run(view: CheckView) -> list[Finding]:
    shadow, matcher = view.shadow, Matcher(view.shadow)
    try:
        return list((_about_lines if matcher.part.reads_changes else _about_turn)(view, matcher))
    except TimeoutError:
        raise RunError(
            Reason.SHADOW_TIMEOUT,
            f"The pattern of {shadow.id} took over {TIMEOUT_SECONDS:g} s on one turn. Remove nested"
            " repeats such as (a+)+, or make them possessive: (a++)+.",
        ) from None


def _about_turn(view: CheckView, matcher: Matcher) -> Iterator[Finding]:
    if found := dict(_in_entries(view, matcher)):
        key = str(prompt_seq(view.entries))
        yield _finding(view, "This", next(iter(found)), key, found.values())


def _about_lines(view: CheckView, matcher: Matcher) -> Iterator[Finding]:
    """Yields one finding for each distinct matching line. Once there are `_MOST_NAMED` findings,
    further lines are added to the last one."""
    by_text: dict[str, list[tuple[Location, int]]] = {}
    for location, seq in _in_added_lines(view, matcher):
        if len(by_text) < _MOST_NAMED:
            key = f"{location.path}:{digest(compact(location.quote))}"
        by_text.setdefault(key, []).append((location, seq))
    for key, found in by_text.items():
        locations, seqs = zip(*found, strict=True)
        places = f"in {listed(list(map(str, locations)), _MOST_NAMED)}"
        finding = _finding(view, "An added line", places, key, seqs)
        yield replace(finding, locations=locations[:_MOST_LOCATIONS])


def _finding(view: CheckView, subject: str, places: str, key: str, seqs: Iterable[int]) -> Finding:
    shadow = view.shadow
    rule = shadow.body.strip() or f"{subject} matches the rule {shadow.name}."
    return Finding(
        f"{rule}\n\nFound {places}.",
        verdict=Verdict.CHALLENGE,
        severity=0.5,
        refs=tuple(dict.fromkeys(seqs))[:_MOST_NAMED],
        key=f"pattern:{shadow.id}:{key}",
        once=True,
    )


def _in_added_lines(view: CheckView, matcher: Matcher) -> Iterator[tuple[Location, int]]:
    """Yields each added line that matches, with its call's number. Moved lines are skipped."""
    calls = {it.seq for it in view.entries if it.call and matcher.covers_tool(it.call.name)}
    seqs = {
        change.what.path: change.seq
        for change in view.facts.new_changes
        if change.seq in calls or not view.shadow.activation_tools
    }
    for file in view.changes:
        if file.path in seqs and matcher.covers_path(file.path):
            old = {line.text.strip() for line in file.removed}
            added = [line for line in file.added if line.text.strip() not in old]
            for line in added:
                if matcher.search(line.text):
                    yield location_of(file, line), seqs[file.path]
            if not added and matcher.forbids_any_change:
                yield Location(file.path), seqs[file.path]


def _in_entries(view: CheckView, matcher: Matcher) -> Iterator[tuple[str, int]]:
    for entry in view.entries[turn_start(view.facts) :]:
        if _is_searched(view, entry, matcher) and (text := matcher.first(_texts(entry, matcher))):
            where = f"`{entry.call.subject}`" if entry.call else "your message"
            yield f"{text} in {where} (#{entry.seq})", entry.seq


def _is_searched(view: CheckView, entry: Entry, matcher: Matcher) -> bool:
    call, tools = entry.call, view.shadow.activation_tools
    if call is None:
        is_said = entry.kind is EntryKind.AGENT and matcher.part.search_in is SearchIn.MESSAGES
        return is_said and not (tools or matcher.globs)
    if matcher.part.search_in is SearchIn.COMMANDS and call.kind is not ToolKind.SHELL:
        return False
    if call.kind is ToolKind.SEARCH and not tools:
        return False
    changed = [change.what.path for change in view.facts.new_changes if change.seq == entry.seq]
    named = changed or [*call.reads, *call.writes, *call.scripts] or [""]
    return matcher.covers_tool(call.name) and any(map(matcher.covers_path, named))


def _texts(entry: Entry, matcher: Matcher) -> Iterable[str]:
    """Returns the message, or each argument as typed, so that patterns need no JSON escapes."""
    if entry.call is None:
        return [entry.text]
    try:
        arguments = json.loads(entry.call.arguments)
    except ValueError:
        arguments = entry.call.arguments
    if entry.call.kind is ToolKind.SHELL:
        commands = read_script(read_call(entry.call.name, arguments)[1].command).commands
        if matcher.part.search_in is SearchIn.COMMANDS:
            return command_texts(commands)
        if any(map(is_search, commands)):
            # Searching for something is not doing it.
            others = (it for it in commands if not is_search(it))
            return [" ".join([*it.prefix, *it.words, it.stdin or ""]) for it in others]
    return strings_in(arguments)


SPEC = CheckSpec(
    "pattern",
    triggers=[Trigger.TOOL_TURN, Trigger.COMPLETION],
    run=run,
    needs=[Need.THREAD, Need.CHANGES],
)
