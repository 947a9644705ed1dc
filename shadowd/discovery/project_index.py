"""The few files of a project that a preparation may choose from."""

import os
from collections import Counter
from pathlib import Path

from shadowd.domain.errors import ToolError
from shadowd.project.access import Project
from shadowd.project.threads import Deadline
from shadowd.project.walk import Node, Walk

MAX_DEPTH = 3
MAX_PATHS = 200
MAX_CHARS = 6000
MAX_VISITS = 2000
MAX_FILE_BYTES = 50_000
_SECONDS = 0.1
# So that one huge folder does not crowd out its neighbours.
_MAX_FOLDER_VISITS = 500
_MAX_FOLDER_PATHS = 60
_GENERATED = frozenset(
    ("node_modules", "vendor", "venv", "site-packages", "__pycache__", "build", "dist", "target")
)


def project_index(project: Project) -> list[str]:
    """Breadth first, and empty if the project cannot be listed. It blocks."""
    try:
        return _paths(project)
    except (OSError, ToolError):
        return []


def _paths(project: Project) -> list[str]:
    root = project.root()
    walk = Walk(
        project,
        root,
        Deadline(_SECONDS),
        enter=_is_worth_entering,
        max_visits=MAX_VISITS,
        max_folder_entries=_MAX_FOLDER_VISITS,
    )
    paths: list[str] = []
    room = MAX_CHARS
    in_folder = Counter[Path]()
    for node in walk:
        if in_folder[node.path.parent] == _MAX_FOLDER_PATHS or not _is_candidate(node, project):
            continue
        room -= len(node.name) + 1
        if room < 0 or len(paths) == MAX_PATHS:
            break
        paths.append(node.name)
        in_folder[node.path.parent] += 1
    return paths


def _is_worth_entering(node: Node) -> bool:
    name = node.path.name
    return node.depth < MAX_DEPTH and not name.startswith(".") and name not in _GENERATED


def _is_candidate(node: Node, project: Project) -> bool:
    if not node.is_file or not node.name.isprintable() or project.is_secret(node.path):
        return False
    try:
        return 0 < os.path.getsize(node.path) <= MAX_FILE_BYTES
    except OSError:
        return False
