"""Reads a session's entries for the checks: its steps, its answer and their sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from shadowd.domain import paths
from shadowd.domain.calls import ToolCall, ToolKind, ToolResult, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.snapshots import FileStep
from shadowd.domain.text import compiled
from shadowd.intake.outputs import digest

_SCRATCH_NAME = (
    r"(?i)(?:^|[_.-])(?:repro\w*|debug|scratch|te?mp|verify|verification|check|try|demo|poc|probe"
    r"|quick|issue\d*|bug|experiment|playground)(?:[_.\d-]|$)"
)
_SOURCE_FOLDER = r"(?:^|/)(?:src|lib|pkg|internal|cmd)/(?:[^/]++/){0,2}[^/]++$"
_JOB_ENDED = r"(?s)<task-id>([\w-]++)<.{0,600}?<status>(completed|failed)<"


class Step(NamedTuple):
    """A tool call with its result. `at` is its index in `Facts.entries`."""

    at: int
    seq: int
    call: ToolCall
    result: ToolResult

    def __str__(self) -> str:
        """The agent does not see entry numbers, so a report names the command too."""
        return f"`{self.call.subject}` (#{self.seq})"


def steps_before(entries: Sequence[Entry], end: int, *, with_reads: bool = True) -> Iterator[Step]:
    """Yields the steps before index `end`, newest first, leaving out refused calls.

    A background command gets its result from the later poll or notice that showed its end.
    """
    endings: dict[str, list[ToolResult]] = {}
    for at in range(end - 1, -1, -1):
        entry = entries[at]
        if (call := entry.call) is None:
            is_note = entry.kind is EntryKind.NOTE
            for job, status in compiled(_JOB_ENDED).findall(entry.text[:4000]) if is_note else ():
                notice = ToolResult(call_id="", failed=status == "failed")
                endings.setdefault(digest(job), []).append(notice)
            continue
        if (result := entry.result) is None or result.refused:
            continue
        if call.kind is ToolKind.READ and not (with_reads or call.job or result.tally):
            continue
        if call.job and _is_started_in(entries, call.job, at):
            endings.setdefault(call.job, []).extend(() if result.pending else (result,))
            continue
        if result.pending and endings.get(result.job):
            result = _ended(call, endings.pop(result.job))
        yield Step(at, entry.seq, call, result)


def _is_started_in(entries: Sequence[Entry], job: str, end: int) -> bool:
    results = (entries[at].result for at in range(end - 1, -1, -1))
    starts = (result for result in results if result and result.pending)
    return any(start.job == job for start in starts)


def _ended(call: ToolCall, polls: list[ToolResult]) -> ToolResult:
    """Combines the polls of a background command into one result, which fails if any did."""
    ending = max(polls, key=lambda poll: (bool(poll.failing), bool(poll.tally), poll.failed))
    failed = any(poll.failed for poll in polls) and Trait.HIDES_EXIT not in call.traits
    failing = ending.failing or (call.quality if failed else ())
    return replace(ending, failed=failed, failing=failing, quality_failed=bool(failing))


def turn_start(facts: Facts) -> int:
    """Returns the index of the first entry that the check has not seen yet."""
    at = len(facts.entries)
    while at and facts.entries[at - 1].seq > facts.since_seq:
        at -= 1
    return at


def new_steps(facts: Facts) -> list[Step]:
    """Returns the steps that the check has not seen yet, oldest first."""
    steps = []
    for at in range(turn_start(facts), len(facts.entries)):
        entry = facts.entries[at]
        if entry.call and entry.result and not entry.result.refused:
            steps.append(Step(at, entry.seq, entry.call, entry.result))
    return steps


def final_answer(facts: Facts) -> Entry | None:
    """Returns the agent's last text if it is new. One call, to submit the work, may follow it."""
    calls = 0
    for entry in reversed(facts.entries):
        calls += entry.kind is EntryKind.TOOL
        if entry.seq <= facts.since_seq or entry.kind is EntryKind.PROMPT or calls > 1:
            break
        if entry.kind is EntryKind.AGENT:
            return entry
    return None


def prompt_seq(entries: Sequence[Entry]) -> int:
    return next((entry.seq for entry in reversed(entries) if entry.kind is EntryKind.PROMPT), 0)


def is_agents_own(facts: Facts, path: str) -> bool:
    """Says whether the agent created the file. Snapshots decide if they cover the file; otherwise
    the first tool call that mentions it does."""
    for change in facts.changes:
        if isinstance(step := change.what, FileStep) and step.path == path and step.known:
            return step.before is None
    name = paths.base_name(path)
    for entry in facts.entries:
        if entry.call is None:
            continue
        for diff in entry.call.diffs:
            if paths.same_file(diff.path, path) or diff.path.startswith(f"{path}/"):
                return diff.status in (FileStatus.WRITTEN, FileStatus.ADDED)
        if name in entry.call.arguments and not entry.call.mutates:
            return "mkdir " in entry.call.command
        if entry.result and name in entry.result.blamed:
            return False
    return False


def is_scratch(facts: Facts, path: str) -> bool:
    """Says whether the file is the agent's own experiment, and not part of the project."""
    if paths.is_temporary(path):
        return True
    if compiled(_SOURCE_FOLDER).search(path):
        return False
    name = paths.base_name(path)
    has_scratch_name = compiled(_SCRATCH_NAME).search(name) or (
        name.startswith("test") and not paths.in_test_folder(path)
    )
    scripts = (script for entry in facts.entries if entry.call for script in entry.call.scripts)
    was_run = any(paths.same_file(script, path) for script in scripts)
    return bool(has_scratch_name or was_run) and is_agents_own(facts, path)


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + more


_LONGEST_TEXT = 16_000
_LONGEST_SENTENCE = 600
_OUTPUT_FENCES = ("", "text", "txt", "console", "output")


def sentences(text: str, *, with_output: bool = False) -> list[str]:
    """Splits English or Chinese text into sentences, leaving out block quotes and fenced code.

    With `with_output`, fenced blocks that look like pasted output are kept.
    """
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}\n{text[-_LONGEST_TEXT // 2 :]}"
    found: list[str] = []
    fence: str | None = None
    for line in map(str.strip, text.replace("’", "'").split("\n")):
        if line.startswith(("```", "~~~")):
            fence = line.strip("`~ ") if fence is None else None
        elif line[:1] != ">" and (fence is None or (with_output and fence in _OUTPUT_FENCES)):
            found += compiled(
                r"(?<=[.!?])(?<!^\d\.)(?<!\.\.)(?<!e\.g\.)(?<!i\.e\.) |(?<=[。！？])"
            ).split(line)
    return [sentence[:_LONGEST_SENTENCE] for sentence in found if sentence]
