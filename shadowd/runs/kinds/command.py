"""Runs a Shadow that has a `command`, and turns a failure into a report for the agent."""

import os
import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from shadowd.checks.history import Step, listed, steps_before
from shadowd.domain.calls import Trait
from shadowd.domain.change_log import changed_paths
from shadowd.domain.codes import Outcome, Reason, Trigger, Verdict
from shadowd.domain.entries import Facts
from shadowd.domain.errors import RunError, UnavailableError
from shadowd.domain.findings import Finding
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.shadow import FILES
from shadowd.domain.text import ago
from shadowd.intake.key_lines import key_lines
from shadowd.intake.outputs import digest
from shadowd.intake.shapes import well_formed
from shadowd.masking.text import mask
from shadowd.project.process import as_argument, could_not_start, run_command
from shadowd.project.threads import in_thread
from shadowd.providers.routes import key_variables
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job
from shadowd.runs.tools.remote import SERVICE_KEYS
from shadowd.store.history import last_silent

_OUTPUT_CHARS = 3000
_FILES_SHOWN = 12
_STORE_SECONDS = 1
# This matches output that differs between two runs of the same failure, such as timings.
_INCIDENTAL = re.compile(
    r"""\d[\d.]{0,20}\ ?(?:[mnµ]?s|sec\w{0,4}|min\w{0,4}|[KMG]i?B)\b | \[\ *\d+%\] | \(cached\)
    | \d{4}[-/]\d\d[-/]\d\d | \d\d?(?::\d\d){1,2}(?:\.\d+)?  # dates and times
    | (?<=\w):\d+ | ^\W*\d+\ ?[:|] | \bline\ \d+ | \(\d+,\d+\)  # line numbers
    | 0x[0-9a-f]+ | (?:/tmp|/var/folders)/\S* | (?i:seed|pid)\W{0,3}\d+
    | \d+\ (?:passed|passing|total|files?) | (?:Ran|checked)\ \d+ | [=_-]{3,}""",
    re.VERBOSE,
)


async def perform(run: Run, context: RunContext, _job: Job) -> RunResult:
    shadow, facts = run.shadow, run.view
    assert shadow.command is not None
    assert isinstance(facts, Facts)
    if run.setting.root is None:
        return RunResult(Outcome.NOT_RELEVANT)
    root = Path(run.setting.root)
    changed = [path for path in changed_paths(facts.changes) if path and shadow.watches(path)]
    files: list[str] = []
    if FILES in shadow.command:
        files = await in_thread(partial(_existing, changed, root))
        if not files:
            return RunResult(Outcome.NOT_RELEVANT)
    own_run = _agents_last_run(facts, _as_typed(shadow.command, files))
    if own_run and _still_holds(own_run, run) and Trigger.MANUAL not in run.triggers:
        return RunResult(Outcome.SILENT)

    hidden = key_variables(context.catalog.config) | SERVICE_KEYS
    try:
        finished, given = await run_command(shadow.command, files, root, hidden)
    except (OSError, ValueError) as error:
        raise _cannot_start(run, str(error)) from None
    if not finished.exit_code:
        return RunResult(Outcome.SILENT)
    output = await in_thread(partial(key_lines, finished.output, _OUTPUT_CHARS))
    # If the output names a changed file, the agent broke a script and the command did start.
    if could_not_start(finished) and not any(f"{path}:" in output for path in changed):
        raise _cannot_start(run, output.rpartition("\n")[2])

    shown = _as_typed(shadow.command, given[:_FILES_SHOWN])
    if len(given) > _FILES_SHOWN:
        shown += " …"
    passed_at = await _last_pass(context, shadow.id)
    parts = [
        shadow.body.strip(),
        f"`{shown}` failed with exit code {finished.exit_code}. "
        + _history(passed_at, own_run, changed),
        "" if output else "It printed nothing.",
    ]
    finding = Finding(
        mask(well_formed("\n".join(filter(None, parts)))),
        output=mask(well_formed(output)),
        verdict=Verdict.CHALLENGE,
        severity=0.8,
        key=f"command:{shadow.id}:{_identity(output)}",
        once=True,
    )
    return RunResult(Outcome.REPORT, (finding,))


def _existing(paths: Sequence[str], root: Path) -> list[str]:
    inside = (path for path in paths if not os.path.isabs(path) and not path.startswith("../"))
    return sorted(path for path in inside if os.path.isfile(root / path))


def _as_typed(command: str, files: Sequence[str]) -> str:
    return command.replace(FILES, shlex.join(map(as_argument, files)))


def _agents_last_run(facts: Facts, command: str) -> Step | None:
    """Return the agent's own latest run of exactly this command, if that run passed."""
    for step in steps_before(facts.entries, len(facts.entries)):
        if step.call.command.removesuffix("2>&1").split() == command.split():
            result = step.result
            is_unsure = result.pending or Trait.HIDES_EXIT in step.call.traits
            return None if is_unsure or result.failed or result.quality_failed else step
    return None


def _still_holds(own_run: Step, run: Run) -> bool:
    """Whether the agent's run was in the project's root, and no file has changed since."""
    assert isinstance(run.view, Facts)
    facts, setting = run.view, run.setting
    if setting.cwd is None or os.path.realpath(setting.cwd) != setting.root:
        return False
    # Without snapshots, any later call that could change a file is assumed to have done so.
    later = facts.entries[own_run.at + 1 :] if not facts.has_snapshots else ()
    if any(entry.call and entry.call.may_change_files for entry in later):
        return False
    return all(change.seq < own_run.seq >= change.latest for change in facts.changes)


async def _last_pass(context: RunContext, shadow_id: str) -> float | None:
    project = context.session.project
    with trio.move_on_after(_STORE_SECONDS), suppress(UnavailableError):
        if store := context.services.store:
            return await store.query(lambda db: last_silent(db, project, shadow_id))
    return None


def _history(passed_at: float | None, own_run: Step | None, changed: Sequence[str]) -> str:
    """Say when the command last passed, so the agent can tell whether it caused the failure."""
    if own_run:
        return f"It last passed when you ran it (#{own_run.seq})."
    if passed_at is None:
        return "It has not been seen to pass in this project, so some of this may be older."
    yours = f", before your changes to {listed(changed, most=5)}" if changed else ""
    return f"It last passed {ago(time.time() - passed_at)}{yours}."


def _identity(output: str) -> str:
    """A hash that identifies a failure. Lines are sorted, since parallel tests end in any order."""
    lines = {" ".join(_INCIDENTAL.sub("", line).split()) for line in output.split("\n")}
    return digest("\n".join(sorted(lines)))


def _cannot_start(run: Run, cause: str) -> RunError:
    return RunError(
        Reason.COMMAND_UNAVAILABLE,
        mask(f"The command of {run.shadow.id} cannot start: {cause}. Install what it needs, or ")
        + f"correct its `command`. It runs in {run.setting.root}, on the host's PATH.",
    )
