"""Decides whether this agent caused a command's new failure.

The agent is blamed only if nobody else has changed the files since the command last ran. Otherwise
nobody is blamed, and the agent is told of the failure only if the failure points at its changes.
"""

import re
import time
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from shadowd.checks.code import changes_behaviour
from shadowd.checks.history import listed
from shadowd.domain import paths
from shadowd.domain.change_log import Change, Differ, net_changes
from shadowd.domain.changes import FileDiff
from shadowd.domain.entries import Facts
from shadowd.domain.snapshots import FileStep
from shadowd.domain.text import ago, compiled
from shadowd.intake.failures import CommandFailure, FailureKind
from shadowd.runs.command.last_result import KnownFailure, differing
from shadowd.runs.command.trial import Trial

_CANNOT_TELL = "so shadowd cannot tell whose change caused this, or whether it is older."


class Blame:
    """Judges the failures of one run of a command. The constructor blocks, as it reads diffs."""

    def __init__(self, trial: Trial, facts: Facts, differ: Differ | None) -> None:
        self._trial, self._facts = trial, facts
        self._diffs = {it.path: it for it in net_changes(facts.changes, differ, partial=False)}
        self._added = {(path, it.number) for path, diff in self._diffs.items() for it in diff.added}
        self._before = before = trial.last.versions if trial.last else {}
        compared = trial.files if trial.takes_files else {*before, *trial.versions}
        self.changed = differing(before, trial.versions, compared)
        """The files that have changed since the command last ran."""
        self._own: dict[str, list[Change]] = {}
        for change in facts.changes:
            self._own.setdefault(change.what.path, []).append(change)
        self._by_others = [path for path in self.changed if not self._is_explained(path)]

    @property
    def has_others(self) -> bool:
        """Whether anyone else is known to have changed files since the last result."""
        return bool(self._trial.last and self._by_others)

    def is_on_added_line(self, failure: CommandFailure) -> bool:
        return failure.line is not None and (failure.path, failure.line) in self._added

    def may_answer_for(self, known: KnownFailure) -> bool:
        """Whether this agent may have caused a failure that is already known.

        That happens if another session ran the command after this agent's edit, and saw it first.
        """
        return any(
            isinstance(step := change.what, FileStep)
            and step.path in known.changed
            and (step.after in self._before.get(step.path, [None]))
            for change in self._facts.new_changes
        )

    def judge(self, failure: CommandFailure, known: KnownFailure | None) -> tuple[bool, str]:
        """Return whether to tell the agent of the failure, and a sentence about the last run."""
        last, scope = self._trial.last, self._trial.files_of(failure)
        if known:
            others = [path for path in known.changed if path not in self._own]
        elif scope:
            others = [path for path in self._by_others if path in scope]
        else:
            others = [path for path in self._by_others if not _is_prose(path)]
        if last is None or (scope and any(path not in self._before for path in others)):
            is_suspect = self._points_at_agent(failure, ())
            if not (scope and failure.line):
                is_suspect |= any(map(changes_behaviour, self._diffs.values()))
            where = "on this file" if scope else "here"
            return is_suspect, f"It has not been seen to pass {where}, {_CANNOT_TELL}"
        when = ago(time.time() - last.at)
        if others or known:
            cause = f"{listed(others)} changed outside this session" if others else "it ran late"
            history = f"It last ran {when}, and {cause}, {_CANNOT_TELL}"
            return self._points_at_agent(failure, others), history
        mine = [path for path in self.changed if path in self._own]
        yours = f", before your changes to {listed(mine, most=5)}" if mine else ""
        lead = "This did not fail" if last.failures else "It last passed"
        return True, f"{lead} {when}{yours}."

    def _is_explained(self, path: str) -> bool:
        """Whether the agent's changes fully explain how the file has changed since the last run."""
        steps = [change.what for change in self._own.get(path, ())]
        seen = [step for step in steps if isinstance(step, FileStep) and step.known]
        # Versions cannot be compared for an edit call, which has none, or in a SHA-256 repository,
        # whose ids are longer than ours. Then any change by the agent counts as the explanation.
        if not seen or len(seen[0].before or seen[0].after or "") > 40:
            return bool(steps) and (path in self._before or not self._trial.takes_files)
        versions: Sequence[str | None] = self._before.get(path, [None])
        for step in seen:
            if step.before in versions:
                versions = [step.after]
        return not set(versions).isdisjoint(self._trial.versions.get(path, [None]))

    def _points_at_agent(self, failure: CommandFailure, others: Collection[str]) -> bool:
        diff = self._diffs.get(failure.path or "")
        if diff and failure.line and _is_about_edit(failure, diff):
            return True
        if failure.kind is not FailureKind.TEST and failure.line and diff:
            return False
        mine = (path for path, diff in self._diffs.items() if changes_behaviour(diff))
        return any(_names(failure, it) for it in mine) and not any(
            _names(failure, it) for it in others
        )


def _is_about_edit(failure: CommandFailure, diff: FileDiff) -> bool:
    """Whether the failure is on a line that the agent added, or quotes a name that it edited."""
    if not diff.hunks or any(line.number in (failure.line, None) for line in diff.added):
        return True
    quoted = compiled(r"""[`'"](\w+)[`'"]""").findall(failure.name)
    words = compiled(r"\w+").findall(" ".join(it.text for it in (*diff.added, *diff.removed)))
    return not set(quoted).isdisjoint(words)


def _names(failure: CommandFailure, path: str) -> bool:
    """Whether the failure mentions the file, as `test_cart.py` or `cart.total()` do `cart.py`."""
    stem = re.escape(PurePosixPath(path).stem)
    return bool(re.search(rf"(?<![^\W_]){stem}(?![^\W_])", f"{failure.path} {failure.text}"))


def _is_prose(path: str) -> bool:
    return paths.suffix(path) in ("md", "rst") or path.startswith(".shadowd/")
