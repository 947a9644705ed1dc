"""Finds the project around a working directory."""

import os
from pathlib import Path

from shadowd.definitions.repository import MainTree, ancestry, is_there, is_top, main_tree_of
from shadowd.domain.frozen import frozen

LAYER_FOLDER = ".shadowd"
LAYER_FOLDERS = (LAYER_FOLDER, os.path.join(".pi", "shadow-minds"))


@frozen
class ProjectFolders:
    """Links are resolved. Plain strings, since this is worked out before every turn."""

    cwd: str
    root: str
    """The nearest folder with a project layer or `.git`, else `cwd`."""
    layer: str | None
    layer_owner: str
    """The folder that holds the layer, or would. It may be above `root`."""
    outer_layers: tuple[str, ...] = ()
    """Those that `layer` hides, the outermost first. Only their limits hold here."""
    repository: MainTree | None = None


def find_project(cwd: Path, home: str | None = None) -> ProjectFolders:
    """A home that is itself named `.shadowd` is no project's layer. Never raises."""
    try:
        start = os.path.realpath(cwd)
    except (OSError, ValueError):
        return ProjectFolders(str(cwd), str(cwd), None, str(cwd))
    root = owner = repository = None
    layers: list[str] = []
    for folder in ancestry(start):
        prefix = folder.rstrip(os.sep) + os.sep
        for name in LAYER_FOLDERS:
            if is_there(prefix + name) and not _same(prefix + name, home):
                layers.insert(0, prefix + name)
                root, owner = root or folder, owner or folder
        if repository is None and is_top(folder):
            root, repository = root or folder, main_tree_of(folder)
    layer = layers.pop() if layers else None
    root = root or start
    return ProjectFolders(start, root, layer, owner or root, tuple(layers), repository)


def _same(layer: str, home: str | None) -> bool:
    try:
        return home is not None and os.path.samefile(layer, home)
    except OSError:
        return False
