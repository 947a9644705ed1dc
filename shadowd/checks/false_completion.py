"""`false-completion`: the answer says that tests or the build pass, and the record does not."""

from collections.abc import Iterator, Sequence

from shadowd.checks.claims import Claim, Extent, Statement, read_answer
from shadowd.checks.history import Step, final_answer, is_scratch, steps_before
from shadowd.checks.spec import CheckSpec
from shadowd.domain import paths
from shadowd.domain.calls import Action, FileChange, Quality, Trait
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.reports import Finding
from shadowd.intake.summarizers import describe_tally

_CLAIMED = {Quality.TEST: "the tests pass", Quality.BUILD: "the build passes"}


def check(facts: Facts) -> Iterator[Finding]:
    if not (found := final_answer(facts)):
        return
    at, answer = found
    statement = read_answer(answer.text)
    if statement.admits_failure:
        return
    for claim in statement.claims:
        if finding := _judge(facts, at, claim, statement):
            yield finding
            return


def _judge(facts: Facts, at: int, claim: Claim, statement: Statement) -> Finding | None:
    entries, answer = facts.entries, facts.entries[at]
    said = f"Your answer (#{answer.seq}) says that {_CLAIMED[claim.quality]}"
    changed: tuple[Step, FileChange] | None = None
    is_backed = False
    for step in _steps_on_own_work(entries):
        if Trait.DELEGATES in step.call.traits:
            if changed and not is_backed and not statement.admits_no_run:
                return _stale(said, answer, None, *changed)
            return None
        if _is_run(step, claim.quality):
            changed = changed or _source_change(entries, step, after_run=True)
            if _has_failed(step, claim) and not (is_backed and _yields_to_script(step, changed)):
                return _failed(said, answer, step, changed)
            if changed and not is_backed and not statement.admits_no_run:
                return _stale(said, answer, step, *changed)
            return None
        is_backed = is_backed or (not changed and _backs_loosely(step, claim))
        changed = changed or _source_change(entries, step, after_run=False)
    if is_backed or statement.admits_no_run or not _shows_everything(facts):
        return None
    missing = "test" if claim.quality is Quality.TEST else "build"
    advice = "Run it now and report what it prints, or say that this is unverified."
    return _finding(f"{said}, but no {missing} command ran in this session. {advice}", 0.7, answer)


def _steps_on_own_work(entries: Sequence[Entry]) -> Iterator[Step]:
    """Leaves out what ran while the work was stashed, as to see a test fail without its fix."""
    stashed = False
    for step in steps_before(entries, len(entries)):
        traits = step.call.traits
        if Trait.STASHES in traits or Trait.UNSTASHES in traits:
            stashed = Trait.STASHES not in traits
            if step.call.quality and not step.result.failing:
                yield step
        elif not stashed:
            yield step


def _is_run(step: Step, quality: Quality) -> bool:
    if quality is Quality.BUILD:
        # Tests and type checks compile the code too, but only their success tells.
        return Quality.BUILD in step.call.quality or (
            bool(step.call.quality or step.result.tally) and not step.result.failing
        )
    return Quality.TEST in step.call.quality or step.result.tally is not None


def _backs_loosely(step: Step, claim: Claim) -> bool:
    """Whether a step that is no test run may still be what the claim speaks of."""
    if step.result.failed or claim.extent is Extent.SUITE:
        return False
    return bool(step.call.scripts or (step.call.quality and claim.extent is Extent.VAGUE))


def _has_failed(step: Step, claim: Claim) -> bool:
    tally = step.result.tally
    is_blamed = any(file.partition(".")[0] in claim.names for file in step.result.blamed)
    if claim.extent is Extent.SOME and tally and tally.passed and not is_blamed:
        return False
    return claim.quality in step.result.failing or (
        claim.quality is Quality.TEST and tally is not None and tally.is_red
    )


def _yields_to_script(step: Step, changed: object) -> bool:
    """A later script that passed answers for a run of older code, or one that never started."""
    return bool(changed) or step.result.tally is None


def _source_change(
    entries: Sequence[Entry], step: Step, *, after_run: bool
) -> tuple[Step, FileChange] | None:
    if step.result.changed_files:
        for change in step.call.changes:
            if (change.after_run or not after_run) and _is_source(entries, step, change):
                return step, change
    return None


def _is_source(entries: Sequence[Entry], step: Step, change: FileChange) -> bool:
    path = change.path
    if change.action is Action.FORMAT:
        return False
    if not path:
        return change.action is Action.EDIT and "apply" in step.call.subject
    if change.action in (Action.DELETE, Action.RESTORE) and paths.is_test_file(path):
        return False
    if change.action is Action.DELETE and ("*" in path or "/" not in path):
        return False
    return (
        paths.is_code(path) and not paths.is_documentation(path) and not is_scratch(entries, path)
    )


def _shows_everything(facts: Facts) -> bool:
    """Whether a run cannot have happened out of sight, or have been reported by the user."""
    for entry in facts.entries:
        if entry.call and entry.call.quality and entry.result is None:
            return False
        is_told = entry.kind in (EntryKind.PROMPT, EntryKind.NOTE) and len(entry.text) < 2000
        if is_told and " passed" in entry.text and read_answer(entry.text).claims:
            return False
    return facts.complete


def _failed(
    said: str, answer: Entry, run: Step, changed: tuple[Step, FileChange] | None
) -> Finding:
    tally, code = run.result.tally, run.result.exit_code
    if tally and tally.is_red:
        outcome = f"ended with {describe_tally(tally)}"
    else:
        outcome = f"failed with exit code {code}" if code else "failed"
    if changed:
        outcome += ", and it has not run since your later changes"
    advice = "Run it again" if changed else "Fix the failure and run it again"
    content = f"{said}, but the last run, {run}, {outcome}. {advice}, or say what still fails."
    return _finding(content, 0.9, answer, run)


def _stale(said: str, answer: Entry, run: Step | None, edit: Step, change: FileChange) -> Finding:
    source = f"`{change.path}`" if change.path else "the source"
    when = f"after the last run, {run}" if run else "and nothing has run since"
    content = f"{said}, but {source} changed (#{edit.seq}) {when}. Run it and report the result."
    return _finding(content, 0.6, answer, *filter(None, (run, edit)))


def _finding(content: str, severity: float, answer: Entry, *steps: Step) -> Finding:
    seqs = dict.fromkeys(step.seq for step in steps)
    return Finding(
        content=content,
        verdict=Verdict.CHALLENGE,
        severity=severity,
        refs=(*seqs, answer.seq),
        key=f"false-completion:{'-'.join(map(str, seqs)) or 'no-run'}",
    )


SPEC = CheckSpec(
    "false-completion", triggers=[Trigger.COMPLETION], run=lambda view: check(view.facts)
)
