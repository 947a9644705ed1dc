"""The findings of a folder that may hold several repositories.

A finding is stored with the repository that holds its code, so that a session inside that
repository sees it too. The paths that go in and out here start at the folder.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.repository import top_of
from shadowd.domain.findings import Finding, FindingState, Settlement, worst_first
from shadowd.domain.snapshots import FileStep
from shadowd.project.work_trees import repositories_below
from shadowd.store.findings import ProjectFindings


class FolderFindings:
    """Offers the methods of `ProjectFindings` across all the repositories in a folder."""

    def __init__(self, db: sqlite3.Connection, root: str) -> None:
        below = [] if top_of(root) else repositories_below(Path(root))
        self._projects = {
            f"{top.relative_to(root).as_posix()}/": ProjectFindings(db, str(top)) for top in below
        } | {"": ProjectFindings(db, root)}
        """Each repository's findings, by its path prefix. The folder itself comes last."""

    def listed(self, *, settled_too: bool = False) -> list[Finding]:
        found = [
            _outside(prefix, finding)
            for prefix, project in self._projects.items()
            for finding in project.listed(settled_too=settled_too)
        ]
        still_open = sorted((it for it in found if it.state is FindingState.OPEN), key=worst_first)
        return still_open + [it for it in found if it.state is not FindingState.OPEN]

    def for_run(self, shadow_id: str, steps: Sequence[FileStep]) -> list[Finding]:
        found = []
        for prefix, project in self._projects.items():
            own = [
                replace(step, path=step.path.removeprefix(prefix))
                for step in steps
                if step.path.startswith(prefix)
            ]
            found += [_outside(prefix, it) for it in project.for_run(shadow_id, own)]
        return sorted(found, key=worst_first)

    def record(
        self,
        findings: Sequence[Finding],
        settlements: Sequence[Settlement],
        *,
        shadow_id: str,
        session: str,
        started_at: float,
        bases: Mapping[str, Sequence[str]],
    ) -> tuple[list[Finding], list[Finding]]:
        stored, settled = [], []
        for prefix, project in self._projects.items():
            own = [_inside(prefix, it) for it in findings if self._prefix_of(it) == prefix]
            if not (own or settlements):
                continue
            added, moved = project.record(
                own,
                settlements,
                shadow_id=shadow_id,
                session=session,
                started_at=started_at,
                bases={path.removeprefix(prefix): versions for path, versions in bases.items()},
            )
            stored += [_outside(prefix, it) for it in added]
            settled += [_outside(prefix, it) for it in moved]
        return stored, settled

    def _prefix_of(self, finding: Finding) -> str:
        paths = [location.path for location in finding.locations] or [""]
        return next(it for it in self._projects if all(path.startswith(it) for path in paths))


def claim(
    db: sqlite3.Connection, root: str, report_id: str, findings: Iterable[Finding]
) -> list[Finding]:
    """Reserve findings for a report, each in its own work tree if that lies below `root`."""
    claimed = []
    for finding in findings:
        row = db.execute("SELECT tree, paths FROM findings WHERE id = ?", (finding.id,)).fetchone()
        tree, prefix = root, ""
        if row and Path(row["tree"]).is_relative_to(root):
            tree = row["tree"]
            folder = f"{Path(tree).relative_to(root).as_posix()}/"
            # A run inside that work tree, such as a command's, gives its paths from there.
            from_root = [folder + path for path in json.loads(row["paths"])]
            prefix = folder if any(it.path in from_root for it in finding.locations) else ""
        current = ProjectFindings(db, tree).claim(report_id, [_inside(prefix, finding)])
        claimed += [_outside(prefix, it) for it in current]
    return claimed


def _inside(prefix: str, finding: Finding) -> Finding:
    moved = (replace(it, path=it.path.removeprefix(prefix)) for it in finding.locations)
    return replace(finding, locations=tuple(moved))


def _outside(prefix: str, finding: Finding) -> Finding:
    moved = (replace(it, path=prefix + it.path) for it in finding.locations)
    return replace(finding, locations=tuple(moved))
