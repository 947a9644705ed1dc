"""A command's last result in a work tree: what failed, and what the files were at that time.

The result is kept in a small file. If that file is lost, the next run still works, but cannot tell
which failures are new.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, field
from pathlib import Path
from typing import TypeAlias

from shadowd.atomic import replace_file
from shadowd.domain.errors import ToolError
from shadowd.domain.types import frozen
from shadowd.project.access import Node, Project, Walk
from shadowd.project.git import stamp_of
from shadowd.project.threads import Deadline
from shadowd.project.workspace import TreeFiles

_KEPT_SECONDS = 90 * 24 * 3600
# Tools write to these folders, and not every project has git ignore them.
_CACHES = ("__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv")

Versions: TypeAlias = Mapping[str, list[str]]
"""For each path: a stamp of its size and time, and then the ids that git may give its content."""


@frozen(kw_only=True)
class KnownFailure:
    since: float
    files: list[str] = field(default_factory=list)
    """For a command with `{files}`: the files that it must be given to show this failure."""
    finding: str = ""
    """The key of this failure's finding.

    It is empty if the command had the failure from the start.
    """
    session: str = ""
    """The session whose agent should be told of the failure, if any."""
    history: str = ""
    """The sentence in the failure's finding that describes the previous run."""
    changed: list[str] = field(default_factory=list)
    """The files that had changed when the failure appeared. Set only if no agent was told of it."""


@frozen(kw_only=True)
class LastResult:
    at: float
    versions: Versions
    failures: Mapping[str, KnownFailure]
    """The known failures, including older ones that the last run may not have reached."""

    def remaining(
        self, present: Mapping[str, KnownFailure], not_given: Callable[[str], bool]
    ) -> dict[str, KnownFailure]:
        """The failures to remember after a run. `present` holds those that the run showed.

        An earlier failure is kept if the run did not check its file. It is also kept while a newer
        failure exists, because that one may have stopped the command early, as a syntax error does.
        """
        newest = max((each.since for each in present.values()), default=0)
        return {
            key: each
            for key, each in self.failures.items()
            if each.since < newest or any(map(not_given, each.files))
        } | dict(present)


class ResultFile:
    """The file that stores a command's last result. Every method blocks."""

    def __init__(self, state_dir: Path, root: Path, command: str) -> None:
        name = hashlib.sha256(os.fsencode(f"{root.resolve()}\0{command}")).hexdigest()[:32]
        self._path = state_dir / "commands" / f"{name}.json"

    def load(self) -> LastResult | None:
        try:
            data = json.loads(self._path.read_bytes())
            failures = {key: KnownFailure(**each) for key, each in data["failures"].items()}
            return LastResult(at=data["at"], versions=data["versions"], failures=failures)
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def save(self, result: LastResult) -> None:
        with suppress(OSError):
            for folder in (self._path.parent.parent, self._path.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            replace_file(self._path, json.dumps(asdict(result)).encode(), private=True)
            for other in self._path.parent.iterdir():
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()


def project_files(root: Path, deadline: Deadline) -> list[str]:
    """The files that git does not ignore, or as many as there was time to list."""

    def enter(folder: Node) -> bool:
        return folder.path.name not in _CACHES

    with suppress(OSError, ToolError):
        project = Project(str(root))
        walk = Walk(project, project.root(), deadline, enter=enter)
        return [node.name for node in walk if node.is_file]
    return []


def read_versions(
    root: Path, paths: Iterable[str], earlier: Versions, deadline: Deadline
) -> Versions:
    """Work out each file's version, reading only the files whose size or time has changed.

    After the deadline no file is read, and its size and time alone serve as its version.
    """
    versions = {}
    for path in paths:
        with suppress(OSError):
            stamp = "-".join(map(str, stamp_of(root / path)))
            if earlier.get(path, [""])[0] == stamp:
                versions[path] = earlier[path]
            elif stamp:
                ids = () if deadline.passed() else TreeFiles(str(root)).possible_versions(path)
                versions[path] = [stamp, *ids]
    return versions


def differing(one: Versions, other: Versions, paths: Collection[str]) -> list[str]:
    return sorted(
        path
        for path in paths
        if (path in one or path in other) and set(one.get(path, ())).isdisjoint(other.get(path, ()))
    )
