"""Finds the project around a working directory."""

import os
from collections.abc import Iterator
from pathlib import Path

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


def find_project(cwd: Path, home: str | None = None) -> ProjectFolders:
    """A home that is itself named `.shadowd` is no project's layer. Never raises."""
    try:
        start = os.path.realpath(cwd)
    except (OSError, ValueError):
        return ProjectFolders(str(cwd), str(cwd), None, str(cwd))
    root = None
    for folder in ancestry(start):
        prefix = folder.rstrip(os.sep) + os.sep
        for name in LAYER_FOLDERS:
            layer = prefix + name
            # `access` reports absence without the cost of an exception.
            if os.access(layer, os.F_OK) and os.path.isdir(layer) and not _same(layer, home):
                return ProjectFolders(start, root or folder, layer, folder)
        if root is None and os.access(prefix + ".git", os.F_OK):
            root = folder
    return ProjectFolders(start, root or start, None, root or start)


def ancestry(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def _same(layer: str, home: str | None) -> bool:
    try:
        return home is not None and os.path.samefile(layer, home)
    except OSError:
        return False
