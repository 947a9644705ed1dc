"""Runs a Shadow that has a `pattern`, or that names a built-in or third-party check."""

from dataclasses import replace

import trio

from shadowd.checks import Alert, CheckSpec, CheckView, Finding, Hint, Need
from shadowd.checks.places import settlements, with_old_keys
from shadowd.checks.spec import spec_for
from shadowd.domain.codes import Outcome
from shadowd.domain.entries import Facts
from shadowd.domain.runs import Run, RunResult
from shadowd.intake.intake import clean_text
from shadowd.project.restoring import restore_program
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job

_SILENT = RunResult(Outcome.SILENT)


def perform_inline(run: Run, context: RunContext) -> RunResult | None:
    """Returns None if the check may block, and so needs a thread."""
    spec = spec_for(run.shadow.check)
    may_block = (
        Need.THREAD in spec.needs
        or (Need.FILES in spec.needs and run.setting.cwd is not None)
        or (Need.CHANGES in spec.needs and context.differ is not None and run.view.changes)
    )
    return None if may_block else _apply(spec, run, context)


async def perform(run: Run, context: RunContext, _job: Job) -> RunResult:
    spec = spec_for(run.shadow.check)
    return await trio.to_thread.run_sync(_apply, spec, run, context, abandon_on_cancel=True)


def _apply(spec: CheckSpec, run: Run, context: RunContext) -> RunResult:
    assert isinstance(run.view, Facts)
    workspace = None
    if (Need.FILES in spec.needs or run.open_findings) and run.setting.cwd is not None:
        from shadowd.project.workspace import LocalWorkspace

        workspace = LocalWorkspace(run.setting.root or run.setting.cwd)
    view = CheckView(
        run.shadow,
        run.triggers,
        run.view,
        differ=context.differ if Need.CHANGES in spec.needs else None,
        workspace=workspace,
        has_agent=run.has_user,
        restore_command=restore_program(context.services.home),
    )
    try:
        found = list(spec.run(view))
        new = with_old_keys(view, [f for f in found if isinstance(f, Finding)], run.open_findings)
        settled = tuple(settlements(spec, view, new, run.open_findings))
    except SystemExit as error:
        # Another package's check may call `sys.exit`, which must not stop the daemon.
        raise RuntimeError("The check called sys.exit.") from error
    if not (found or settled):
        return _SILENT
    # The text is cleaned because it may come from another package, or quote any bytes.
    findings = tuple(
        replace(f, content=clean_text(f.content), title=clean_text(f.title)) for f in new
    )
    hints = tuple(replace(h, text=clean_text(h.text)) for h in found if isinstance(h, Hint))
    alerts = tuple(Alert(clean_text(a.text)) for a in found if isinstance(a, Alert))
    outcome = Outcome.REPORT if findings else Outcome.SILENT
    return RunResult(outcome, findings, hints=hints, alerts=alerts, settlements=settled)
