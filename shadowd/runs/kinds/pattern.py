"""Runs a Shadow that has a `pattern`. The search itself is written as a check."""

from shadowd.checks.pattern import SPEC
from shadowd.domain.runs import Run, RunResult
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job
from shadowd.runs.kinds.check import apply_in_thread, apply_inline


def perform_inline(run: Run, context: RunContext) -> RunResult | None:
    return apply_inline(SPEC, run, context)


async def perform(run: Run, context: RunContext, _job: Job) -> RunResult:
    return await apply_in_thread(SPEC, run, context)
