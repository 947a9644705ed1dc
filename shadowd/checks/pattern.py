"""`pattern`: searches what the agent says, calls or adds for the user's regular expression."""

import json
from collections.abc import Iterable, Iterator

from shadowd.checks.code import place
from shadowd.checks.history import listed, prompt_seq, turn_start
from shadowd.checks.matching import TIMEOUT_SECONDS, Matcher, is_search, strings_in
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain.calls import ToolKind
from shadowd.domain.codes import Reason, Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.errors import RunError
from shadowd.domain.findings import Finding
from shadowd.domain.shadow import SearchIn
from shadowd.intake.host_tools import read_call
from shadowd.shell.reader import read_script

_MOST_NAMED = 8
_Found = Iterator[tuple[str, int]]


def run(view: CheckView) -> Iterator[Finding]:
    shadow, matcher = view.shadow, Matcher(view.shadow)
    in_lines = matcher.part.reads_changes
    try:
        found = dict((_in_added_lines if in_lines else _in_entries)(view, matcher))
    except TimeoutError:
        raise RunError(
            Reason.SHADOW_TIMEOUT,
            f"The pattern of {shadow.id} took over {TIMEOUT_SECONDS:g} s on one turn. Remove nested"
            " repeats such as (a+)+, or make them possessive: (a++)+.",
        ) from None
    if not found:
        return
    subject = "An added line" if in_lines else "This"
    rule = shadow.body.strip() or f"{subject} matches the rule {shadow.name}."
    places = f"in {listed(list(found), _MOST_NAMED)}" if in_lines else next(iter(found))
    yield Finding(
        f"{rule}\n\nFound {places}.",
        verdict=Verdict.CHALLENGE,
        severity=0.5,
        refs=tuple(dict.fromkeys(found.values()))[:_MOST_NAMED],
        key=f"pattern:{shadow.id}:{prompt_seq(view.entries)}",
        once=True,
    )


def _in_added_lines(view: CheckView, matcher: Matcher) -> _Found:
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
                    yield place(file.path, line), seqs[file.path]
            if not added and matcher.forbids_any_change:
                yield file.path, seqs[file.path]


def _in_entries(view: CheckView, matcher: Matcher) -> _Found:
    for entry in view.entries[turn_start(view.facts) :]:
        if _is_searched(view, entry, matcher) and (text := matcher.first(_texts(entry))):
            where = f"`{entry.call.subject}`" if entry.call else "your message"
            yield f"{text} in {where} (#{entry.seq})", entry.seq


def _is_searched(view: CheckView, entry: Entry, matcher: Matcher) -> bool:
    call, tools = entry.call, view.shadow.activation_tools
    if call is None:
        is_said = entry.kind is EntryKind.AGENT and matcher.part.search_in is SearchIn.MESSAGES
        return is_said and not (tools or matcher.globs)
    if call.kind is ToolKind.SEARCH and not tools:
        return False
    changed = [change.what.path for change in view.facts.new_changes if change.seq == entry.seq]
    named = changed or [*call.reads, *call.writes, *call.scripts] or [""]
    return matcher.covers_tool(call.name) and any(map(matcher.covers_path, named))


def _texts(entry: Entry) -> Iterable[str]:
    """Returns the message, or each argument as typed, so that patterns need no JSON escapes."""
    if entry.call is None:
        return [entry.text]
    try:
        arguments = json.loads(entry.call.arguments)
    except ValueError:
        arguments = entry.call.arguments
    if entry.call.kind is ToolKind.SHELL:
        commands = read_script(read_call(entry.call.name, arguments)[1].command).commands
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
