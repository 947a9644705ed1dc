"""Gives a run its Shadow's open findings, and stores what the run found and settled.

If the store does not answer, the run goes on without it, and its findings are sent as advice.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import trio

from shadowd.domain.errors import UnavailableError
from shadowd.domain.findings import Finding
from shadowd.domain.reports import Mark
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.snapshots import FileStep
from shadowd.findings.identity import is_marked
from shadowd.findings.states import Happening
from shadowd.findings.wording import is_low_value
from shadowd.project.workspace import TreeFiles
from shadowd.runs.context import RunContext
from shadowd.store import feedback
from shadowd.store.findings import ProjectFindings, move
from shadowd.store.folder_findings import FolderFindings

_LOOKUP_SECONDS = 2


async def with_open_findings(run: Run, context: RunContext) -> Run:
    store, root = context.services.store, context.work_tree or run.setting.root
    if store and root:
        with trio.move_on_after(_LOOKUP_SECONDS), suppress(UnavailableError):
            found = await store.query(
                lambda db: _findings_of(run, db, root).for_run(run.shadow.id, steps_of(run))
            )
            return replace(run, open_findings=tuple(found))
    return run


def needs_recording(run: Run, result: RunResult) -> bool:
    return bool(result.settlements) or any(_lasts(finding, run) for finding in result.findings)


async def recorded(
    run: Run, context: RunContext, result: RunResult, started_at: float
) -> RunResult:
    """Store what a run found and settled, and return the result as the store accepted it."""
    store, root = context.services.store, context.work_tree or run.setting.root
    if root is None or not needs_recording(run, result):
        return result
    advice = [finding for finding in result.findings if not _lasts(finding, run)]
    floor = context.catalog.config.min_severity_for(run.shadow)
    lasting = [_completed(it, run, floor) for it in result.findings if _lasts(it, run)]
    bases = await trio.to_thread.run_sync(
        _bases, lasting, steps_of(run), TreeFiles(root), abandon_on_cancel=True
    )
    given = {finding.id for finding in run.open_findings}
    settlements = [each for each in result.settlements if each.id in given]

    def record(db: sqlite3.Connection) -> RunResult:
        stored, settled = _findings_of(run, db, root).record(
            lasting,
            settlements,
            shadow_id=run.shadow.id,
            session=context.session.id,
            started_at=started_at,
            bases=bases,
        )
        # Dismiss the findings that repeat a report marked wrong, even one that had no findings.
        wrong = [it.report for it in feedback.given(db, root, Mark.WRONG, feedback.MAX_IN_FORCE)]
        stored = [
            (is_marked(it, wrong) and move(db, it, Happening.DISMISSED)) or it for it in stored
        ]
        distinct = {finding.id: finding for finding in reversed(stored)}
        moved = {finding.id for finding in settled}
        return replace(
            result,
            findings=(*reversed(distinct.values()), *advice),
            settlements=tuple(each for each in settlements if each.id in moved),
        )

    if store:
        try:
            return await store.query(record)
        except UnavailableError:
            store.write(record)
    return replace(result, findings=(*lasting, *advice), settlements=())


def steps_of(run: Run) -> list[FileStep]:
    """The changes that the run looks at and that a snapshot has saved, oldest first."""
    changes = (change.what for change in run.view.changes)
    return [what for what in changes if isinstance(what, FileStep) and what.known]


def _findings_of(run: Run, db: sqlite3.Connection, root: str) -> ProjectFindings | FolderFindings:
    """A command's findings belong where it ran, since only a run in that place can settle them."""
    return (ProjectFindings if run.shadow.part.tests_files else FolderFindings)(db, root)


def _lasts(finding: Finding, run: Run) -> bool:
    if finding.key is None and is_low_value(finding):
        return False
    return bool(finding.locations or (run.shadow.part.tests_files and finding.key))


def _completed(finding: Finding, run: Run, floor: float) -> Finding:
    shadow = run.shadow
    return replace(finding, shadow_id=shadow.id, name=shadow.name, is_minor=finding.is_below(floor))


def _bases(
    findings: Sequence[Finding], steps: Sequence[FileStep], files: TreeFiles
) -> dict[str, list[str]]:
    """For each finding's file, the versions from before the change.

    If the file goes back to one of these versions, the faulty change was thrown away.
    """
    bases: dict[str, list[str]] = {}
    places = [finding.locations[0] for finding in findings if finding.locations]
    for path in {place.path for place in places}:
        own = [step for step in steps if step.path == path]
        bases[path] = [own[0].before or ""] if own and own[0].before != own[-1].after else []
        quotes = [place.quote for place in places if place.path == path]
        if committed := files.committed_version_without(path, quotes):
            bases[path].append(committed)
    return bases
