"""Runs a command that the person has just accepted, so that it has a last result."""

import time
from pathlib import Path

import trio

from shadowd.domain.config import Config
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import count, one_line
from shadowd.intake.failures import FailureKind
from shadowd.intake.key_lines import key_lines
from shadowd.project.process import could_not_start
from shadowd.runs.command.last_result import KnownFailure
from shadowd.runs.command.trial import QUICK_SECONDS, Trial
from shadowd.runs.context import remember_keys

LONGEST_SECONDS = 120
_LINE_CHARS = 200


async def first_run(shadow: Shadow, root: Path, state_dir: Path, config: Config) -> str:
    """Returns what the person should know, as sentences that follow the Shadow's id."""
    remember_keys(config)
    trial = Trial(shadow, root, state_dir, config)
    await trial.prepare(None)
    if trial.takes_files and not trial.files:
        return "has no file to run on yet."
    with trio.move_on_after(LONGEST_SECONDS) as limit:
        try:
            await trial.run()
        except (OSError, ValueError) as error:
            return f"cannot start: {error}."
    if limit.cancelled_caught:
        return (
            f"is slow, and was stopped after {LONGEST_SECONDS} seconds. What already fails will be "
            "known only after its first run in a session."
        )
    last_line = one_line(key_lines(trial.finished.output, 1000).rpartition("\n")[2], _LINE_CHARS)
    if could_not_start(trial.finished):
        return f"cannot start: {last_line}. Install what it needs, or correct its `command`."
    now = time.time()
    present = {
        key: trial.known.get(key) or KnownFailure(since=now, files=trial.files_of(failure))
        for key, failure in trial.failures.items()
    }
    await trial.remember(present)
    verdict = "passes."
    if trial.failures:
        named = sum(each.kind is not FailureKind.LINE for each in trial.failures.values())
        what = count(named, "failure") if named else last_line or "it printed nothing"
        verdict = f"already fails ({what}). Only new failures will wake the agent."
    if trial.flaky:
        verdict += " It is flaky: two runs on the same files gave different results."
    if trial.seconds >= QUICK_SECONDS:
        verdict += f" It is slow ({trial.seconds:.0f} s), so its failures reach the agent late."
    return verdict
