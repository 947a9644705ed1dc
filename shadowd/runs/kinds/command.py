"""Runs a Shadow that has a `command`, and makes a finding of each failure that is new."""

import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from shadowd.checks.history import Step, listed, steps_before
from shadowd.domain.calls import Trait
from shadowd.domain.change_log import changed_paths
from shadowd.domain.codes import Outcome, Reason, Trigger, Verdict
from shadowd.domain.entries import Facts
from shadowd.domain.errors import RunError
from shadowd.domain.findings import Finding, FindingState, Location, Settlement
from shadowd.domain.reports import Alert
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.shadow import FILES
from shadowd.domain.text import count, one_line
from shadowd.findings.quotes import lines_of, location_at
from shadowd.intake.failures import CommandFailure, FailureKind
from shadowd.intake.key_lines import key_lines
from shadowd.intake.outputs import digest
from shadowd.intake.shapes import well_formed
from shadowd.masking.text import mask
from shadowd.project.process import as_argument, could_not_start
from shadowd.project.threads import in_thread
from shadowd.project.workspace import LocalWorkspace
from shadowd.runs.command.blame import Blame
from shadowd.runs.command.last_result import KnownFailure, LastResult
from shadowd.runs.command.trial import Trial
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job

_OUTPUT_CHARS = 3000
_NAME_CHARS = 100
_FILES_SHOWN = 12
_MOST_FINDINGS = 5
_MOST_LOCATIONS = 8
_MOST_CHANGED = 50


async def perform(run: Run, context: RunContext, _job: Job) -> RunResult:
    shadow, facts = run.shadow, run.view
    assert shadow.command is not None
    assert isinstance(facts, Facts)
    if run.setting.root is None:
        return RunResult(Outcome.NOT_RELEVANT)
    state_dir = context.services.home.state_dir
    trial = Trial(shadow, Path(run.setting.root), state_dir, context.catalog.config)
    changed = [path for path in changed_paths(facts.changes) if path and shadow.watches(path)]
    await trial.prepare(changed)
    if trial.takes_files and not trial.files:
        return RunResult(Outcome.NOT_RELEVANT)
    blame = await in_thread(partial(Blame, trial, facts, context.differ))
    own_run = _agents_last_run(facts, _as_typed(shadow.command, trial.files))
    if not (own_run and _still_holds(own_run, run)) or Trigger.MANUAL in run.triggers:
        try:
            await trial.run(blame.is_on_added_line)
        except (OSError, ValueError) as error:
            raise _cannot_start(run, str(error)) from None
    # If the output names a changed file, the agent broke a script and the command did start.
    output = trial.finished.output
    if could_not_start(trial.finished) and not any(f"{path}:" in output for path in changed):
        raise _cannot_start(run, key_lines(output, _OUTPUT_CHARS).rpartition("\n")[2])

    session = context.session.id
    new = await in_thread(partial(_new_failures, run, trial, blame, session, own_run))
    known = trial.known | new
    present = {key: known[key] for key in trial.failures}
    # A finding that has not reached the agent yet is made again.
    sent = {finding.key for finding in run.open_findings if finding.is_sent}
    unsent = {
        k: it for k, it in present.items() if it.session == session and it.finding not in sent
    }
    is_elsewhere = context.catalog.project_root not in (None, Path(run.setting.root))
    where = f" in {run.setting.root}" if is_elsewhere and run.has_user else ""
    findings = await in_thread(lambda: tuple(_findings(run, trial, unsent | new, where)))
    remembered = await trial.remember(present)
    return RunResult(
        Outcome.REPORT if trial.failures else Outcome.SILENT,
        findings,
        alerts=tuple(Alert(_clean(text)) for text in _alerts(run, trial, new)),
        settlements=tuple(_settlements(run, trial, remembered)),
    )


def _new_failures(
    run: Run, trial: Trial, blame: Blame, session: str, own_run: Step | None
) -> dict[str, KnownFailure]:
    """Select the failures to make findings of. A manual run or `shadowd review` gets them all."""
    is_asked_for = Trigger.MANUAL in run.triggers or not run.has_user
    known, now, new = trial.known, time.time(), {}
    for key, failure in trial.failures.items():
        old = known.get(key)
        if is_asked_for:
            is_told, history = True, ""
        elif old and not blame.may_answer_for(old):
            continue
        elif own_run and not blame.has_others:
            is_told, history = True, f"It last passed when you ran it (#{own_run.seq})."
        else:
            is_told, history = blame.judge(failure, old)
        new[key] = replace(
            old or KnownFailure(since=now, files=trial.files_of(failure)),
            session=session if is_told else "",
            history=history,
            changed=[] if is_told else blame.changed[:_MOST_CHANGED],
        )
    for is_told in (True, False):
        keys = [k for k, it in new.items() if bool(it.session) is is_told and not it.finding]
        for group in _grouped(keys, trial.failures):
            finding = f"command:{run.shadow.id}:{digest(' '.join(sorted(group)))}"
            new |= {key: replace(new[key], finding=finding) for key in group}
    return new


