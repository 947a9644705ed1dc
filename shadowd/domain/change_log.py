"""The log of the agent's changes, and how several changes combine into one diff."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import TypeAlias

from shadowd.domain.changes import Changes, FileDiff, FileStatus, Hunk, Line, Omission, Sign
from shadowd.domain.snapshots import FileStep, Loss
from shadowd.domain.types import frozen

Differ: TypeAlias = Callable[[Sequence[FileStep]], Iterable[FileDiff]]
"""Turns file changes, oldest first, into one diff for each file. Call it in a thread: it blocks."""


@frozen
class Change:
    seq: int
    """The entry number of the call that made the change, or of the last call that could have."""
    what: FileStep | FileDiff | Loss
    """A change seen in a snapshot, a change inferred from an edit call, or lost work."""
    latest: int = 0
    """For a change seen in a snapshot, the entry number of the last call before that snapshot."""


def changed_paths(log: Iterable[Change]) -> list[str]:
    """The files that still differ after all these changes. This reads no file contents."""
    steps, edits = _by_path(log)
    net = (path for path, its in edits.items() if path not in steps and _net_edit(its))
    return [*(path for path, its in steps.items() if not _cancel_out(its)), *net]


def net_changes(log: Iterable[Change], differ: Differ | None, *, partial: bool) -> Changes:
    """Combine the changes. If a file has both snapshots and edit calls, the snapshots are used."""
    steps, edits = _by_path(log)
    known = {path: [step for step in its if step.known] for path, its in steps.items()}
    wanted = [step for its in known.values() for step in its]
    files = list(differ(wanted)) if differ and wanted else []
    for path in {**steps, **edits}:
        its = steps.get(path, [])
        if differ and known.get(path):
            partial |= len(known[path]) < len(its)
            continue
        partial = True
        if path in edits and (diff := _net_edit(edits[path])):
            files.append(diff)
        elif its:
            files.append(FileDiff(path=path, omission=Omission.UNKNOWN))
    return Changes(tuple(sorted(files, key=lambda file: file.path)), partial)


def _by_path(log: Iterable[Change]) -> tuple[dict[str, list[FileStep]], dict[str, list[FileDiff]]]:
    steps: dict[str, list[FileStep]] = {}
    edits: dict[str, list[FileDiff]] = {}
    for change in log:
        if isinstance(what := change.what, FileStep):
            steps.setdefault(what.path, []).append(what)
        elif isinstance(what, FileDiff):
            if what.status in (FileStatus.RESTORED, FileStatus.DELETED):
                # The path may be a folder, and then the change applies to every file in it.
                for path, its in edits.items():
                    if path.startswith(f"{what.path}/") or (what.path == "." != path):
                        its.append(replace(what, path=path))
            edits.setdefault(what.path, []).append(what)
    return steps, edits


def _cancel_out(steps: Sequence[FileStep]) -> bool:
    befores, afters = Counter(s.before for s in steps), Counter(s.after for s in steps)
    return befores == afters and all(step.known for step in steps)


def _net_edit(edits: Sequence[FileDiff]) -> FileDiff | None:
    net: FileDiff | None = None
    for edit in edits:
        is_new = net is not None and net.status in (FileStatus.ADDED, FileStatus.WRITTEN)
        if net is None:
            net = edit
        elif edit.status is FileStatus.RESTORED or (edit.status is FileStatus.DELETED and is_new):
            net = None
        elif edit.status is not FileStatus.MODIFIED:
            net = edit
        else:
            net = _followed_by(net, edit)
    return net


def _followed_by(first: FileDiff, second: FileDiff) -> FileDiff | None:
    """Combine two edits of a file. A line that one adds and the other removes is dropped."""
    first, second = _worked_in(first, second)
    opposite = {Sign.ADDED: Sign.REMOVED, Sign.REMOVED: Sign.ADDED, Sign.KEPT: None}
    earlier = Counter((line.sign, line.text) for hunk in first.hunks for line in hunk.lines)
    undone: Counter[tuple[Sign | None, str]] = Counter()

    def stands_in_second(line: Line) -> bool:
        if (sign := opposite[line.sign]) and earlier[sign, line.text] > undone[sign, line.text]:
            undone[sign, line.text] += 1
            return False
        return True

    def stands_in_first(line: Line) -> bool:
        undone[line.sign, line.text] -= 1
        return undone[line.sign, line.text] < 0

    later = _keeping(second.hunks, stands_in_second)
    hunks = (*_keeping(first.hunks, stands_in_first), *later)
    status = FileStatus.MODIFIED if first.status is FileStatus.RESTORED else first.status
    omission = first.omission or second.omission
    if hunks or omission or status is not FileStatus.MODIFIED:
        return replace(first, status=status, hunks=hunks, omission=omission)
    return None


def _worked_in(first: FileDiff, second: FileDiff) -> tuple[FileDiff, FileDiff]:
    """Merge each hunk of `second` into the hunk of `first` whose lines it edits.

    Returns `first` with the merged hunks, and `second` with the hunks that are left.
    """
    hunks, apart = list(first.hunks), []
    for later in second.hunks:
        for at, hunk in enumerate(hunks):
            if spliced := _spliced(hunk, later):
                hunks[at] = spliced
                break
        else:
            apart.append(later)
    return replace(first, hunks=tuple(hunks)), replace(second, hunks=tuple(apart))


def _spliced(hunk: Hunk, later: Hunk) -> Hunk | None:
    """Apply `later` to `hunk`. Returns None unless its old lines occur exactly once in `hunk`."""
    standing = "".join(f"\n{line.text}" for line in hunk.lines if line.sign is not Sign.REMOVED)
    old = "".join(f"\n{line.text}" for line in later.lines if line.sign is not Sign.ADDED)
    above, found, below = f"{standing}\n".partition(f"{old}\n")
    if not (old and found) or f"{old}\n" in f"\n{below}":
        return None
    rest, lines = iter(hunk.lines), []
    for step in (*repeat(Line(Sign.KEPT, ""), above.count("\n")), *later.lines):
        if step.sign is Sign.ADDED:
            lines.append(step)
            continue
        while (line := next(rest)).sign is Sign.REMOVED:
            lines.append(line)
        if step.sign is Sign.KEPT:
            lines.append(line)
        elif line.sign is Sign.KEPT:
            lines.append(step)
    lines += rest
    if _side(lines, Sign.ADDED) == _side(lines, Sign.REMOVED):
        return Hunk(())
    if hunk.lines[0].number and all(line.sign is Sign.ADDED for line in lines):
        lines = [replace(line, number=n) for n, line in enumerate(lines, hunk.lines[0].number)]
    return Hunk(tuple(lines), hunk.heading)


def _side(lines: Iterable[Line], sign: Sign) -> list[str]:
    return [line.text for line in lines if line.sign in (sign, Sign.KEPT)]


def _keeping(hunks: Iterable[Hunk], stands: Callable[[Line], bool]) -> list[Hunk]:
    kept = (Hunk(tuple(filter(stands, hunk.lines)), hunk.heading) for hunk in hunks)
    return [hunk for hunk in kept if any(line.sign is not Sign.KEPT for line in hunk.lines)]
