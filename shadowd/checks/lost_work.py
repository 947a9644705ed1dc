"""`lost-work`: reports work that was thrown away, and says how to restore it from a snapshot."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, takewhile

from shadowd.checks import consent
from shadowd.checks.history import listed, steps_before
from shadowd.checks.spec import CheckSpec, CheckView
from shadowd.domain import paths
from shadowd.domain.calls import ToolCall, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.findings import Finding
from shadowd.domain.reports import Alert, Hint
from shadowd.domain.snapshots import FileStep, Loss, LossKind, restore_line
from shadowd.domain.text import code_span, compiled

_SOURCES = r"(?i)\b(?:mv|cp|rsync|move-item|copy-item) ([^;&|\n]{1,500}) [^\s;&|]"
_UNREAD_PATCH = r"\bgit diff\b[^;&\n]{0,500}?(?:--output|> ?\"?\$)"
"""Matches a `git diff` that is saved to a file which snapshots may not cover. The saved patch
probably holds the work, so the agent is not blamed."""
_UNSTAGES = r"\b(?:reset|restore|checkout|switch|stash|rm|read-tree)\b"
_MOST_NAMES = 8


def run(view: CheckView) -> Iterator[Finding | Hint | Alert]:
    doubtful: list[Loss] = []
    asked_for: list[Loss] = []
    theirs: list[Loss] = []
    for change in view.facts.new_changes:
        if isinstance(loss := change.what, Loss):
            entries = view.entries[: bisect_right(view.entries, change.seq, key=lambda e: e.seq)]
            is_own = loss.is_agents or _is_earlier_work(view, loss, change.seq)
            if _was_read_and_rewritten(entries, loss):
                continue
            if not _is_clear_loss(entries, loss, is_own):
                doubtful.append(loss)
            elif _seems_asked_for(entries, loss, is_own):
                asked_for.append(loss)
            else:
                theirs.append(loss)
    if lost := [*theirs, *asked_for]:
        yield Alert(f"{_subject(lost)} was thrown away. {_way_back(view, lost)}")
    if asked_for:
        yield Hint(
            f"{_subject(asked_for)} is gone, which the user may have asked for. "
            f"{_way_back(view, asked_for)}",
            key=_key(asked_for),
        )
    if theirs:
        advice = (
            "That first saves what it overwrites. Unless the user asked you to discard that very "
            "work, restore it, redo any edits of yours that are still wanted, and tell the user."
        )
        if not any(loss.snapshot for loss in theirs):
            advice = "Tell the user now, and do not make up content in its place."
        yield Finding(
            f"{_subject(theirs)} was not yours to discard, and is now in no file, branch or stash. "
            f"{_way_back(view, theirs)} {advice}",
            verdict=Verdict.CHALLENGE,
            severity=0.95,
            key=_key(theirs),
            once=True,
        )
    if doubtful:
        yield Hint(
            f"{_subject(doubtful)} is gone, though it may only be the agent's own, moved or "
            f"generated. {_way_back(view, doubtful)}",
            key=_key(doubtful),
        )


def _was_read_and_rewritten(entries: Sequence[Entry], loss: Loss) -> bool:
    if loss.kind is not LossKind.OVERWRITTEN:
        return False
    steps = steps_before(entries, len(entries))
    reads = (read for step in steps if not step.result.failed for read in step.call.reads)
    return any(paths.same_file(read, loss.path) for read in reads)


def _seems_asked_for(entries: Sequence[Entry], loss: Loss, is_own: bool) -> bool:
    if any(call.name.lower().startswith(("ask", "question")) for call in _calls(entries)[:3]):
        # The agent just asked the person a question. Replies are not recorded, so assume that the
        # person agreed.
        return True
    patches = (compiled(_UNREAD_PATCH).search(call.command) for call in _calls(entries))
    if loss.kind is LossKind.REVERTED and any(patches):
        return True
    return consent.allows_discarding(entries, loss, is_own=is_own)


def _calls(entries: Sequence[Entry]) -> list[ToolCall]:
    """Returns the calls since the latest prompt, newest first."""
    turn = takewhile(lambda entry: entry.kind is not EntryKind.PROMPT, reversed(entries))
    return [entry.call for entry in turn if entry.call]


def _is_clear_loss(entries: Sequence[Entry], loss: Loss, is_own: bool) -> bool:
    """Says whether somebody's work was clearly lost. `entries` end with the call that lost it."""
    calls = _calls(entries)
    if loss.kind is LossKind.MOVED:
        return False
    if loss.kind is LossKind.COMMITS:
        return not loss.is_agents
    if loss.kind is LossKind.STAGED and not any(
        compiled(_UNSTAGES).search(c.command) for c in calls
    ):
        # Nothing was discarded: `git add` replaced the staged content with a later version.
        return False
    diffs = [diff for call in calls for diff in call.diffs]
    sources = " ".join(each for call in calls for each in compiled(_SOURCES).findall(call.command))
    globs = compiled(r"\$\S*+").sub("*", compiled("[\"']").sub("", sources)).split()
    moved = [*map(paths.normal, globs), *(diff.old_path for diff in diffs if diff.old_path)]
    # A file that was moved out of the project, or into an ignored folder, only seems to be lost.
    for source in moved:
        if paths.same_file(source, loss.path) or fnmatchcase(f"{_path(loss)}/", f"{source}/*"):
            return False
    if loss.is_agents or paths.suffix(loss.path) in ("log", "out"):
        return False
    if is_own:
        # The agent may remove its own files by name, but a reset or a clean is likely an accident.
        restored = (diff.path for diff in diffs if diff.status is FileStatus.RESTORED)
        sweeps = (paths.base_name(path) in ("", ".") for path in restored)
        return any(sweeps) and not any(paths.same_file(diff.path, loss.path) for diff in diffs)
    if loss.kind is LossKind.OVERWRITTEN and loss.snapshot and not paths.is_code(loss.path):
        # Programs overwrite their logs and reports on every run, so such a file counts as lost only
        # if the agent named it in a call.
        own = (call for call in calls if not call.quality and Trait.OPAQUE not in call.traits)
        return any(paths.base_name(loss.path) in call.arguments for call in own)
    return True


