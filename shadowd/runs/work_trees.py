"""Moves a run to the work tree or repository in which the agent made its changes."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.repository import top_of
from shadowd.domain.change_log import Change
from shadowd.domain.entries import Facts
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.runs import Run
from shadowd.domain.snapshots import ON_ANOTHER_BRANCH, FileStep, Loss


def in_latest_tree(setting: AgentEnvironment, changes: Sequence[Change]) -> AgentEnvironment:
    """The agent's environment, moved to the work tree of the latest change if that still exists."""
    steps = (change.what for change in reversed(changes) if isinstance(change.what, FileStep))
    tree = next((step.tree for step in steps if step.tree != ON_ANOTHER_BRANCH), "")
    return _moved(setting, tree)


def command_runs(run: Run, catalog: Catalog) -> list[Run]:
    """One run of a command for each work tree that has changes for it to test.

    There is none for a change on a branch that is not checked out, since no command can test it.
    """
    facts, setting = run.view, run.setting
    assert isinstance(facts, Facts)
    watched = [it for it in facts.changes if run.shadow.watches(it.what.path)]
    watched = [it for it in watched if not isinstance(it.what, Loss)]
    if setting.root is None or not watched:
        return [replace(run, setting=in_latest_tree(setting, facts.changes))]
    root, origin = setting.root, catalog.origins.get(run.shadow.id)
    # If the session's folder holds several repositories, the command runs in each one that changed.
    # The exception is a command from that folder's own `.shadowd/`, which runs in the folder.
    is_per_repository = not (
        top_of(root) or (origin and origin.sources.get("command") == "project")
    )
    groups: dict[str, list[Change]] = {}
    for tree, change in _by_tree(watched):
        path = change.what.path
        if is_per_repository and not tree and (top := top_of(os.path.join(root, path))):
            inner = os.path.relpath(os.path.join(root, path), top).replace(os.sep, "/")
            tree, change = top, replace(change, what=replace(change.what, path=inner))
        groups.setdefault(tree if os.path.isdir(tree) else "", []).append(change)
    if list(groups) == [""] and len(groups[""]) == len(watched):
        return [run]
    return [
        replace(run, setting=_moved(setting, tree), view=replace(facts, changes=changes))
        for tree, changes in groups.items()
    ]


def _by_tree(changes: Sequence[Change]) -> Iterable[tuple[str, Change]]:
    """Pair each change with its work tree.

    For an edit call, a snapshot of its file gives the tree.
    """
    trees = {it.what.path: it.what.tree for it in changes if isinstance(it.what, FileStep)}
    for change in changes:
        what, latest = change.what, trees.get(change.what.path, "")
        if latest != ON_ANOTHER_BRANCH:
            tree = what.tree if isinstance(what, FileStep) else latest
            yield (latest if tree == ON_ANOTHER_BRANCH else tree), change


def _moved(setting: AgentEnvironment, tree: str) -> AgentEnvironment:
    if not (tree and setting.cwd and setting.root and os.path.isdir(tree)):
        return setting
    cwd = os.path.realpath(setting.cwd)
    if top_of(cwd) != top_of(tree):
        is_at_home = top_of(cwd) == top_of(setting.root)
        below_root = os.path.relpath(cwd, setting.root) if is_at_home else "."
        cwd = os.path.normpath(os.path.join(tree, below_root))
    return replace(setting, root=tree, cwd=cwd if os.path.isdir(cwd) else tree)
