"""Runs a command on the current files. A quick command with a new failure is run a second time.

The second run shows whether the failure is flaky.
"""

import hashlib
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from pathlib import Path

import trio

from shadowd.domain import paths
from shadowd.domain.config import Config
from shadowd.domain.shadow import FILES, Shadow
from shadowd.domain.text import count, one_line
from shadowd.intake.failures import CommandFailure, FailureKind, read_failures
from shadowd.intake.key_lines import key_lines
from shadowd.project.process import Finished, could_not_start, run_command
from shadowd.project.threads import Deadline, in_thread, scan
from shadowd.providers.routes import key_variables
from shadowd.runs.command.last_result import (
    KnownFailure,
    LastResult,
    ResultFile,
    Versions,
    differing,
    project_files,
    read_versions,
)
from shadowd.runs.context import remember_keys
from shadowd.runs.tools.remote import SERVICE_KEYS

QUICK_SECONDS = 10
_SCAN_SECONDS = 5
_FIRST_RUN_SECONDS = 120
_LINE_CHARS = 200


class Trial:
    """One use of a command. Call `prepare`, `run` (unless it is known to pass) and `remember`."""

    def __init__(self, shadow: Shadow, root: Path, state_dir: Path, config: Config) -> None:
        assert shadow.command is not None
        self._shadow, self._command, self._root = shadow, shadow.command, root
        self._hidden = key_variables(config) | SERVICE_KEYS
        self._file = ResultFile(state_dir, root, shadow.command)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self.takes_files = FILES in shadow.command
        self.files: Sequence[str] = ()
        self.last: LastResult | None = None
        self.versions: Versions = {}
        self.finished = Finished("", 0)
        self.seconds = 0.0
        self.failures: dict[str, CommandFailure] = {}
        self.flaky: list[CommandFailure] = []
        """What failed in only one of two runs on the same files."""

    @property
    def known(self) -> dict[str, KnownFailure]:
        return dict(self.last.failures) if self.last else {}

    async def prepare(self, changed: Collection[str] | None) -> None:
        """Choose the files for `{files}`: the `changed` ones that exist, or else all watched."""
        await scan(partial(self._prepare, changed), _SCAN_SECONDS)

    def _prepare(self, changed: Collection[str] | None, deadline: Deadline) -> None:
        self.last = self._file.load()
        everything = project_files(self._root, deadline)
        for path in everything:
            self._by_name[paths.base_name(path)].append(path)
        watched = [path for path in everything if self._shadow.watches(path)]
        if self.takes_files:
            self.files = watched = sorted(
                filter(self._exists, watched if changed is None else changed)
            )
        earlier = self.last.versions if self.last else {}
        self.versions = read_versions(self._root, watched, earlier, deadline)

    async def run(self, is_recent: Callable[[CommandFailure], bool] = lambda _: False) -> None:
        """Run the command. Raises `OSError` or `ValueError` if the shell cannot be started.

        If a file has the same error twice, the one for which `is_recent` is true counts as the new
        one.
        """
        started = trio.current_time()
        self.finished, self.failures = await self._run_once(is_recent)
        self.seconds = trio.current_time() - started
        has_time = self.seconds < min(QUICK_SECONDS, (self._shadow.timeout_seconds or 600) / 3)
        is_news = self.failures.keys() - self.known.keys() and not could_not_start(self.finished)
        if not (has_time and is_news):
            return
        first, (self.finished, second) = self.failures, await self._run_once(is_recent)
        # If the command changed the code, as a formatter does, a different second result is not
        # flakiness.
        if await scan(self._has_code_changed, _SCAN_SECONDS):
            self.failures = second
            return
        steady = {key: each for key, each in second.items() if key in first or key in self.known}
        unsteady = [each for key, each in (first | second).items() if key not in steady]
        self.flaky = [it for it in unsteady if not second or it.kind is not FailureKind.LINE]
        # A command that failed both times has not passed, even if no failure came twice.
        self.failures = steady or second

    async def remember(self, present: dict[str, KnownFailure]) -> LastResult:
        """Save the result. `present` has an entry for each of the `failures`."""
        return await scan(partial(self._remember, present), _SCAN_SECONDS)

    def _remember(self, present: dict[str, KnownFailure], deadline: Deadline) -> LastResult:
        versions, given = self.versions, set(self.files)
        if not self.takes_files:
            # Record the data files as they are after the run. Otherwise a file that the command
            # wrote, such as a test report, would look like someone's edit next time.
            listed = filter(self._shadow.watches, project_files(self._root, deadline))
            data = [path for path in listed if not paths.is_code(path)]
            versions = {**versions, **read_versions(self._root, data, versions, deadline)}
        if self.last:
            present = self.last.remaining(present, lambda it: it not in given and self._exists(it))
            versions = {**self.last.versions, **versions} if self.takes_files else versions
        result = LastResult(at=time.time(), versions=versions, failures=present)
        self._file.save(result)
        return result

    def files_of(self, failure: CommandFailure) -> list[str]:
        """The files that the command must be given to show this failure."""
        return [failure.path] if failure.path and failure.path in self.files else list(self.files)

    async def _run_once(
        self, is_recent: Callable[[CommandFailure], bool]
    ) -> tuple[Finished, dict[str, CommandFailure]]:
        finished = await run_command(self._command, self.files, self._root, self._hidden)
        if not finished.exit_code:
            return finished, {}
        return finished, await in_thread(partial(self._read, finished, is_recent))

    def _read(
        self, finished: Finished, is_recent: Callable[[CommandFailure], bool]
    ) -> dict[str, CommandFailure]:
        silent = CommandFailure(FailureKind.LINE, "", f"exit code {finished.exit_code}", "")
        found = read_failures(finished.output, cache(self._find_file)) or [silent]
        seen: Counter[str] = Counter()
        failures = {}
        for failure in sorted(found, key=is_recent):
            seen[failure.identity] += 1
            identity = f"{failure.identity} {seen[failure.identity]}".encode(errors="replace")
            failures[hashlib.sha256(identity).hexdigest()[:16]] = failure
        return failures

    def _find_file(self, printed: str) -> str | None:
        """Find the file that a tool named.

        The path may be absolute, or start at any of its folders.
        """
        path = paths.normal(printed).removeprefix(f"{self._root.as_posix()}/")
        named = self._by_name.get(paths.base_name(path), [])
        matches = [each for each in named if each == path] or [
            each for each in named if each.endswith(f"/{path}")
        ]
        return matches[0] if len(matches) == 1 else None

    def _has_code_changed(self, deadline: Deadline) -> bool:
        code = list(self.files or filter(paths.is_code, self.versions))
        now = read_versions(self._root, code, self.versions, deadline)
        return bool(differing(self.versions, now, code))

    def _exists(self, path: str) -> bool:
        is_inside = not os.path.isabs(path) and not path.startswith("../")
        return is_inside and os.path.isfile(self._root / path)


async def first_run(shadow: Shadow, root: Path, state_dir: Path, config: Config) -> str:
    """Run a command that the person has just accepted, so that later runs can be compared with it.

    Returns what the person should know, as sentences to print after the Shadow's id.
    """
    remember_keys(config)
    trial = Trial(shadow, root, state_dir, config)
    await trial.prepare(None)
    if trial.takes_files and not trial.files:
        return "has no file to run on yet."
    with trio.move_on_after(_FIRST_RUN_SECONDS) as limit:
        try:
            await trial.run()
        except (OSError, ValueError) as error:
            return f"cannot start: {error}."
    if limit.cancelled_caught:
        return (
            f"is slow, and was stopped after {_FIRST_RUN_SECONDS} seconds. What already fails will "
            "be known only after its first run in a session."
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
