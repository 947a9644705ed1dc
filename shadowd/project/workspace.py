"""Gives the checks, and the verification of a report's evidence, access to the project's files."""

import os
from contextlib import suppress
from pathlib import PurePath

from shadowd.domain.errors import ToolError
from shadowd.masking.text import masked
from shadowd.project.access import EarlierText, Project, Walk
from shadowd.project.ignores import Ignores
from shadowd.project.threads import Deadline

_LOCATE_SECONDS = 2


class LocalWorkspace:
    """Reads files inside the project only. No method raises."""

    def __init__(self, cwd: str, earlier: EarlierText | None = None) -> None:
        self._project = Project(cwd, earlier=earlier)

    def contains(self, path: str) -> bool:
        with suppress(OSError, ToolError):
            return bool(self._project.resolve(path))
        return False

    def exists(self, path: str) -> bool:
        with suppress(OSError, ToolError):
            return os.path.exists(self._project.resolve(path))
        return False

    def locate(self, path: str) -> str | None:
        """Finds a file whose path ends with `path`. None means that there certainly is none."""
        if self.exists(path):
            return path
        if os.path.isabs(path):
            return None
        ending = "/" + PurePath(path).as_posix()
        try:
            walk = Walk(self._project, self._project.root(), Deadline(_LOCATE_SECONDS))
            found = next((node.name for node in walk if node.name.endswith(ending)), None)
        except (OSError, ToolError):
            return path  # The search failed, so the file may still exist.
        return found or (None if walk.complete else path)

    def is_ignored(self, path: str) -> bool:
        try:
            target = self._project.resolve(path)
            with Ignores(self._project.root()) as ignores:
                return ignores.covers_root or ignores.covers(target)
        except (OSError, ToolError):
            return False

    def read(self, path: str, *, even_ignored: bool = False) -> str | None:
        """Reads a file's masked text, or returns None if it is unavailable.

        `even_ignored` skips asking git. Use it only for text that is neither sent nor stored.
        """
        try:
            target = self._project.readable(path, even_ignored=even_ignored)
            return masked(self._project.text_of(target).text)
        except (OSError, ToolError):
            return None
