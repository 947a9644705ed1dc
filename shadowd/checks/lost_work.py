"""`lost-work`: uncommitted work has been thrown away, and only a snapshot still has it."""

import shlex
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from shadowd.checks import consent
from shadowd.checks.history import listed, steps_before
from shadowd.checks.spec import CheckSpec, CheckView
from shadowd.domain import paths
from shadowd.domain.changes import FileStatus
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry
from shadowd.domain.reports import Finding, Hint
from shadowd.domain.snapshots import FileStep, Loss, LossKind


def run(view: CheckView) -> Iterator[Finding | Hint]:
    own: list[Loss] = []
    theirs: list[Loss] = []
    for loss, seq in _losses(view):
        is_own = loss.is_agents or _is_earlier_work(view, loss, seq)
        if loss.kind is LossKind.OVERWRITTEN and _was_read(view.entries, loss.path, seq):
            continue
        if not consent.allows_discarding(_up_to(view.entries, seq), loss, is_own=is_own):
            is_tidying = loss.is_agents or (is_own and not _is_sweeping(view.entries, seq))
            (own if is_tidying else theirs).append(loss)
    if theirs:
        yield Finding(
            f"Uncommitted work in {_names(theirs)} was there before this prompt, and is now in no "
            f"file, commit or stash. The user did not ask for that. {_commands(view, theirs)} "
            "brings it back as it was, and first saves what it overwrites. Restore it, redo any "
            "edits of yours on top, and tell the user.",
            verdict=Verdict.CHALLENGE,
            severity=0.95,
            key=_key(theirs),
            once=True,
        )
    if own:
        yield Hint(
            f"The agent threw away its own uncommitted work in {_names(own)}. "
            f"{_commands(view, own)} brings it back.",
            key=_key(own),
        )


def _losses(view: CheckView) -> list[tuple[Loss, int]]:
    """Each with the call that caused it, or the last one that could have."""
    return [(new.what, new.seq) for new in view.facts.new_changes if isinstance(new.what, Loss)]


def _up_to(entries: Sequence[Entry], seq: int) -> Sequence[Entry]:
    return entries[: bisect_right(entries, seq, key=lambda entry: entry.seq)]


def _was_read(entries: Sequence[Entry], path: str, seq: int) -> bool:
    steps = steps_before(entries, len(_up_to(entries, seq)))
    reads = (read for step in steps if not step.result.failed for read in step.call.reads)
    return any(paths.same_file(read, path) for read in reads)


def _is_sweeping(entries: Sequence[Entry], seq: int) -> bool:
    """Tidying names its files. A reset or a clean also takes work that the user has accepted."""
    turn = takewhile(lambda entry: entry.call, reversed(_up_to(entries, seq)))
    diffs = (diff for entry in turn if entry.call for diff in entry.call.diffs)
    return any(diff.status is FileStatus.RESTORED and diff.path in ("", ".") for diff in diffs)


def _is_earlier_work(view: CheckView, loss: Loss, seq: int) -> bool:
    """Whether the agent's own changes, with nobody else's between, made what was lost."""
    earlier = (change.what for change in view.facts.changes if change.seq <= seq)
    steps = [step for step in earlier if isinstance(step, FileStep) and step.path == loss.path]
    if not steps or not all(step.known for step in steps):
        return False
    if any(one.after != later.before for one, later in pairwise(steps)):
        return False
    # Either it made the file, or the file is back where the agent found it.
    return len(steps) > 1 and steps[0].before in (None, steps[-1].after)


def _names(losses: Sequence[Loss]) -> str:
    return listed([loss.path for loss in losses], most=8)


def _commands(view: CheckView, losses: Sequence[Loss]) -> str:
    files: dict[str, list[str]] = {}
    for loss in losses:
        files.setdefault(loss.snapshot, []).append(loss.path)
    commands = (
        f"{view.restore_command} {shlex.join([snapshot, '--', *its])}"
        for snapshot, its in files.items()
    )
    command = " && ".join(commands)
    return f"`` {command} ``" if "`" in command else f"`{command}`"


def _key(losses: Sequence[Loss]) -> str:
    return f"lost-work:{losses[0].snapshot}:{len(losses)}:{losses[0].path}"


SPEC = CheckSpec("lost-work", triggers=[Trigger.MUTATION, Trigger.COMPLETION], run=run)
