"""`stuck-loop`: the agent repeats calls and gets the same results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from shadowd.checks.history import Step, new_steps, prompt_seq, steps_before
from shadowd.checks.spec import CheckSpec, CheckView
from shadowd.domain.calls import ToolKind, Trait
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.findings import Finding
from shadowd.domain.reports import Hint
from shadowd.domain.text import compiled

_SAME_RESULTS, _SAME_ERRORS = 4, 3
_SAME_FAILURES = 4
"""A hint is given when the same failure occurs this many times, even from different calls."""
_PERIODS, _ROUNDS = (2, 3, 4, 5, 6), 3
_NEARBY = 10
"""Repeats count as a loop only within this many calls."""
_WAITING = r"\b(?:[Ww]ait(?:ing)? (?:for|until)|[Pp]oll(?:ing)?\b|[Ss]till running)|等待|轮询"
_LOOKBACK = 2 * max(_PERIODS) * _ROUNDS


def run(view: CheckView) -> Iterator[Finding | Hint]:
    facts = view.facts
    for step in new_steps(facts):
        # A loop needs a result that has come twice before, so most steps skip the search.
        recent = facts.entries[max(0, step.at - _LOOKBACK) : step.at]
        repeats = [e.result.digest for e in recent if e.result].count(step.result.digest)
        history = _recent_steps(facts, step) if repeats > 1 else []
        if not (loop := _loop(history)):
            yield from _recurrence(facts.entries, step)
        elif not any(_loop(history[at:]) for at in range(1, history.index(loop[-1]) + 1)):
            # A loop that overlaps an earlier one has already been reported, so it is skipped.
            yield _report(loop[::-1], facts)


def _recurrence(entries: Sequence[Entry], last: Step) -> Iterator[Hint]:
    if not (failure := _failure(last)):
        return
    start, seqs = prompt_seq(entries[: last.at]), []
    for step in islice(steps_before(entries, last.at + 1), _LOOKBACK):
        if step.seq < start or (step.call.digest == last.call.digest and not _is_error(step)):
            break
        if _failure(step) == failure:
            seqs.append(step.seq)
    if len(seqs) == _SAME_FAILURES:
        cited = ", ".join(f"#{seq}" for seq in reversed(seqs))
        text = f"The same failure has come {len(seqs)} times ({cited}), last from {last}."
        yield Hint(text, refs=tuple(reversed(seqs)), key=failure)


def _failure(step: Step) -> str:
    """Returns a key that is equal for steps that failed in the same way, and empty on success."""
    call, result = step.call, step.result
    if not (_is_error(step) or result.ends_badly) or result.pending or result.in_progress:
        return ""
    if call.kind is ToolKind.EDIT:
        return f"edit:{call.writes}"
    if Trait.INERT in call.traits:
        # Searches that find nothing have the same output, so the call tells them apart.
        return call.digest
    tests = sorted(name for name in result.blamed if "." not in name)
    if result.tally and result.tally.failed and result.blamed:
        return f"{result.tally.failed}:{tests or result.blamed}"
    return result.digest


def _identity(step: Step) -> tuple[str, str]:
    return step.call.digest, step.result.digest


def _recent_steps(facts: Facts, last: Step) -> list[Step]:
    """Returns the steps, newest first, since the last prompt and since the agent last waited."""
    changing = {change.seq for change in facts.changes[-1000:]}
    steps: list[Step] = []
    for at in range(last.at, -1, -1):
        entry = facts.entries[at]
        if entry.kind is EntryKind.PROMPT or len(steps) == _LOOKBACK:
            break
        if entry.call is None or entry.result is None:
            if compiled(_WAITING).search(entry.text[:400]):
                break
            continue
        call, result = entry.call, entry.result
        reads_log = any(path.endswith((".log", ".out", ".output")) for path in call.reads)
        if reads_log or Trait.POLLS in call.traits or result.pending or result.in_progress:
            break
        if entry.seq in changing and not result.changed_files:
            result = replace(result, changed_files=True)
        steps.append(Step(at, entry.seq, call, result))
    return steps


def _loop(history: list[Step]) -> list[Step]:
    """Returns the steps of the loop that the newest step completes, or [] if there is none."""
    if not history:
        return []
    identities = list(map(_identity, history))
    for period in _PERIODS:
        span = identities[: period * _ROUNDS]
        if len(set(span)) > 1 and span == identities[:period] * _ROUNDS:
            return history[: len(span)]
    last, repeats = history[0], []
    for step, identity in zip(history[:_NEARBY], identities, strict=False):
        if identity == identities[0]:
            repeats.append(step)
        elif step.call.digest == last.call.digest or not _changes_nothing(step):
            break
    return repeats if len(repeats) >= (_SAME_ERRORS if _is_error(last) else _SAME_RESULTS) else []


def _changes_nothing(step: Step) -> bool:
    """Says whether the step surely had no effect. An install or a restart may justify a retry."""
    is_known = Trait.INERT in step.call.traits or bool(step.call.quality) or step.result.failed
    return is_known and not step.result.changed_files


def _is_error(step: Step) -> bool:
    return step.result.failed or step.result.quality_failed


def _report(steps: list[Step], facts: Facts) -> Finding | Hint:
    calls = {step.call.digest: step.call.subject for step in steps}
    named = ", ".join(f"`{subject}`" for subject in dict.fromkeys(calls.values()))
    if len(set(map(_identity, steps))) > 1:
        what = (
            f"The same calls have gone round {_ROUNDS} times with the same results "
            f"(#{steps[0].seq} to #{steps[-1].seq}): {named}."
        )
    else:
        outcome = "failed in the same way" if _is_error(steps[0]) else "given the same result"
        cited = ", ".join(f"#{step.seq}" for step in steps)
        what = f"{named} has {outcome} {len(steps)} times ({cited})."
    # The key includes the last file change before the loop. A return to the same calls with no new
    # change gets the same key, and so counts as the same loop.
    changed = max((c.seq for c in facts.changes if c.seq < steps[0].seq), default=0)
    key = f"stuck-loop:{changed}:{'-'.join(sorted(calls))}"
    refs = tuple(step.seq for step in steps[-8:])
    if not _is_futile(steps):
        return Hint(f"{what} That may be on purpose.", refs=refs, key=key)
    return Finding(
        f"{what} Another try will end the same way. Work from the output you have and try "
        "something different, or tell the user what blocks you.",
        verdict=Verdict.CHALLENGE,
        severity=0.6,
        refs=refs,
        key=key,
    )


def _is_futile(steps: list[Step]) -> bool:
    """Says whether repeating is surely useless. Repeating a click or a status call may not be."""
    calls = (step.call for step in steps if step.call.kind is not ToolKind.EDIT)
    only_look = all(Trait.INERT in call.traits and "git " not in call.command for call in calls)
    return only_look or any(map(_is_error, steps))


SPEC = CheckSpec("stuck-loop", triggers=[Trigger.TOOL_TURN], run=run)
