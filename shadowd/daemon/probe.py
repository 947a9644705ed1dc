"""Whether reports are still true: are the passages that they quote still in their files?"""

from collections.abc import Sequence
from contextlib import suppress

import trio

from shadowd.domain.reports import Report

_PATIENCE_SECONDS = 2


async def stale_reports(reports: Sequence[Report], cwd: str | None) -> tuple[str, ...]:
    """What cannot be confirmed in time counts as stale: the inbox is the safe side."""
    if cwd is not None:
        with trio.move_on_after(_PATIENCE_SECONDS), suppress(OSError, ValueError):
            return await trio.to_thread.run_sync(_stale, reports, cwd, abandon_on_cancel=True)
    return tuple(report.id for report in reports)


def _stale(reports: Sequence[Report], cwd: str) -> tuple[str, ...]:
    from shadowd.project.workspace import LocalWorkspace
    from shadowd.runs.model.evidence import contains_quote

    workspace = LocalWorkspace(cwd)
    return tuple(
        report.id
        for report in reports
        if not all(
            contains_quote(workspace.read(evidence.path) or "", evidence.quote)
            for evidence in report.finding.evidence
            if evidence.path
        )
    )
