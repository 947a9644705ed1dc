"""Runs a model Shadow: gathers its model, tools and log, and hands them to the model loop."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from shadowd.domain.changes import Sign
from shadowd.domain.codes import Trigger
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.snapshots import FileStep
from shadowd.project.rule_files import DiskSource
from shadowd.project.workspace import LocalWorkspace, TreeFiles
from shadowd.providers.routes import key_variables
from shadowd.runs.context import RunContext
from shadowd.runs.findings import steps_of
from shadowd.runs.jobs import Job
from shadowd.runs.model.corrections import with_offers
from shadowd.runs.model.extra_context import ExtraContext, gather_context
from shadowd.runs.model.resources import RunResources
from shadowd.runs.model.whole_change import review_change
from shadowd.runs.model_access import CountedModel
from shadowd.runs.tools.toolbox import grant
from shadowd.store.debug_log import DebugLog

# A run plans to use only this share of its time limit. The core, which enforces the limit, started
# counting earlier, while the run waited for its snapshot.
_SHARE_OF_TIME = 0.9


async def perform(run: Run, context: RunContext, job: Job) -> RunResult:
    services = context.services
    marked = services.marked_wrong.read(context.session.project)
    run = replace(run, marked_wrong=tuple(f for f in marked if f.report.shadow_id == run.shadow.id))
    log = None
    if run.shadow.debug:
        log = DebugLog(services.home.state_dir, run, context.catalog.config)
    result = None
    try:
        result = await _review(run, context, job, log)
    except Exception as error:
        result = job.result_of(error)
    finally:
        if log:
            log.finished(replace(result or job.result_of(job.interruption), findings=()))
    return result


async def _review(run: Run, context: RunContext, job: Job, log: DebugLog | None) -> RunResult:
    services, catalog = context.services, context.catalog
    earlier = partial(_text_at_answer, run, context)
    toolbox = grant(
        run,
        catalog.config,
        session_id=context.session.session_id,
        host=services.host,
        hidden_env=key_variables(catalog.config),
        shadow_folders=(services.home.config_dir, services.home.state_dir),
        read_only=services.read_only_tools,
        on_problem=context.warn,
        earlier=earlier,
    )
    models = await services.models()
    open_model = partial(
        models.open,
        context,
        run.id,
        run.model,
        inherited=run.inherits_model,
        agent=run.setting.model,
    )
    source = services.model_source
    model = await (source(run, open_model) if source else open_model())
    resources = RunResources(
        model=CountedModel(model, context, job, run.id, run.shadow.id),
        toolbox=toolbox,
        workspace=None if run.setting.cwd is None else LocalWorkspace(run.setting.cwd, earlier),
        log=log,
        holdout=catalog.holdout.get(run.shadow.id, ()) if run.shadow.model_part.holdout else (),
        prefixes=models.prefixes,
        on_progress=job.note_progress,
        is_over_budget=lambda: Trigger.MANUAL not in run.triggers and context.is_over_budget(),
        wrap_up_at=trio.current_time() - job.elapsed_seconds + run.timeout_seconds * _SHARE_OF_TIME,
        extra=await trio.to_thread.run_sync(_extra_context, run, context, abandon_on_cancel=True),
    )
    return await with_offers(await review_change(run, catalog.config, resources), run, context)


def _extra_context(run: Run, context: RunContext) -> ExtraContext:
    home, root = context.services.home, run.setting.root or run.setting.cwd
    on_disk = DiskSource(root, (home.config_dir, home.state_dir)) if root else None
    return gather_context(
        run,
        context.catalog.config,
        differ=context.differ,
        rule_source=context.rule_source or on_disk,
        own_rules=[rule.shadow.body for rule in context.catalog.rules if rule.shadow.enabled],
        withholds_outputs=context.catalog.withholds_outputs,
    )


def _text_at_answer(run: Run, context: RunContext, file: Path) -> str | None:
    """Return a file's masked text as it was when the agent gave the answer under review.

    A `carry` review needs this, since the agent may have changed the file again. Returns None if
    the file on disk should be read instead. It blocks.
    """
    root = run.setting.root
    if not (run.shadow.outlives_prompt and root and context.differ):
        return None
    path = Path(os.path.relpath(file, os.path.realpath(root))).as_posix()
    step = _step_to_answer(run, context, path)
    if step is None or step.after is None or TreeFiles(root).is_one_of(path, [step.after]):
        return None
    # The text is taken from a diff against an empty file, so it is masked and limited like any
    # diff.
    for diff in context.differ([replace(step, before=None)]):
        if diff.omission is None:
            lines = (line for hunk in diff.hunks for line in hunk.lines)
            return "".join(f"{line.text}\n" for line in lines if line.sign is Sign.ADDED)
    return None


def _step_to_answer(run: Run, context: RunContext, path: str) -> FileStep | None:
    """Find a change whose `after` is the file's version at the answer, if a snapshot saw one."""
    if own := [step for step in steps_of(run) if step.path == path]:
        return own[-1]
    later = (it.what for it in context.all_changes() if it.seq > run.captured_through_seq)
    first = next((it for it in later if isinstance(it, FileStep) and it.path == path), None)
    return replace(first, after=first.before) if first and first.known else None
