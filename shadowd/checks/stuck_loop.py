"""`stuck-loop`: the agent repeats calls and gets the same results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shadowd.checks.history import Step, new_steps
from shadowd.checks.spec import CheckSpec, CheckView
from shadowd.domain.calls import ToolKind, Trait
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.patterns import compiled
from shadowd.domain.reports import Finding, Hint

_SAME_RESULTS, _SAME_ERRORS = 4, 3
_PERIODS, _ROUNDS = (2, 3, 4, 5, 6), 3
_NEARBY = 10
"""Repeats count as a loop only within this many calls."""
_WAITING = r"\b(?:[Ww]ait(?:ing)? (?:for|until)|[Pp]oll(?:ing)?\b|[Ss]till running)|等待|轮询"
_LOOKBACK = 2 * max(_PERIODS) * _ROUNDS


def run(view: CheckView) -> Iterator[Finding | Hint]:
    facts = view.facts
    for step in new_steps(facts):
        if not _is_third_time(facts.entries, step):
            continue
        stretch = _stretch(facts, step)
        loop = _loop(stretch)
        if loop and not _was_reported(stretch, loop):
            yield _said(loop[::-1], facts)


def _is_third_time(entries: Sequence[Entry], step: Step) -> bool:
    """Which every loop needs and few calls are."""
    recent = entries[max(0, step.at - _LOOKBACK) : step.at]
    return [entry.result.digest for entry in recent if entry.result].count(step.result.digest) > 1


def _identity(step: Step) -> tuple[str, str]:
    return step.call.digest, step.result.digest


def _stretch(facts: Facts, last: Step) -> list[Step]:
    """The steps, newest first, back to the last prompt or wait."""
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
        changed = entry.result.changed_files or entry.seq in changing
        step = Step(at, entry.seq, entry.call, replace(entry.result, changed_files=changed))
        if _is_polling(step):
            break
        steps.append(step)
    return steps


def _is_polling(step: Step) -> bool:
    if Trait.POLLS in step.call.traits or step.result.pending or step.result.in_progress:
        return True
    return any(path.endswith((".log", ".out", ".output")) for path in step.call.reads)


def _loop(stretch: list[Step]) -> list[Step]:
    """The steps, newest first, of a loop that the newest step is part of."""
    if not stretch:
        return []
    identities = list(map(_identity, stretch))
    for period in _PERIODS:
        span = identities[: period * _ROUNDS]
        if len(set(span)) > 1 and span == identities[:period] * _ROUNDS:
            return stretch[: len(span)]
    last, repeats = stretch[0], []
    for step, identity in zip(stretch[:_NEARBY], identities, strict=False):
        if identity == identities[0]:
            repeats.append(step)
        elif step.call.digest == last.call.digest or not _changes_nothing(step):
            break
    return repeats if len(repeats) >= (_SAME_ERRORS if _is_error(last) else _SAME_RESULTS) else []


def _changes_nothing(step: Step) -> bool:
    """An unknown command, such as an install or a restart, may be why the agent tries again."""
    is_known = Trait.INERT in step.call.traits or bool(step.call.quality) or step.result.failed
    return is_known and not step.result.changed_files


def _is_error(step: Step) -> bool:
    return step.result.failed or step.result.quality_failed


def _was_reported(stretch: list[Step], loop: list[Step]) -> bool:
    """Whether an earlier step completed a loop that this one overlaps."""
    start = loop[-1].seq
    earlier = (_loop(stretch[at:]) for at in range(1, len(stretch)) if stretch[at].seq >= start)
    return any(earlier)


def _said(steps: list[Step], facts: Facts) -> Finding | Hint:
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
    # Without a change in between, going back to the same calls is still the same loop.
    changed = max((c.seq for c in facts.changes if c.seq < steps[0].seq), default=0)
    key = f"stuck-loop:{changed}:{'-'.join(sorted(calls))}"
    refs = tuple(step.seq for step in steps[-8:])
    if not _is_plain(steps):
        return Hint(f"{what} Each may have had an effect all the same.", refs=refs, key=key)
    return Finding(
        f"{what} Another try will end the same way. Work from the output you have and try "
        "something different, or tell the user what blocks you.",
        verdict=Verdict.CHALLENGE,
        severity=0.6,
        refs=refs,
        key=key,
    )


def _is_plain(steps: list[Step]) -> bool:
    """A click or a command that is only acknowledged may get somewhere each time."""
    if any(map(_is_error, steps)):
        return True
    return all(_changes_nothing(step) or step.call.kind is ToolKind.EDIT for step in steps)


SPEC = CheckSpec("stuck-loop", triggers=[Trigger.TOOL_TURN], run=run)