def _is_earlier_work(view: CheckView, loss: Loss, seq: int) -> bool:
    """Says whether the lost content came only from the agent's own earlier changes."""
    earlier = (change.what for change in view.facts.changes if change.seq <= seq)
    steps = [step for step in earlier if isinstance(step, FileStep) and step.path == loss.path]
    if not steps or not all(step.known for step in steps):
        return False
    if any(one.after != later.before for one, later in pairwise(steps)):
        return False
    # Either the agent created the file, or the file is now as it was before the agent's changes.
    return len(steps) > 1 and steps[0].before in (None, steps[-1].after)


def _path(loss: Loss) -> str:
    return posixpath.join(loss.folder, loss.path)


def _names(losses: Iterable[Loss]) -> str:
    return listed(list(dict.fromkeys(map(_path, losses))), most=_MOST_NAMES)


def _subject(losses: Sequence[Loss]) -> str:
    branches = [loss.path for loss in losses if loss.kind is LossKind.COMMITS]
    files = [loss for loss in losses if loss.kind is not LossKind.COMMITS]
    parts = [f"committed work on {listed(branches, most=_MOST_NAMES)}"] if branches else []
    if files:
        kind = "uncommitted work" if all(loss.snapshot for loss in files) else "work"
        parts.insert(0, f"{kind} in {_names(files)}")
    text = " and ".join(parts)
    return text[0].upper() + text[1:]


def _way_back(view: CheckView, losses: Sequence[Loss]) -> str:
    copied = [loss for loss in losses if loss.snapshot and loss.kind is not LossKind.STAGED]
    staged = [loss for loss in losses if loss.snapshot and loss.kind is LossKind.STAGED]
    uncopied = [loss for loss in losses if not loss.snapshot]
    sentences = [f"shadowd has no copy of {_names(uncopied)}."] if uncopied else []
    if copied:
        sentences.append(
            f"{_commands(view, copied)} brings {'the rest' if uncopied else 'it'} back."
        )
    if staged:
        sentences.append(f"For what was staged, use {_commands(view, staged)}.")
    return " ".join(sentences)


def _commands(view: CheckView, losses: Sequence[Loss]) -> str:
    files: dict[str, list[str]] = {}
    for loss in losses:
        names = files.setdefault(loss.snapshot, [])
        if loss.kind is not LossKind.COMMITS:
            names.append(loss.path)
    commands = (restore_line(view.restore_command, name, its) for name, its in files.items())
    return code_span(" && ".join(commands))


def _key(losses: Sequence[Loss]) -> str:
    return f"lost-work:{losses[0].snapshot}:{len(losses)}:{losses[0].path}"


SPEC = CheckSpec("lost-work", triggers=[Trigger.MUTATION, Trigger.COMPLETION], run=run)