def _grouped(keys: list[str], failures: Mapping[str, CommandFailure]) -> list[list[str]]:
    """Group the failures into findings, usually one each.

    Output in an unknown format makes a single finding. So do all the failures past the limit.
    """
    is_known_format = keys and failures[keys[0]].kind is not FailureKind.LINE
    apart = _MOST_FINDINGS - 1 if is_known_format else 0
    return list(filter(None, [*([key] for key in keys[:apart]), keys[apart:]]))


def _findings(
    run: Run, trial: Trial, reported: Mapping[str, KnownFailure], where: str
) -> Iterator[Finding]:
    shadow, workspace = run.shadow, LocalWorkspace(run.setting.root or "")
    groups: dict[str, list[str]] = {}
    for key, known in reported.items():
        groups.setdefault(known.finding, []).append(key)
    shown = _as_typed(shadow.command or "", trial.files[:_FILES_SHOWN])
    shown += " …" if len(trial.files) > _FILES_SHOWN else ""
    old = len(trial.failures) - len(reported)
    for finding_key, keys in groups.items():
        failures, known = [trial.failures[key] for key in keys], reported[keys[0]]
        is_by_line = failures[0].kind is FailureKind.LINE
        failed = f"`{shown}` failed with exit code {trial.finished.exit_code}{where}."
        sentences = [failed, known.history]
        if old:
            noun = "line" if is_by_line else "failure"
            sentences.append(f"Left out: {count(old, f'old {noun}')} that it printed before.")
        is_whole = len(failures) == len(trial.failures)
        text = trial.finished.output if is_whole else "\n".join(each.text for each in failures)
        output = key_lines(text, _OUTPUT_CHARS // min(len(groups), _MOST_FINDINGS - 2))
        if not output:
            sentences.append("It printed nothing.")
        # The Shadow's body asks for a fix, so it is left out if the failure is not for the agent.
        body = shadow.body.strip() if known.session else ""
        places = dict.fromkeys((each.path, each.line) for each in failures if each.path)
        yield Finding(
            _clean(f"{body}\n{' '.join(filter(None, sentences))}".strip()),
            title=_clean(f"{shadow.name} fails" + ("" if is_by_line else f": {_named(failures)}")),
            output=_clean(output),
            verdict=Verdict.CHALLENGE,
            severity=0.8,
            locations=tuple(_location(workspace, *it) for it in list(places)[:_MOST_LOCATIONS]),
            key=finding_key,
            once=True,
            is_minor=not known.session,
        )


def _location(workspace: LocalWorkspace, path: str, line: int | None) -> Location:
    lines = lines_of(workspace.read(path) or "") if line else []
    if line and line <= len(lines) and lines[line - 1].text.strip():
        return location_at(well_formed(path), lines, [line - 1])
    return Location(well_formed(path))


def _settlements(run: Run, trial: Trial, remembered: LastResult) -> Iterator[Settlement]:
    standing = {each.finding for each in remembered.failures.values()}
    followed = {each.finding for each in trial.known.values()}
    for finding in run.open_findings:
        # The last result does not know a finding from another work tree, or from before the command
        # was edited. Such a finding counts as fixed only when the whole command passes.
        is_checked = not trial.takes_files or all(
            location.path in trial.files for location in finding.locations[:1]
        )
        has_ended = finding.key in followed or (is_checked and not trial.failures)
        if has_ended and finding.key not in standing:
            why = "The command no longer shows it." if trial.failures else "The command passes."
            yield Settlement(finding.id, FindingState.FIXED, why)


def _alerts(run: Run, trial: Trial, new: Mapping[str, KnownFailure]) -> Iterator[str]:
    if trial.flaky:
        tests = [each for each in trial.flaky if each.kind is not FailureKind.LINE]
        yield (
            f"{run.shadow.name} is flaky: {_named(tests) if tests else 'its command'} failed once "
            "and passed once on the same files. The agent was not told of that."
        )
    if untold := [key for key, each in new.items() if not each.session]:
        yield (
            f"{run.shadow.name} fails: {_named([trial.failures[key] for key in untold])}. "
            f"{new[untold[0]].history} The agent was not told. `shadowd findings` lists it."
        )


def _named(failures: Sequence[CommandFailure]) -> str:
    return listed([one_line(each.name, _NAME_CHARS) or "no output" for each in failures], most=1)


def _clean(text: str) -> str:
    return mask(well_formed(text))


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


def _cannot_start(run: Run, cause: str) -> RunError:
    return RunError(
        Reason.COMMAND_UNAVAILABLE,
        mask(f"The command of {run.shadow.id} cannot start: {cause}. Install what it needs, or ")
        + f"correct its `command`. It runs in {run.setting.root}, on the host's PATH.",
    )
