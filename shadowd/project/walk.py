"""A project's tree as git sees it, breadth first. Links are listed and never followed."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from shadowd.domain.errors import InvalidInputError, ToolError
from shadowd.domain.paths import path_matcher
from shadowd.domain.types import frozen
from shadowd.project.access import Project
from shadowd.project.ignores import Ignores
from shadowd.project.threads import Deadline

_MAX_FOLDER_ENTRIES = 100_000
_BATCH_ENTRIES = 2000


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
        skip_filtered: bool = False,
        max_visits: int = 1_000_000,
        max_folder_entries: int = _MAX_FOLDER_ENTRIES,
    ) -> None:
        self._project = project
        self._start = start
        self._deadline = deadline
        self._enter = enter
        self._skip_filtered = skip_filtered
        self._max_visits = max_visits
        self._max_folder_entries = max_folder_entries
        self.visits = 0
        self.complete = True
        """False once a limit has made the walk leave something out."""

    def __iter__(self) -> Iterator[Node]:
        if not self._start.is_dir():
            raise ToolError(f"{self._start.name} is not a folder.")
        root = self._project.root()
        with Ignores(root) as ignores:
            with self._deadline.paused():
                pending = deque([] if ignores.covers(self._start) else [(self._start, 1)])
            while pending:
                batch = self._batch(pending, root)
                with self._deadline.paused():
                    ignored = ignores.among(node.path for node in batch)
                    if self._skip_filtered:
                        ignored |= ignores.filtered(node.path for node in batch if node.is_file)
                for node in batch:
                    if self._out_of_time():
                        return
                    if node.path not in ignored:
                        yield node
                        if node.is_folder and self._may_enter(node):
                            pending.append((node.path, node.depth + 1))
                if pending and (self.visits >= self._max_visits or self._out_of_time()):
                    self.complete = False
                    return

    def _batch(self, pending: deque[tuple[Path, int]], root: Path) -> list[Node]:
        """The entries of several folders, since each question to git starts a process."""
        prefix = root.as_posix().rstrip("/") + "/"
        nodes: list[Node] = []
        while pending and len(nodes) < _BATCH_ENTRIES and self.visits < self._max_visits:
            folder, depth = pending.popleft()
            for entry in self._entries(folder):
                path = folder / entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                is_file = entry.is_file(follow_symlinks=False)
                name = path.as_posix().removeprefix(prefix)
                nodes.append(Node(path, name, depth, is_folder, is_file))
            if self._out_of_time():
                break
        return nodes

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


def glob_matcher(glob: str) -> Callable[[Node], bool]:
    """`*.py` matches at any depth, `src/*.py` from the top, and `!*.py` all else."""
    try:
        matches = path_matcher((glob.removeprefix("!"),))
    except InvalidInputError as error:
        raise ToolError(
            f"Cannot use the glob: {error}. Write one like src/**/*.{{ts,tsx}}."
        ) from None
    return lambda node: any(map(matches, node.names)) != glob.startswith("!")
