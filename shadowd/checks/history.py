"""Ways of reading `Facts` that the checks share. All walk back from the newest entry."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from shadowd.domain import paths
from shadowd.domain.calls import Action, ToolCall, ToolResult, Trait
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.patterns import compiled

_SCRATCH_NAME = (
    r"(?i)(?:^|[_.-])(?:repro\w*|debug|scratch|te?mp|verify|verification|check|try|demo|poc|probe"
    r"|quick|issue\d*|bug|experiment|playground)(?:[_.\d-]|$)"
)
_SOURCE_FOLDER = r"(?:^|/)(?:src|lib|pkg|internal|cmd)/(?:[^/]++/){0,2}[^/]++$"


class Step(NamedTuple):
    """A tool call that has its result, and its place in `Facts.entries`."""

    at: int
    seq: int
    call: ToolCall
    result: ToolResult

    def __str__(self) -> str:
        """The agent does not see entry numbers, so a report names the command too."""
        return f"`{self.call.subject}` (#{self.seq})"


def steps_before(entries: Sequence[Entry], end: int) -> Iterator[Step]:
    """Newest first, without calls that were never allowed to run.

    A command that outlasted its call is given the result of the poll that saw it end.
    """
    endings: dict[str, ToolResult] = {}
    for at in range(end - 1, -1, -1):
        call, result = entries[at].call, entries[at].result
        if call is None or result is None or result.refused:
            continue
        if call.job and Trait.DELEGATES not in call.traits:
            if not result.pending and (call.job not in endings or result.tally):
                endings[call.job] = result
            continue
        if result.pending and result.job in endings:
            ending = endings.pop(result.job)
            failed = ending.failed and Trait.HIDES_EXIT not in call.traits
            failing = ending.failing or (call.quality if failed else ())
            result = replace(ending, failing=failing, quality_failed=bool(failing))
        yield Step(at, entries[at].seq, call, result)


def turn_start(facts: Facts) -> int:
    at = len(facts.entries)
    while at and facts.entries[at - 1].seq > facts.since_seq:
        at -= 1
    return at


def new_steps(facts: Facts) -> list[Step]:
    """The steps of the turn under review, oldest first."""
    steps = []
    for at in range(turn_start(facts), len(facts.entries)):
        entry = facts.entries[at]
        if entry.call and entry.result and not entry.result.refused:
            steps.append(Step(at, entry.seq, entry.call, entry.result))
    return steps


def final_answer(facts: Facts) -> tuple[int, Entry] | None:
    """The last text of the turn under review. Only a call that submits the work may follow it."""
    for at in range(len(facts.entries) - 1, max(turn_start(facts), len(facts.entries) - 2) - 1, -1):
        if facts.entries[at].kind is EntryKind.AGENT:
            return at, facts.entries[at]
    return None


def is_agents_own(entries: Sequence[Entry], path: str) -> bool:
    """Whether the agent made the file: the first that is heard of it is a write of all of it."""
    name = paths.base_name(path)
    for entry in entries:
        if entry.call is None:
            continue
        for change in entry.call.changes:
            if paths.same_file(change.path, path) or change.path.startswith(f"{path}/"):
                return change.action in (Action.WRITE, Action.REPLACE, Action.FORMAT)
        if name in entry.call.arguments and not entry.call.mutates:
            return "mkdir " in entry.call.arguments
        if entry.result and name in entry.result.blamed:
            return False
    return False


def is_scratch(entries: Sequence[Entry], path: str) -> bool:
    """A file that serves the agent's own experiments and is no part of the project."""
    if paths.is_temporary(path):
        return True
    if compiled(_SOURCE_FOLDER).search(path):
        return False
    looks_it = compiled(_SCRATCH_NAME).search(paths.base_name(path)) or (
        paths.base_name(path).startswith("test") and not paths.in_test_folder(path)
    )
    was_run = any(
        paths.same_file(script, path)
        for entry in entries
        if entry.call
        for script in entry.call.scripts
    )
    return bool(looks_it or was_run) and is_agents_own(entries, path)


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + more
