"""Finds commits that a deleted or reset branch has left in no branch, tag or remote."""

from collections.abc import Collection, Iterable, Set
from dataclasses import replace

from shadowd.domain.types import frozen
from shadowd.project.history import GitActivity
from shadowd.project.objects import Objects
from shadowd.project.snapshot import TreeSnapshot
from shadowd.project.snapshot_store import PLAIN
from shadowd.project.work import UncommittedWork, VersionLines

_MOST_BRANCHES = 50
_MOST_COMMITS = 20
_MOST_FILES_COMPARED = 500


@frozen
class DroppedBranch:
    name: str
    tip: str
    commits: frozenset[str]
    base: str | None
    """The newest commit under `tip` that is still in a branch."""
    is_agents: bool = False


class CommitWatch:
    """Compares the branches of two snapshots, and remembers which commits are the agent's own."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._agents: set[str] = set()

    def lost(
        self, old: TreeSnapshot, new: TreeSnapshot, activity: GitActivity, theirs: Set[str]
    ) -> tuple[list[DroppedBranch], set[str]]:
        """Returns the lost branches, and the files of other people's commits that were undone.

        `theirs` are the files in which others had uncommitted work.
        """
        objects, lost, undone = self._objects, [], set[str]()
        for branch in _dropped_branches(objects, old, new):
            is_agents = branch.commits <= self._agents
            is_rewritten = branch.tip == old.head and bool(activity.commits or old.picking)
            if (activity.has_reset or not is_rewritten) and not _survives(objects, branch, new):
                lost.append(replace(branch, is_agents=is_agents))
            if branch.tip == old.head and not is_agents:
                undone |= objects.changes(branch.base, branch.tip).keys()
        if tips := _tips(new) - _tips(old):
            known = (f"^{tip}" for tip in _tips(old))
            listing = ("rev-list", "--ignore-missing", f"--max-count={_MOST_COMMITS}", "--stdin")
            made = objects.run(*listing, lines=(*tips, *known)).decode().split()
            touched = (change[0] for commit in made for change in objects.changes_in(commit))
            if not (others := undone | theirs) or others.isdisjoint(touched):
                self._agents.update(made)
        return lost, undone


def unreachable(objects: Objects, commits: Collection[str]) -> list[str]:
    """Returns the given commits and their ancestors that no ref reaches. Stashes are ignored."""
    return objects.ask_project(*_only_in(commits)) if commits else []


def _dropped_branches(
    objects: Objects, old: TreeSnapshot, new: TreeSnapshot
) -> list[DroppedBranch]:
    moved = {tip: name for name, tip in old.branches.items() if new.branches.get(name) != tip}
    if old.head and old.head != new.head and old.head not in old.branches.values():
        moved[old.head] = f"refs/heads/detached-{old.head[:7]}"
    if any(name in new.branches and tip != old.head for tip, name in moved.items()):
        # A branch that is checked out in another work tree is left to that tree's snapshots.
        in_use = ("for-each-ref", "--format=%(if)%(worktreepath)%(then)%(refname)%(end)")
        busy = objects.ask_project(*in_use, "refs/heads")
        moved = {tip: name for tip, name in moved.items() if tip == old.head or name not in busy}
    gone, found = set(unreachable(objects, moved)), []
    for tip in [tip for tip in moved if tip in gone][:_MOST_BRANCHES]:
        listed = objects.ask_project(*_only_in([tip]), "--boundary")
        base = next((name[1:] for name in listed if name.startswith("-")), None)
        commits = frozenset(name for name in listed if not name.startswith("-"))
        found.append(DroppedBranch(moved[tip], tip, commits, base))
    return found


def _survives(objects: Objects, branch: DroppedBranch, new: TreeSnapshot) -> bool:
    """Whether the branch's changes are still there, as after a squash, a rebase or a soft reset."""
    heirs = list(filter(None, {new.head, new.branches.get(branch.name)}))
    for heir in heirs:
        unpicked = ("rev-list", "--cherry-pick", "--right-only", "--no-merges")
        if branch.commits.isdisjoint(
            objects.run(*unpicked, f"{heir}...{branch.tip}").decode().split()
        ):
            return True
    places = [objects.changes(branch.base, commit) for commit in heirs]
    places += [
        {path: (before, after) for path, before, after, _ in objects.changes_in(stash)}
        for stash in new.stashes[:_MOST_BRANCHES]
    ]
    places.append({path: (it.committed, it.version) for path, it in new.files.items()})
    doubtful = []
    for path, (before, after) in objects.changes(branch.base, branch.tip).items():
        versions = [place[path][1] for place in places if path in place]
        if after and after not in versions:
            doubtful.append((UncommittedWork.of(path, before, after, PLAIN), versions))
    if len(doubtful) > _MOST_FILES_COMPARED:
        return False
    texts = VersionLines(objects)
    texts.add(it for work, versions in doubtful for it in (work.version, work.committed, *versions))
    return all(texts.is_whole_in(versions, work) for work, versions in doubtful)


def _tips(snapshot: TreeSnapshot) -> set[str]:
    return {*snapshot.branches.values(), *([snapshot.head] if snapshot.head else [])}


def _only_in(commits: Iterable[str]) -> list[str]:
    return ["rev-list", "--ignore-missing", *commits, "--not", "--exclude=refs/stash", "--all"]
