"""The one gate between a path that a model wrote and a file on disk. Every method blocks."""

import os
from itertools import pairwise
from pathlib import Path

from shadowd.definitions.repository import LAYER_FOLDERS
from shadowd.domain.errors import ToolError
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential, is_in_home_store
from shadowd.project.ignores import Ignores


@frozen
class Project:
    cwd: str | None
    shadow_folders: tuple[Path, ...] = ()

    def root(self) -> Path:
        if self.cwd is None or not os.path.isdir(self.cwd):
            raise ToolError("The project folder no longer exists.")
        return Path(os.path.realpath(self.cwd))

    def resolve(self, path: str) -> Path:
        """Where the path leads once links are followed, if that is inside the project."""
        root = self.root()
        try:
            target = Path(os.path.realpath(root / os.path.expanduser(path)))
        except ValueError:
            raise ToolError(f"{path!r} is not a valid path.") from None
        if not target.is_relative_to(root):
            raise ToolError(f"{path} is outside the project. Give a path inside {root}.")
        # At a loop of links realpath gives up, and leaves the rest of the path unresolved.
        if any(os.path.islink(step) for step in (target, *target.parents)):
            raise ToolError(f"{path} leads through a loop of links.")
        return target

    def readable(self, path: str, *, even_ignored: bool = False) -> Path:
        target = self._without_credentials(path)
        if not os.path.exists(target):
            raise ToolError(f"{path} does not exist. Look for it with find or ls.")
        if not even_ignored:
            with Ignores(self.root()) as ignores:
                if ignores.covers(target):
                    raise ToolError(f"{path} is ignored by git, so it is not available.")
                if not target.is_dir() and ignores.filtered([target]):
                    raise _filtered(path)
        return target

    def writable(self, path: str) -> Path:
        target = self._without_credentials(path)
        if _is_reserved(target.relative_to(self.root())) or self._in_shadow_folder(target):
            raise ToolError(f"{path} belongs to git or to the Shadows, and may not be changed.")
        if target.is_file() and self.is_filtered(target):
            raise _filtered(path)
        return target

    def is_secret(self, target: Path, *, folder: bool = False) -> bool:
        """A credential file, or shadowd's own config, whose headers may hold keys."""
        if target.name.lower() == "config.json" and self._is_shadow_folder(target.parent):
            return True
        home = Path(os.path.realpath(os.path.expanduser("~")))
        # A project that lies in such a folder itself, as an editor's settings do, stays open.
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
        """Also where a project's own Shadow folder is a link to this one."""
        root = self.root()
        known = (*self.shadow_folders, *(root / name for name in LAYER_FOLDERS))
        return any(os.path.realpath(one).lower() == str(folder).lower() for one in known)


def _filtered(path: str) -> ToolError:
    return ToolError(f"{path} has a git filter, which may encrypt it, so it is not available.")


def _is_reserved(relative: Path) -> bool:
    parts = [part.lower().rstrip(". ") for part in relative.parts]
    return ".git" in parts or ".shadowd" in parts or (".pi", "shadow-minds") in pairwise(parts)
