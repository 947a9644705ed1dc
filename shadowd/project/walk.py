"""A project's tree as git sees it, breadth first. Links are listed and never followed."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from shadowd.domain.errors import ToolError
from shadowd.domain.frozen import frozen
from shadowd.project.access import Project
from shadowd.project.deadline import Deadline

_MAX_FOLDER_ENTRIES = 100_000


@frozen
class Node:
    path: Path
    name: str
    """From the project's root, with forward slashes."""
    depth: int
    is_folder: bool
    is_file: bool
    """A regular file: no link, FIFO or device."""

    @property
    def names(self) -> tuple[str, str]:
        """From the root and from where the walk began: a model's glob may mean either."""
        return self.name, "/".join(self.name.split("/")[-self.depth :])


class Walk:
    def __init__(
        self,
        project: Project,
        start: Path,
        deadline: Deadline,
        *,
        enter: Callable[[Node], bool] = lambda _: True,
        max_visits: int = 1_000_000,
        max_folder_entries: int = _MAX_FOLDER_ENTRIES,
    ) -> None:
        self._project = project
        self._start = start
        self._deadline = deadline
        self._enter = enter
        self._max_visits = max_visits
        self._max_folder_entries = max_folder_entries
        self.visits = 0
        self.complete = True
        """False once a limit has made the walk leave something out."""

    def __iter__(self) -> Iterator[Node]:
        if not self._start.is_dir():
            raise ToolError(f"{self._start.name} is not a folder.")
        prefix = self._project.root().as_posix().rstrip("/") + "/"
        top = self._project.rules_in(self._start)
        pending = deque([(self._start, top, 1)] if top else [])
        while pending:
            folder, rules, depth = pending.popleft()
            if folder != self._start:
                rules = rules.within(folder)
            for entry in self._entries(folder):
                if self._out_of_time():
                    return
                path = folder / entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                if rules.match(path, folder=is_folder):
                    continue
                is_file = entry.is_file(follow_symlinks=False)
                node = Node(path, path.as_posix().removeprefix(prefix), depth, is_folder, is_file)
                yield node
                if is_folder and self._may_enter(node):
                    pending.append((path, rules, depth + 1))
            if pending and (self.visits >= self._max_visits or self._out_of_time()):
                self.complete = False
                return

    def _may_enter(self, node: Node) -> bool:
        # A Windows junction passes for a plain folder, so ask where it leads.
        detour = os.name == "nt" and os.path.realpath(node.path) != str(node.path)
        secret = self._project.is_secret(node.path, folder=True)
        return self._enter(node) and not detour and not secret

    def _out_of_time(self) -> bool:
        passed = self._deadline.passed()
        self.complete &= not passed
        return passed

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        room = min(self._max_folder_entries, self._max_visits - self.visits)
        entries: list[os.DirEntry[str]] = []
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    if len(entries) == room:
                        self.complete = False
                        break
                    entries.append(entry)
        except OSError:
            if folder == self._start:
                raise
        self.visits += len(entries)
        return sorted(entries, key=lambda entry: entry.name)
