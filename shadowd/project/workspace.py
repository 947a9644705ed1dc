"""A project's files on this machine, for the checks and for verifying evidence."""

import os
from pathlib import PurePath

from shadowd.domain.errors import ToolError
from shadowd.masking.text import masked
from shadowd.project.access import Project, Walk
from shadowd.project.files import read_text
from shadowd.project.ignores import Ignores
from shadowd.project.threads import Deadline

_LOCATE_SECONDS = 2


class LocalWorkspace:
    """Knows nothing of what lies outside the project. No method raises."""

    def __init__(self, cwd: str) -> None:
        self._project = Project(cwd)

    def contains(self, path: str) -> bool:
        try:
            self._project.resolve(path)
        except (OSError, ToolError):
            return False
        return True

    def exists(self, path: str) -> bool:
        try:
            return os.path.exists(self._project.resolve(path))
        except (OSError, ToolError):
            return False

    def locate(self, path: str) -> str | None:
        if self.exists(path):
            return path
        if os.path.isabs(path):
            return None
        ending = "/" + PurePath(path).as_posix()
        try:
            walk = Walk(self._project, self._project.root(), Deadline(_LOCATE_SECONDS))
            found = next((node.name for node in walk if node.name.endswith(ending)), None)
        except (OSError, ToolError):
            return path  # A project that cannot be listed rules nothing out.
        return found or (None if walk.complete else path)

    def is_ignored(self, path: str) -> bool:
        try:
            target = self._project.resolve(path)
            with Ignores(self._project.root()) as ignores:
                return ignores.covers_root or ignores.covers(target)
        except (OSError, ToolError):
            return False

    def read(self, path: str, *, even_ignored: bool = False) -> str | None:
        """`even_ignored` spares running git. It is for text that is neither sent nor stored."""
        try:
            return masked(read_text(self._project.readable(path, even_ignored=even_ignored)).text)
        except (OSError, ToolError):
            return None
