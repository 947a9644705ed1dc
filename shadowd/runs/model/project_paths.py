"""Converts paths, which start at the session's folder for a model and at the root elsewhere."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, Omission
from shadowd.domain.errors import ToolError
from shadowd.domain.host import AgentEnvironment
from shadowd.project.access import Project
from shadowd.project.files import read_bytes
from shadowd.project.ignores import Ignores
from shadowd.project.objects import is_binary, normalized
from shadowd.runs.model.diff import holds_credentials

_SNIFFED_BYTES = 8000


class ProjectPaths:
    def __init__(self, setting: AgentEnvironment) -> None:
        self._cwd = setting.cwd and os.path.realpath(setting.cwd)
        self._root = os.path.realpath(setting.root) if setting.root else self._cwd
        self._is_known = bool(setting.cwd or setting.recorded_cwd)
        self.has_failed = False
        """Whether git could not say which files have a filter."""
        self.folder = _relative(self._cwd, self._root) if self._cwd and self._root else ""

    def is_outside(self, path: str) -> bool:
        """Whether a changed file is outside the project. Only such files have absolute paths."""
        return self._is_known and (path.startswith(("/", "~/")) or path[1:3] == ":/")

    def from_cwd(self, path: str) -> str:
        if not (path and self._cwd and self._root):
            return path
        return _relative(os.path.join(self._root, path), self._cwd)

    def from_root(self, path: str) -> str:
        """The opposite of `from_cwd`. The path may also be absolute."""
        if not (path and self._cwd and self._root):
            return paths.normal(path)
        folder, name = os.path.split(os.path.join(self._cwd, paths.normal(path)))
        return _relative(os.path.join(os.path.realpath(folder), name), self._root)

    def filtered(self, names: Iterable[str]) -> frozenset[str]:
        """Select the files that have a git filter. If git fails, select all project files."""
        if not (self._cwd and self._root and os.path.isdir(self._root)):
            return frozenset()
        project, files = Project(self._root), {}
        for name in set(filter(None, names)):
            with suppress(OSError, ToolError):
                files[name] = project.resolve(os.path.join(self._cwd, os.path.expanduser(name)))
        files = {name: file for name, file in files.items() if file != Path(self._root)}
        try:
            with Ignores(Path(self._root)) as ignores:
                found = ignores.filtered(files.values())
        except (OSError, ToolError):
            self.has_failed = True
            return frozenset(files)
        return frozenset(name for name, file in files.items() if file in found)

    def marked_if_binary(self, file: FileDiff) -> FileDiff:
        """Check on disk whether a file is binary, if it was too large for the snapshot to copy."""
        if self._cwd and file.omission is Omission.UNKNOWN and not file.hunks:
            with suppress(OSError, ToolError):
                start = read_bytes(Project(self._cwd).resolve(file.path), _SNIFFED_BYTES)
                if is_binary(normalized(start)):
                    return replace(file, omission=Omission.BINARY)
        return file

    def with_session_paths(self, file: FileDiff) -> FileDiff:
        # Check before the path is shortened, since a folder's name may be what marks it as secret.
        if holds_credentials(file.path):
            file = replace(file, hunks=(), omission=Omission.CREDENTIAL_FILE)
        old_path = file.old_path and self.from_cwd(file.old_path)
        return replace(file, path=self.from_cwd(file.path), old_path=old_path)


def _relative(path: str, start: str) -> str:
    return Path(os.path.relpath(path, start)).as_posix()
