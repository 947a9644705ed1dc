"""The findings of all projects at once, by work tree and branch, for the dashboard."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shadowd.definitions.repository import branch_of
from shadowd.domain.findings import Finding, worst_first
from shadowd.domain.types import frozen
from shadowd.store.findings import ProjectFindings
from shadowd.store.rows import stored_finding

_FINDINGS = "SELECT findings.*, mark FROM findings LEFT JOIN feedback ON feedback.report_id = id"


@frozen
class TreeAndBranch:
    tree: str
    branch: str
    is_present: bool
    """False if the folder is gone, or another branch is now checked out there."""


@frozen
class PlacedFinding:
    finding: Finding
    checkout: TreeAndBranch
    session: str
    changed_at: float
    mark: str | None


def _refresh(db: sqlite3.Connection) -> dict[str, list[str]]:
    """Check the findings against the files. Map each open finding's id to its work trees."""
    trees = db.execute(
        "SELECT tree FROM findings WHERE state IN ('open', 'gone')"
        " UNION SELECT repository FROM findings WHERE state = 'open'"
    ).fetchall()
    shown = defaultdict(list)
    for (tree,) in trees:
        for finding in ProjectFindings(db, tree).listed() if os.path.isdir(tree) else ():
            shown[finding.id].append(tree)
    return shown


def current(db: sqlite3.Connection, settled_after: float) -> list[PlacedFinding]:
    """The open findings, and those settled after the given time, worst first.

    Findings whose branch is not checked out come last.
    """
    shown = _refresh(db)
    rows = db.execute(
        f"{_FINDINGS} WHERE state = 'open' OR changed_at > ? ORDER BY findings.at DESC, id",
        (settled_after,),
    )
    found = _placed(rows, shown)
    return sorted(found, key=lambda it: (not it.checkout.is_present, worst_first(it.finding)))


def settled(db: sqlite3.Connection, limit: int) -> list[PlacedFinding]:
    query = f"{_FINDINGS} WHERE state != 'open' ORDER BY changed_at DESC LIMIT ?"
    return _placed(db.execute(query, (limit,)), {})


def by_checkout(findings: Sequence[PlacedFinding]) -> dict[TreeAndBranch, list[PlacedFinding]]:
    groups = defaultdict(list)
    for each in findings:
        groups[each.checkout].append(each)
    return groups


def _placed(rows: Iterable[sqlite3.Row], shown: dict[str, list[str]]) -> list[PlacedFinding]:
    """List each finding under one work tree: where it was last seen, or else one with its code."""
    found, branches = [], {}
    for row in rows:
        trees = shown.get(row["id"], [])
        tree = trees[0] if trees and row["tree"] not in trees else row["tree"]
        if tree not in branches:
            branches[tree] = branch_of(tree) if os.path.isdir(tree) else None
        is_present = bool(trees) or (row["state"] != "open" and branches[tree] == row["branch"])
        checkout = TreeAndBranch(
            tree, (branches[tree] or "") if trees else row["branch"], is_present
        )
        found.append(
            PlacedFinding(
                stored_finding(row), checkout, row["session"], row["changed_at"], row["mark"]
            )
        )
    return found
