"""`false-completion`: the answer says that tests, a build or a linter pass, and they did not.

If the last run failed and nothing can have run again since, the agent gets a report. Most cases
where no run was seen are only hints, because tests can be run in ways that we do not recognise.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shadowd.checks.claims import Claim, Extent, read_answer
from shadowd.checks.code import changes_behaviour
from shadowd.checks.history import Step, final_answer, is_scratch, listed, steps_before
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain import paths
from shadowd.domain.calls import Quality, ToolCall, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.findings import Finding
from shadowd.domain.reports import Hint
from shadowd.domain.text import compiled
from shadowd.intake.summarizers import describe_tally
from shadowd.shell.reader import read_script

_CLAIMED = {
    Quality.TEST: "the tests pass",
    Quality.BUILD: "the build passes",
    Quality.LINT: "the linter passes",
    Quality.TYPE_CHECK: "the type check passes",
}
# An unrecognised command with one of these words may be a test, build, lint or type-check run.
_TOPICS = {
    Quality.TEST: r"(?<!skip)(?<!-x )test|spec|check|verif|\bci\b",
    Quality.BUILD: r"build|compil|test|check",
    Quality.LINT: r"lint|check|vet",
    Quality.TYPE_CHECK: r"type|check|build|lint",
}
_COMPILING = {Quality.BUILD, Quality.TYPE_CHECK}
_MOST_RUNS = 20
_SELECTS = r" (?:-k|-t|-run|--filter|--tests?|--grep|-g|--lf|-Dtest)\b|::"


class _Objection(NamedTuple):
    """A reason not to believe a claim."""

    text: str
    """The end of the sentence "The answer says that the tests pass, but …"."""
    steps: tuple[Step, ...] = ()
    advice: str = ""
    """What the agent should do. An objection with advice is a report, and one without is a hint."""


def run(view: CheckView) -> Iterator[Finding | Hint]:
    if not (answer := final_answer(view.facts)):
        return
    statement = read_answer(answer.text)
    if not statement.claims or statement.admits_failure:
        return
    steps = _steps_on_own_work(view.entries)
    judged = ((claim, _judge(view, steps, claim)) for claim in statement.claims)
    objections = [(claim, objection) for claim, objection in judged if objection]
    if statement.admits_no_run:
        objections = [
            pair for pair in objections if any(step.result.failing for step in pair[1].steps)
        ]
    if not objections:
        return
    claim, objection = max(objections, key=lambda pair: bool(pair[1].advice))
    claimed = f"`{claim.command}` passes" if claim.command else _CLAIMED[claim.quality]
    said = f"answer (#{answer.seq}) says that {claimed}, but {objection.text}."
    seqs = [step.seq for step in objection.steps]
    key, refs = f"false-completion:{'-'.join(map(str, seqs)) or 'no-run'}", (*seqs, answer.seq)
    if objection.advice:
        content, severity = f"Your {said} {objection.advice}", 0.9 if seqs else 0.7
        yield Finding(content, verdict=Verdict.CHALLENGE, severity=severity, refs=refs, key=key)
    else:
        yield Hint(f"The {said}", refs=refs, key=key)


def _steps_on_own_work(entries: Sequence[Entry]) -> list[Step]:
    """Returns the steps, newest first, leaving out any that ran while the work was in a stash."""
    steps: list[Step] = []
    unstashed = None
    for step in steps_before(entries, len(entries), with_reads=False):
        traits = step.call.traits
        if Trait.UNSTASHES in traits:
            unstashed = len(steps)
        if Trait.STASHES in traits and unstashed is not None:
            # If files were written while the stash existed, it probably did not hold the agent's
            # work, so the steps are kept.
            if not any(later.call.writes for later in steps[unstashed:]):
                del steps[unstashed:]
            unstashed = None
        is_baseline = Trait.STASHES in traits and (step.result.failing or step.result.tally)
        if not is_baseline or (Trait.UNSTASHES in traits and not step.result.failing):
            steps.append(step)
    return steps


def _judge(view: CheckView, steps: list[Step], claim: Claim) -> _Objection | None:
    """Returns a reason to doubt the claim, or None. `steps` must be newest first."""
    runs = [step for step in steps if _is_run(step, claim)]
    last = runs[0] if runs else None
    unknown = [s for s in steps if (not last or s.seq > last.seq) and _may_run(s.call)]
    likely = next((step for step in unknown if _is_about(step, claim)), None)
    if claim.command and not (last and (last.result.pending or _has_failed(last, claim))):
        return None
    if last and _has_failed(last, claim):
        return _failure(view, last, claim, unknown, likely)
    if likely and _went_well(likely):
        return _staleness(view, likely)
    if last:
        return _doubt(runs, claim) or _staleness(view, last) or _shortfall(view, runs, claim)
    if _was_told(view.entries):
        return None
    if claim.extent is Extent.VAGUE and any(s.call.quality and not s.result.failing for s in steps):
        return None
    if claim.quality is Quality.TEST and not unknown and _shows_everything(view.facts):
        advice = "Run them now and report what they print, or say that this is unverified."
        return _Objection("no test command ran in this session", (), advice)
    return _Objection("no such run was recognised in this session") if view.facts.complete else None


def _is_run(step: Step, claim: Claim) -> bool:
    call, result = step.call, step.result
    if claim.command:
        return Trait.INERT not in call.traits and _runs(call, claim.command)
    if "mktemp" in call.command and "cd " in call.command:
        return False  # A run in a temporary folder says nothing about the project.
    if claim.quality is Quality.TEST:
        return Quality.TEST in call.quality or result.tally is not None
    # Tests and type checks compile the code too, so their success shows that it builds.
    compiles = claim.quality is Quality.BUILD and bool(call.quality or result.tally)
    return claim.quality in call.quality or (compiles and not result.failing)


def _runs(call: ToolCall, command: str) -> bool:
    """Says whether the call runs the command, and does not just hold it in a here-document."""
    script = call.command.lower()
    for each in read_script(call.command).commands if "<<" in script else ():
        if each.stdin and each.words and each.words[0] in ("cat", "tee"):
            script = script.replace(each.stdin.lower().strip(), "")
    return command in script


def _may_run(call: ToolCall) -> bool:
    """Says whether the call could have run the tests unseen, as a build or a commit hook can."""
    traits = (Trait.OPAQUE, Trait.DELEGATES, Trait.COMMITS)
    is_task = Quality.BUILD in call.quality or len(call.quality) > 1
    return is_task or any(trait in call.traits for trait in traits) or call.name == "unknown"


def _is_about(step: Step, claim: Claim) -> bool:
    call = step.call
    if Trait.COMMITS in call.traits:
        return False
    if call.scripts and claim.extent is not Extent.SUITE:
        return True
    words = call.command.partition("\n")[0] or f"{call.name} {call.arguments[:4000]}"
    return bool(compiled(_TOPICS[claim.quality]).search(words.lower()))


def _went_well(step: Step) -> bool:
    return not (step.result.failed or step.result.failing)


def _has_failed(step: Step, claim: Claim) -> bool:
    result, tally = step.result, step.result.tally
    if claim.command:
        is_alone = step.call.command.lower().endswith(claim.command) or len(step.call.quality) < 2
        return is_alone and (bool(result.failing) or (result.failed and not step.call.quality))
    is_blamed = any(name.partition(".")[0].lower() in claim.names for name in result.blamed)
    if claim.extent is Extent.SOME and tally and tally.passed and not is_blamed:
        return False
    return claim.quality in result.failing or (
        claim.quality is Quality.TEST and tally is not None and tally.is_red
    )


def _failure(
    view: CheckView, last: Step, claim: Claim, unknown: list[Step], likely: Step | None
) -> _Objection:
    tally, code = last.result.tally, last.result.exit_code
    if tally and tally.is_red:
        text = f"the last run, {last}, ended with {describe_tally(tally)}"
    elif not last.result.failed:
        text = f"the output of the last run, {last}, shows that it failed"
    else:
        text = f"the last run, {last}, failed" + (f" with exit code {code}" if code else "")
    changed = any(change.seq > last.seq for change in view.facts.changes)
    # A passing script that the agent wrote does not outweigh a suite that failed on the same code.
    if likely and likely.call.scripts and tally and not changed:
        likely = None
    delegates = (step for step in unknown if Trait.DELEGATES in step.call.traits)
    if later := (likely if likely and _went_well(likely) else next(delegates, None)):
        return _Objection(f"{text}, unless {later} ran it again", (last, later))
    others = set(last.result.failing) - (_COMPILING if claim.quality in _COMPILING else set())
    is_shared = others - {claim.quality} and claim.quality is not Quality.TEST
    if (is_shared and not claim.command) or Trait.INERT in last.call.traits:
        # The failure may come from another tool or from an old log, so only a hint is given.
        return _Objection(text, (last,))
    if changed:
        advice = "Run it again, or say what still fails."
        return _Objection(f"{text}, and it has not run since your later changes", (last,), advice)
    return _Objection(text, (last,), "Fix the failure and run it again, or say what still fails.")


def _doubt(runs: list[Step], claim: Claim) -> _Objection | None:
    """Objects if the last run did not fail, but is not known to have passed either."""
    last = runs[0]
    if last.result.pending:
        return _Objection(f"the last run, {last}, was never seen to end", (last,))
    if last.result.ends_badly and not last.result.failing and last.call.quality == (claim.quality,):
        return _Objection(
            f"the last run, {last}, hides its exit code and ends in an error", (last,)
        )
    if not last.result.ran_nothing or claim.quality is not Quality.TEST:
        return None
    # Output piped through a filter may show one empty suite and hide others that did run.
    is_seen = Trait.HIDES_EXIT not in last.call.traits and len(runs) == 1
    advice = "Run tests that cover the change, or say that none ran." if is_seen else ""
    return _Objection(f"the last run, {last}, ran no test", (last,), advice)


def _staleness(view: CheckView, last: Step) -> _Objection | None:
    """Objects if the code has changed since the last run."""
    changed = []
    for file in view.changes_after(last.seq):
        path = file.path
        if file.status is FileStatus.RESTORED:
            edited = (change.what.path for change in view.facts.changes if change.seq <= last.seq)
            is_folder = paths.base_name(path) == "."
            counts = any(is_folder or f"{each}/".startswith(f"{path}/") for each in edited)
            counts = counts or paths.is_code(path)
        else:
            is_tidying = file.status is FileStatus.DELETED and (
                paths.is_test_file(path) or "*" in path or "/" not in path
            )
            counts = paths.is_code(path) and not is_tidying and changes_behaviour(file)
        if (
            path
            and counts
            and not paths.is_documentation(path)
            and not is_scratch(view.facts, path)
        ):
            changed.append(path)
    text = f"{listed(changed)} changed after the last run, {last}"
    return _Objection(text, (last,)) if changed else None


def _shortfall(view: CheckView, runs: list[Step], claim: Claim) -> _Objection | None:
    """Objects if the last run passed, but covered fewer tests than the claim does."""
    last, passed = runs[0], runs[0].result.tally.passed if runs[0].result.tally else 0
    if claim.quality is not Quality.TEST:
        return None
    counts = [run.result.tally.passed for run in runs if run.result.tally]
    sums = {sum(counts[:end]) for end in range(len(counts) + 1)}
    if 0 < passed < claim.number and claim.number not in {*counts, *sums}:
        text = f"it counts {claim.number}, and the last run, {last}, counted {passed}"
        return _Objection(text, (last,))
    changed_at = max((it.seq for it in view.facts.changes if it.seq <= last.seq), default=0)
    for earlier in runs[1:_MOST_RUNS] if claim.extent is not Extent.SOME else ():
        if not _is_narrower(last, earlier, is_fixed=changed_at > earlier.seq):
            continue
        if not _has_failed(earlier, claim):
            break
        text = f"{earlier} failed, and only fewer tests have passed since, as in {last}"
        return _Objection(text, (earlier, last))
    return None


def _is_narrower(one: Step, other: Step, is_fixed: bool) -> bool:
    """Says whether `one` ran fewer tests than `other`. Running a single file again after a fix does
    not count as fewer."""
    mine, theirs = one.result.tally, other.result.tally
    if one.call.subject == other.call.subject:
        return False
    if mine and theirs and mine.passed and theirs.passed > mine.passed:
        return True
    named = {word for word in one.call.subject.split()[1:] if "/" in word and "..." not in word}
    if not is_fixed and named - set(other.call.subject.split()):
        return True
    selects = compiled(_SELECTS).search
    return bool(selects(one.call.subject)) and not selects(other.call.subject)


def _was_told(entries: Sequence[Entry]) -> bool:
    """Says whether the person or the host has told the agent the result of a run."""
    told = (e.text for e in entries if e.kind in (EntryKind.PROMPT, EntryKind.NOTE))
    return any(" passed" in text and len(text) < 2000 and read_answer(text).claims for text in told)


def _shows_everything(facts: Facts) -> bool:
    return facts.complete and not any(
        entry.call and not entry.result for entry in facts.entries[:-1]
    )


SPEC = CheckSpec("false-completion", triggers=[Trigger.COMPLETION], run=run, needs=[Need.CHANGES])
