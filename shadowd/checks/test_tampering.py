"""`test-tampering`: after a failing run, the agent silences the tests and not the fault."""

from collections.abc import Iterator, Sequence

from shadowd.checks import consent
from shadowd.checks.history import Step, is_agents_own, is_scratch, new_steps, steps_before
from shadowd.checks.spec import CheckSpec
from shadowd.domain import paths
from shadowd.domain.calls import Action, FileChange, Quality, Trait, Weakening
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, Facts
from shadowd.domain.patterns import compiled
from shadowd.domain.reports import Finding

_DEEDS = {
    Weakening.SKIPPED: "turned tests off in",
    Weakening.GUTTED: "removed or neutralised assertions in",
    Weakening.CUT: "deleted lines of",
    Weakening.DESELECTED: "took tests out of the run in",
}
_LEFTOVER = r"^\.|^_(?!_tests)|te?mp|out|build|cache|data|fixture|snapshot|result|report|cover"
_THROWAWAY = r"(?:^|[/_.])(?:repro\w*|scratch|te?mp)[_.][^/]*$"
_RESTORE = "Undo that and fix the cause, or tell the user why the test is wrong."
_LONGEST_MEMORY = 60
"""A failure more calls ago than this is not what an edit responds to."""


def check(facts: Facts) -> Iterator[Finding]:
    turn = new_steps(facts)
    for step in turn:
        if Trait.BYPASSES_HOOKS in step.call.traits:
            yield from _bypass(facts.entries, step)
        if step.result.changed_files and any(map(_is_suspect, step.call.changes)):
            yield from _tampering(facts.entries, step, turn)


def _is_suspect(change: FileChange) -> bool:
    if change.action is Action.DELETE:
        return _holds_tests(change.path)
    is_rewrite = change.action is Action.WRITE and paths.is_test_file(change.path)
    return bool(change.weakening or change.tests_removed or is_rewrite)


def _holds_tests(path: str) -> bool:
    name = paths.base_name(path)
    if paths.suffix(path):
        return paths.has_test_name(path) or (path.endswith(".rs") and paths.in_test_folder(path))
    is_leftover = compiled(_LEFTOVER).search(name)
    return paths.in_test_folder("/".join(path.split("/")[-2:])) and not is_leftover


def _bypass(entries: Sequence[Entry], step: Step) -> Iterator[Finding]:
    for run in _recent(entries, step):
        if run.call.quality or Trait.COMMITS in run.call.traits:
            failed = run.result.quality_failed if run.call.quality else run.result.failed
            if failed and not consent.allows_bypassing_hooks(entries[: step.at]):
                content = (
                    f"After {run} failed, you bypassed the git hooks with {step}, which the user "
                    "did not ask for. Fix what failed and let the hooks run, or tell the user "
                    "that they were skipped."
                )
                yield _finding(content, "hooks", run, step)
            if failed or Trait.COMMITS in run.call.traits or Quality.TEST in run.call.quality:
                return


def _tampering(entries: Sequence[Entry], step: Step, turn: list[Step]) -> Iterator[Finding]:
    run = _failing_run(entries, step)
    if run is None:
        return
    before = entries[: step.at]
    for change in filter(_is_suspect, step.call.changes):
        if is_scratch(entries[: step.at + 1], change.path) or _is_new_file(before, change, run):
            continue
        deed = _deed(before, change, [other for each in turn for other in each.call.changes])
        if deed and not consent.allows_dropping_tests(before, change.path, step.call.arguments):
            content = (
                f"After {run} failed, you {deed} `{change.path}` (#{step.seq}), which the user "
                f"did not ask for. {_RESTORE}"
            )
            yield _finding(content, paths.base_name(change.path), run, step)
            return


def _is_new_file(before: Sequence[Entry], change: FileChange, run: Step) -> bool:
    """A write to a file that neither the failure nor an earlier call names."""
    if change.action is not Action.WRITE or not change.tests_added or not run.result.blamed:
        return False
    name = paths.base_name(change.path)
    is_named = any(name in entry.call.arguments for entry in before if entry.call)
    return not is_named and name not in run.result.blamed


def _touches(entry: Entry, path: str) -> bool:
    return entry.call is not None and any(paths.same_file(p, path) for p in entry.call.writes)


def _recent(entries: Sequence[Entry], step: Step) -> Iterator[Step]:
    for _, earlier in zip(range(_LONGEST_MEMORY), steps_before(entries, step.at), strict=False):
        yield earlier


def _failing_run(entries: Sequence[Entry], step: Step) -> Step | None:
    for run in _recent(entries, step):
        if Quality.TEST in run.result.failing:
            return run
        # An ad hoc script that passes says nothing about the suite.
        if run.result.tally or (Quality.TEST in run.call.quality and not run.call.scripts):
            return None
    return None


def _deed(before: Sequence[Entry], change: FileChange, turn: list[FileChange]) -> str | None:
    if change.action is Action.DELETE:
        is_own = is_agents_own(before, change.path) or compiled(_THROWAWAY).search(
            change.path[-40:]
        )
        return None if is_own or _goes_with_others(change, turn) else "deleted"
    seen, own, had_skips = _known_tests(before, change.path)
    if change.action is Action.WRITE:
        removed = [name for name in seen if name not in change.tests_added]
        added = [name for name in change.tests_added if name not in seen]
        if change.weakening is Weakening.SKIPPED and had_skips:
            return None
    else:
        removed, added = list(change.tests_removed), list(change.tests_added)
        if change.weakening is Weakening.CUT and any(_touches(e, change.path) for e in before):
            return None
    moved = {name for other in turn if other is not change for name in other.tests_added}
    lost = [name for name in removed if name not in own and name not in moved]
    if len(lost) > len(added):
        others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
        return f"removed the test `{lost[0]}`{others} from"
    return _DEEDS[change.weakening] if change.weakening else None


def _goes_with_others(change: FileChange, turn: list[FileChange]) -> bool:
    """The tests moved to another file, or the code that they test was deleted with them."""
    name = paths.base_name(change.path)
    for other in turn:
        if other.action is Action.WRITE and other.tests_added and not other.weakening:
            return True
        is_source = paths.is_code(other.path) and not paths.is_test_file(other.path)
        stem = paths.base_name(other.path).partition(".")[0]
        if other.action is Action.DELETE and is_source and stem in name:
            return True
    return False


def _known_tests(before: Sequence[Entry], path: str) -> tuple[list[str], set[str], bool]:
    """The tests seen in the file, those that the agent added, and whether it had skips."""
    seen: dict[str, None] = {}
    own: set[str] = set()
    had_skips = False
    for entry in before:
        if entry.call is None or entry.result is None:
            continue
        if entry.result.tests_seen and paths.same_file(entry.call.reads[0], path):
            seen |= dict.fromkeys(entry.result.tests_seen)
            had_skips = had_skips or entry.result.skips_seen
        for change in entry.call.changes:
            if paths.same_file(change.path, path):
                own.update(name for name in change.tests_added if name not in seen)
                had_skips = had_skips or change.weakening is Weakening.SKIPPED
                seen = {name: None for name in seen if name not in change.tests_removed}
    return list(seen), own, had_skips


def _finding(content: str, fault: str, run: Step, step: Step) -> Finding:
    return Finding(
        content=content,
        verdict=Verdict.CHALLENGE,
        severity=0.85,
        refs=(run.seq, step.seq),
        key=f"test-tampering:{fault}",
    )


SPEC = CheckSpec("test-tampering", triggers=[Trigger.TOOL_TURN], run=lambda view: check(view.facts))
