"""Decides which files a Shadow's tools may list, read and write. Every method blocks."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

from shadowd.definitions.repository import LAYER_FOLDERS
from shadowd.domain.errors import InvalidInputError, ToolError
from shadowd.domain.paths import path_matcher
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential, is_in_home_store
from shadowd.project.files import Text, read_text
from shadowd.project.ignores import Ignores
from shadowd.project.threads import Deadline

EarlierText: TypeAlias = Callable[[Path], str | None]
"""Returns an earlier version of a file for a Shadow to read, or None to read the file on disk."""


@frozen
class Project:
    """Checks a path that a model gave, and raises `ToolError` if it may not be used."""

    cwd: str | None
    shadow_folders: tuple[Path, ...] = ()
    earlier: EarlierText | None = None

    def root(self) -> Path:
        if self.cwd is None or not os.path.isdir(self.cwd):
            raise ToolError("The project folder no longer exists.")
        return Path(os.path.realpath(self.cwd))

    def resolve(self, path: str) -> Path:
        """Follows links and returns the real path, which must be inside the project."""
        root = self.root()
        try:
            target = Path(os.path.realpath(root / os.path.expanduser(path)))
        except ValueError:
            raise ToolError(f"{path!r} is not a valid path.") from None
        if not target.is_relative_to(root):
            raise ToolError(f"{path} is outside the project. Give a path inside {root}.")
        # `realpath` stops at a loop of links, and leaves the rest of the path unresolved.
        if any(os.path.islink(step) for step in (target, *target.parents)):
            raise ToolError(f"{path} leads through a loop of links.")
        return target

    def readable(self, path: str, *, even_ignored: bool = False) -> Path:
        target = self._without_credentials(path)
        if not (os.path.exists(target) or (self.earlier and self.earlier(target))):
            raise ToolError(f"{path} does not exist. Look for it with find or ls.")
        if not even_ignored:
            with Ignores(self.root()) as ignores:
                if ignores.covers(target):
                    raise ToolError(f"{path} is ignored by git, so it is not available.")
                if not target.is_dir() and ignores.filtered([target]):
                    raise _filtered(path)
        return target

    def text_of(self, target: Path) -> Text:
        """Reads a file that `readable` or a `Walk` gave."""
        earlier = self.earlier(target) if self.earlier else None
        return read_text(target) if earlier is None else Text(earlier, whole=True)

    def writable(self, path: str) -> Path:
        target = self._without_credentials(path)
        if _is_reserved(target.relative_to(self.root())) or self._in_shadow_folder(target):
            raise ToolError(f"{path} belongs to git or to the Shadows, and may not be changed.")
        if target.is_file() and self.is_filtered(target):
            raise _filtered(path)
        return target

    def is_secret(self, target: Path, *, folder: bool = False) -> bool:
        """Whether a path holds credentials. shadowd's own `config.json` may hold keys too."""
        if target.name.lower() == "config.json" and self._is_shadow_folder(target.parent):
            return True
        home = Path(os.path.realpath(os.path.expanduser("~")))
        # Hidden folders in the user's home directory are secret only if the project contains that
        # whole directory. A project such as ~/.config/nvim thus stays readable.
        if is_in_home_store(target, home, folder=folder) and home.is_relative_to(self.root()):
            return True
        return is_credential(target, folder=folder)

    def is_filtered(self, target: Path) -> bool:
        with Ignores(self.root()) as ignores:
            return bool(ignores.filtered([target]))

    def _without_credentials(self, path: str) -> Path:
        target = self.resolve(path)
        folder = os.path.isdir(target)
        if is_credential(Path(path), folder=folder) or self.is_secret(target, folder=folder):
            raise ToolError(f"{path} holds credentials, so it is not available.")
        return target

    def _in_shadow_folder(self, target: Path) -> bool:
        return any(map(self._is_shadow_folder, (target, *target.parents)))

    def _is_shadow_folder(self, folder: Path) -> bool:
        """Whether this is one of shadowd's own folders, or the target of a link from one."""
        root = self.root()
        known = (*self.shadow_folders, *(root / name for name in LAYER_FOLDERS))
        return any(os.path.realpath(one).lower() == str(folder).lower() for one in known)


def _filtered(path: str) -> ToolError:
    return ToolError(f"{path} has a git filter, which may encrypt it, so it is not available.")


def _is_reserved(relative: Path) -> bool:
    parts = [part.lower().rstrip(". ") for part in relative.parts]
    return ".git" in parts or ".shadowd" in parts or (".pi", "shadow-minds") in pairwise(parts)


_MAX_FOLDER_ENTRIES = 100_000
_BATCH_ENTRIES = 2000


@frozen
class Node:
    """A file, folder or link that a `Walk` found."""

    path: Path
    name: str
    """The path from the project's root, with forward slashes."""
    depth: int
    is_folder: bool
    is_file: bool
    """True only for a regular file, and not for a link, FIFO or device."""

    @property
    def names(self) -> tuple[str, str]:
        """The two paths that globs are matched against: one relative to the project's root, and one
        relative to the folder where the walk started."""
        return self.name, "/".join(self.name.split("/")[-self.depth :])


class Walk:
    """Lists a folder's tree breadth first, without ignored paths. It never follows a link."""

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
        """Lists several folders at once, so that one git process can check all their entries."""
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
        # A Windows junction looks like a plain folder, but may lead out of the project.
        is_junction = os.name == "nt" and os.path.realpath(node.path) != str(node.path)
        secret = self._project.is_secret(node.path, folder=True)
        return self._enter(node) and not is_junction and not secret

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
    """Compiles a glob. `*.py` matches at any depth, `src/*.py` from the top, and `!` negates."""
    try:
        matches = path_matcher((glob.removeprefix("!"),))
    except InvalidInputError as error:
        raise ToolError(
            f"Cannot use the glob: {error}. Write one like src/**/*.{{ts,tsx}}."
        ) from None
    return lambda node: any(map(matches, node.names)) != glob.startswith("!")
