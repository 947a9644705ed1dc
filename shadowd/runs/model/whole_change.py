"""Reviews a change in as many parts as it needs, and says what was not read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import trio

from shadowd.domain.changes import Changes, FileDiff, Omission
from shadowd.domain.codes import Outcome, Reason
from shadowd.domain.config import Config
from shadowd.domain.entries import Record
from shadowd.domain.findings import worst_first
from shadowd.domain.runs import Run, RunResult, Unread
from shadowd.domain.text import one_line
from shadowd.runs.model.diff import reading_order, why_only_listed, why_unreadable
from shadowd.runs.model.extra_context import findings_in
from shadowd.runs.model.loop import review
from shadowd.runs.model.parts import DiffPart, digest_of, in_parts, room_for
from shadowd.runs.model.project_paths import ProjectPaths
from shadowd.runs.model.resources import Meter, RunResources

_NAMES_CHARS = 1000
_BUDGET_SPENT = "The budget was spent."


async def review_change(run: Run, config: Config, resources: RunResources) -> RunResult:
    """Review the parts one after another, so that the budget can stop the review between them."""
    meter, extra = Meter(resources.on_progress), resources.extra
    if not (changes := extra.changes):
        return await review(run, config, resources, meter)
    from_root = ProjectPaths(run.setting).from_root

    def is_watched(file: FileDiff) -> bool:
        return any(run.shadow.watches(from_root(name)) for name in file.names)

    assert isinstance(run.view, Record)
    given = changes, is_watched, room_for(resources.model.context_window), run.view.pieces_read
    parts = await trio.to_thread.run_sync(_parts, *given, abandon_on_cancel=True)
    listed = tuple(file for file in changes if why_only_listed(file) is not None)
    readable = [file.path for file in changes if why_only_listed(file) is None]
    in_diff = {from_root(file.path) for part in parts for file in part.files}
    elsewhere = [it for it in extra.open_findings if not findings_in(in_diff, [it])]
    results: list[RunResult] = []
    for number, part in enumerate(parts, 1):
        if results and (results[-1].outcome is Outcome.FAILED or resources.is_over_budget()):
            break
        is_first = not results
        own = findings_in({from_root(file.path) for file in part.files}, extra.open_findings)
        shown = replace(
            extra,
            part=replace(changes, files=part.files + listed if is_first else part.files),
            part_note=part.note(number, len(parts), readable),
            open_findings=(*own, *elsewhere) if is_first else tuple(own),
        )
        deadline = math.inf if is_first else resources.wrap_up_at
        results.append(await review(run, config, replace(resources, extra=shown), meter, deadline))
    if results[0].outcome is Outcome.FAILED:
        return results[0]
    unread = _unread(parts, results, [file for file in changes if is_watched(file)], from_root)
    if unread:
        unread = replace(unread, pieces_read=(*run.view.pieces_read, *unread.pieces_read))
    return _combined(results, unread)


def _parts(
    changes: Changes, is_watched: Callable[[FileDiff], bool], room: int, read: Sequence[str]
) -> list[DiffPart]:
    files = sorted((it for it in changes if why_only_listed(it) is None), key=reading_order)
    if len(parts := in_parts(files, room, read)) > 1:
        # Files that the Shadow does not watch are only context, so they get no request of their
        # own.
        parts = in_parts([*filter(is_watched, files)], room, read)
    return parts or [DiffPart((), 0)]


def _unread(
    parts: Sequence[DiffPart],
    results: Sequence[RunResult],
    watched: Sequence[FileDiff],
    from_root: Callable[[str], str],
) -> Unread | None:
    done = [result for result in results if result.outcome is not Outcome.FAILED]
    cut = {path for result in done if result.unread for path in result.unread.paths}
    left = cut | {file.path for part in parts[len(done) :] for file in part.files}
    left |= {file.path for file in watched if why_unreadable(file) is Omission.NO_ROOM}
    files = [file for file in watched if file.path in left or why_unreadable(file)]
    if not files:
        return None
    pieces = (file for part in parts[: len(done)] for file in part.files)
    if len(done) < len(parts):
        cause = results[-1].error or _BUDGET_SPENT
    else:
        cause = "It did not fit." if left else "It is too large, or its change is unknown."
    return Unread(
        paths=tuple(from_root(file.path) for file in files),
        cause=cause,
        left=tuple(from_root(name) for file in files if file.path in left for name in file.names),
        pieces_read=tuple(digest_of(it) for it in pieces if it.path in left and it.path not in cut),
    )


def _combined(results: Sequence[RunResult], unread: Unread | None) -> RunResult:
    findings = sorted((it for result in results for it in result.findings), key=worst_first)
    settlements = {it.id: it for result in results for it in result.settlements}
    if findings:
        outcome = Outcome.REPORT
    elif not unread and all(result.outcome is Outcome.NOT_RELEVANT for result in results):
        outcome = Outcome.NOT_RELEVANT
    else:
        outcome = Outcome.SILENT
    result = RunResult(outcome, tuple(findings), settlements=tuple(settlements.values()))
    result = replace(result, corrections=tuple(it for each in results for it in each.corrections))
    if unread is None:
        return result
    error = (
        f"It did not read all of {one_line(', '.join(unread.paths), _NAMES_CHARS)}. {unread.cause}"
    )
    return replace(result, reason=Reason.PARTLY_READ, error=error, unread=unread)
