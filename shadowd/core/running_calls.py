"""Tracks which of the agent's calls and background jobs are running, and what they can change."""

import posixpath
from collections.abc import Iterable

from shadowd.domain import paths
from shadowd.domain.calls import ToolCall, ToolKind, ToolResult, Trait
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.text import compiled
from shadowd.domain.types import frozen

_WORK_TREE = r"(?i)worktree(?!s)"
_MOST_NAMED_FILES = 200
"""A call records at most this many file names, so a list of this length may be incomplete."""


@frozen
class Reach:
    """The files that a set of calls can change.

    The paths are in the form that `from_root` gives.
    """

    any_file: bool = False
    """False for edit tools, which change only the files that they name."""
    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    makes_work_tree: bool = False

    @classmethod
    def of_call(cls, call: ToolCall, setting: AgentEnvironment, cwd: str | None) -> "Reach":
        named = [diff.path for diff in call.diffs]
        names_all = all(named) and 0 < len(named) < _MOST_NAMED_FILES
        is_edit = call.kind is ToolKind.EDIT and names_all
        return cls(
            any_file=not is_edit,
            files=tuple(from_root(path, setting, cwd) for path in named if path),
            folders=tuple(from_root(folder, setting, cwd) for folder in (".", *call.folders)),
            makes_work_tree=not is_edit
            and bool(compiled(_WORK_TREE).search(call.name + call.arguments)),
        )

    @classmethod
    def of_all(cls, reaches: Iterable["Reach"]) -> "Reach":
        parts = list(reaches)
        return cls(
            any(part.any_file for part in parts),
            tuple({path: None for part in parts for path in part.files}),
            tuple({folder: None for part in parts for folder in part.folders}),
            any(part.makes_work_tree for part in parts),
        )


class RunningCalls:
    """The agent's running calls that may write to files.

    A host with `before_tool` announces a call just before it runs. Any other host may report a call
    before or after it ran, so such a call is assumed to have run since the previous snapshot.
    """

    def __init__(self) -> None:
        self.host_announces = False
        self._reported: dict[str, Reach] = {}
        self._announced: dict[str, Reach] = {}
        self._cwds: dict[str, str | None] = {}
        self._jobs: dict[str, Reach] = {}
        self._ended = Reach()
        """The calls and jobs that have ended since a snapshot was last requested."""

    @property
    def are_running(self) -> bool:
        return bool(self._announced or self._jobs)

    @property
    def may_have_written(self) -> bool:
        """Whether the agent may have written anything since a snapshot was last requested."""
        return self.are_running or bool(self._reported) or self._ended != Reach()

    @property
    def running(self) -> Reach:
        return Reach.of_all((*self._announced.values(), *self._jobs.values()))

    def is_announced(self, call_id: str) -> bool:
        return call_id in self._announced

    def cwd_of(self, call_id: str) -> str | None:
        return self._cwds.get(call_id)

    def announce(self, call_id: str, reach: Reach, cwd: str | None) -> None:
        self._reported.pop(call_id, None)
        self._announced[call_id], self._cwds[call_id] = reach, cwd

    def put_off(self, call_id: str) -> None:
        """Forget a call that has not started after all, until it is announced again."""
        if call_id in self._announced:
            self._announced[call_id] = Reach()

    def report(self, call: ToolCall, result: ToolResult | None, setting: AgentEnvironment) -> None:
        """Called when the host reports a call, and again with its result."""
        if result and result.exit_code is not None and call.job in self._jobs:
            self._end([self._jobs.pop(call.job)])
        if not call.may_write:
            return
        reach = self._announced.get(call.id) or Reach.of_call(call, setting, None)
        if result is None:
            if call.id not in self._announced:
                self._reported[call.id] = reach
            return
        self._announced.pop(call.id, None)
        self._reported.pop(call.id, None)
        if reach.any_file or result.changed_files:
            self._end([reach])
        if result.pending or (Trait.DETACHES in call.traits and not result.refused):
            self._jobs[call.job or result.job or call.id] = reach

    def end_calls(self) -> None:
        """End the calls that have no result, such as a sub-agent's, which no host reports."""
        self._end((*self._reported.values(), *self._announced.values()))
        self._reported, self._announced, self._cwds = {}, {}, {}

    def end_jobs(self) -> None:
        """Treat all background jobs as ended.

        A server may run for days, and the person's edits in that time must not count as the
        agent's.
        """
        self._end(self._jobs.values())
        self._jobs = {}

    def take_ended(self) -> Reach:
        ended, self._ended = self._ended, Reach()
        return ended

    def _end(self, reaches: Iterable[Reach]) -> None:
        self._ended = Reach.of_all((self._ended, *reaches))


def from_root(path: str, setting: AgentEnvironment, call_cwd: str | None = None) -> str:
    """The path relative to the project's root. A path outside the project stays absolute."""
    cwd = setting.recorded_cwd or call_cwd or setting.cwd
    if cwd is None or not path or path.startswith(("~", "$")):
        return path
    root = paths.normal(setting.recorded_cwd or setting.root or cwd).rstrip("/")
    if paths.has_drive(f"{root}/") and path[:3].lower() == f"/{root[0].lower()}/":
        path = f"{root[0]}:{path[2:]}"  # Git Bash writes C:/x as /c/x.
    whole = posixpath.normpath(path if paths.is_absolute(path) else f"{paths.normal(cwd)}/{path}")
    # Programs on Windows disagree on the case of a drive or a folder.
    if paths.has_drive(whole) and whole[: len(root)].lower() == root.lower():
        whole = root + whole[len(root) :]
    return "." if whole == root else whole.removeprefix(f"{root}/")
