"""Removes from a file's change whatever other people's commits and stashes brought in.

A pull, merge, rebase or checkout changes files, but the agent did not write those lines. The reflog
shows which commits the agent made. The *base* of a snapshot is the project without those commits.
If a file's base differs between two snapshots, that difference is applied to the file's earlier
version too, and whatever still differs from the later version is the agent's own change. A stash
of the person's that the agent applies is removed in the same way.
"""

import re
import time
from collections.abc import Mapping
from dataclasses import replace

from shadowd.domain.types import frozen
from shadowd.project.git import read_if_there, stamp_of
from shadowd.project.objects import (
    LineDiffer,
    Objects,
    Version,
    distance,
    normalized,
    without_markers,
)
from shadowd.project.snapshot import Difference, TreeSnapshot

# These patterns match reflog messages, which say what moved HEAD.
_CREATES_COMMIT = re.compile(
    r"commit|revert|am\b|.*: Merge made by|[^:]*\((?:reword|squash|fixup)\)"
)
_COPIES_COMMIT = re.compile(
    r"commit \(cherry-pick\)|cherry-pick|[^:]*\((?:pick|continue|edit)\)|rebase:"
)
_REWRITES_HISTORY = re.compile(r"(?:fixup|reword|split|drop): updating ")
_RESOLVES_CONFLICT = re.compile(r"commit \(cherry-pick\)|[^:]*\(continue\)")
_MOST_COMMITS = 500
_MOST_STASHES = 5
_MOST_MERGES = 200

_Patch = tuple[str | None, str | None]
"""The difference from the first commit to the second."""


@frozen
class _Commit:
    parents: tuple[str, ...]
    identity: str
    """The author, author time and subject, which a rebased or cherry-picked copy keeps."""
    time: int

    @property
    def parent(self) -> str | None:
        return self.parents[0] if self.parents else None


@frozen
class _Base:
    """The project without the agent's commits: a commit, with patches to apply on top of it."""

    commit: str | None
    patches: tuple[_Patch, ...] = ()


@frozen
class GitActivity:
    """What git did in the work tree between two snapshots."""

    commits: tuple[str, ...] = ()
    has_reset: bool = False
    left_behind: tuple[str, ...] = ()
    """The tips of the branches that the agent committed to and then switched away from."""


class History:
    """Remembers which commits the agent made, and which stashes are the person's."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._differ = LineDiffer(objects.git, objects.store.scratch)
        self._last_line = b""
        self._read_bytes = 0
        self._agent_commits: dict[str, _Commit] = {}
        self._left_commits: dict[str, _Commit] = {}
        self._resolved: set[str] = set()
        """Rebased or picked copies of other people's commits, where the agent fixed a conflict."""
        self._foreign_stashes: set[str] = set()
        self._merges_left = 0

    def read_reflog(
        self,
        old: TreeSnapshot | None,
        new: TreeSnapshot,
        *,
        by_agent: bool,
        made_elsewhere: bool = False,
    ) -> GitActivity:
        """Reads the new reflog entries, and records their commits as the agent's if `by_agent`.

        With `made_elsewhere`, the agent may have committed in a work tree that is gone by now.
        """
        entries = self._new_entries(self._reflog(new))
        # Commits on a branch that the agent left count as its own again, in case it now merges that
        # branch or switches back to it.
        self._agent_commits |= self._left_commits
        self._left_commits = {}
        if old is None or not by_agent:
            self._foreign_stashes |= set(new.stashes) - set(old.stashes if old else ())
        if old is None:
            return GitActivity()
        copied = [commit for commit, action in entries if _COPIES_COMMIT.match(action)]
        made = [it for it, action in entries if _CREATES_COMMIT.match(action) and it not in copied]
        heads = [old.head, *(commit for commit, _ in entries)]
        for before, (tip, action) in zip(heads, entries, strict=False):
            if before and _REWRITES_HISTORY.match(action):
                # `git history` logs only the last of the commits that it writes.
                (copied if action.startswith("drop") else made).extend(
                    self._commits(tip, f"^{before}")
                )
        if (made_elsewhere or not self._last_line) and new.head and old.head != new.head:
            # Without a reflog, a commit counts as made here if it was authored since `old`.
            found = self._commits(new.head, *([f"^{old.head}"] if old.head else []))
            made += [name for name, commit in found.items() if commit.time >= int(old.began)]
        if by_agent:
            self._resolved |= {it for it, action in entries if _RESOLVES_CONFLICT.match(action)}
        commits = (*made, *copied)
        if commits and by_agent:
            found = self._commits(*commits, walk=False)
            # A rebased or cherry-picked copy is the agent's only if its original was.
            identities = {commit.identity for commit in self._agent_commits.values()}
            identities |= {found[name].identity for name in made if name in found}
            self._agent_commits |= {
                name: it for name, it in found.items() if it.identity in identities
            }
        has_reset = any(action.startswith("reset:") for _, action in entries)
        left = {heads[at]: None for at, (_, it) in enumerate(entries) if it.startswith("checkout:")}
        tips = (tip for tip in left if by_agent and tip and self._is_left_behind(tip, new.head))
        return GitActivity(commits, has_reset, tuple(tips))

    def guess_activity(self, old: TreeSnapshot, new: TreeSnapshot) -> GitActivity:
        """Infers from HEAD alone what git did while no daemon was running."""
        if not new.head or new.head == old.head:
            return GitActivity()
        commits = tuple(self._commits(new.head, *([f"^{old.head}"] if old.head else [])))
        return GitActivity(commits, has_reset=not commits)

    def first_head(self, snapshot: TreeSnapshot) -> str | None:
        """The commit at which the work tree was made."""
        first = re.match(rb"\w+ (\w+) ", self._reflog(snapshot))
        return first[1].decode() if first else snapshot.head

    def has_moved_since(self, moment: float) -> bool:
        stamp = stamp_of(self._objects.repository.git_dir / "logs/HEAD")
        return bool(stamp) and moment <= stamp[0] / 1e9 <= time.time()

    def leave(self, tip: str, head: str | None) -> set[str]:
        """Returns the files that the agent's commits changed on a branch that it has left.

        Those commits are set aside, so that switching branches does not look like undoing them.
        """
        left = self._commits(tip, f"^{head or tip}").keys() & self._agent_commits.keys()
        self._left_commits |= {name: self._agent_commits.pop(name) for name in left}
        return {change[0] for name in left for change in self._objects.changes_in(name)}

    def _is_left_behind(self, tip: str, head: str | None) -> bool:
        """Whether this is a commit of the agent's that is on a branch, but not under `head`."""
        if not (head and tip in self._agent_commits and self._commits(tip, f"^{head}")):
            return False
        branches = ("for-each-ref", "--count=1", "--contains", tip, "refs/heads", "refs/remotes")
        return bool(self._objects.ask_project(*branches))

    def agent_changes(
        self, old: TreeSnapshot, new: TreeSnapshot, found: Mapping[str, Difference]
    ) -> dict[str, Difference]:
        """The differences in `found`, without what other people's commits and stashes caused."""
        self._merges_left = _MOST_MERGES
        own = self._without_commits(old, new, found)
        theirs = [stash for stash in old.stashes if stash in self._foreign_stashes] if own else []
        for stash in theirs[:_MOST_STASHES]:
            for path, start, end, _ in self._objects.changes_in(stash):
                if path not in own or not own[path].known:
                    continue
                if (rest := self._without_change(own[path], start, end)) is None:
                    del own[path]
                elif stash not in new.stashes and rest.before and rest.after:
                    own[path] = rest
        return own

    def _without_commits(
        self, old: TreeSnapshot, new: TreeSnapshot, found: Mapping[str, Difference]
    ) -> dict[str, Difference]:
        states = [(each.head, each.merging, each.picking) for each in (old, new)]
        if not found or states[0] == states[1]:
            return dict(found)
        old_tips, new_tips = self._foreign_tips(old), self._foreign_tips(new)
        was, now = self._base(old, old_tips, new_tips), self._base(new, new_tips, old_tips)
        now = replace(now, patches=(*self._resolutions(old, new), *now.patches))
        if was == now:
            return dict(found)
        base_changes = self._objects.changes(was.commit, now.commit)
        patches = [[self._objects.changes(*patch) for patch in base.patches] for base in (was, now)]
        own = {}
        for path, difference in found.items():
            old_patches, new_patches = (
                [patch[path] for patch in side if path in patch] for side in patches
            )
            if path in base_changes:
                old_base, new_base = base_changes[path]
            elif old_patches or new_patches:
                old_base = new_base = (old_patches or new_patches)[0][0]
            else:
                own[path] = difference
                continue
            for start, end in old_patches:
                old_base = self._apply_change(old_base, start, end, difference.known)
            for start, end in new_patches:
                new_base = self._apply_change(new_base, start, end, difference.known)
            if part := self._without_change(difference, old_base, new_base):
                own[path] = part
        return own

    def _without_change(
        self, difference: Difference, old: Version, new: Version
    ) -> Difference | None:
        """Removes someone else's change from `old` to `new`. None if no difference remains."""
        before = self._apply_change(difference.before, old, new, difference.known)
        after = difference.after
        if before == after:
            return None
        # Rewriting the commit that added a file takes it out of the base, but not off the disk.
        if before == difference.before or (before is None and after and difference.known):
            return difference
        if not (difference.known and before and after):
            return replace(difference, before=before)
        if self._merges_left <= 0:
            return replace(difference, known=False)
        self._merges_left -= 1
        contents = self._objects.read((difference.before, before, after))
        if before not in contents or after not in contents:
            return replace(difference, known=False)
        expected, actual = normalized(contents[before]), normalized(contents[after])
        remaining_lines = distance(expected, actual)
        # Git may put a conflict's two sides in either order, so there only the set of lines is
        # compared.
        if expected == actual or (not remaining_lines and without_markers(actual) != actual):
            return None
        # Amending or undoing a commit also changes the base, but brings nothing in. So the original
        # difference is kept if it is the smaller one.
        original = contents.get(difference.before or "")
        if original is not None and distance(original, contents[after]) < remaining_lines:
            return difference
        return replace(difference, before=before)

    def _apply_change(
        self, version: Version, start: Version, end: Version, may_read: bool
    ) -> Version:
        """Applies the change from `start` to `end` to `version`. On failure, returns `version`."""
        if version in (start, end):
            return end
        if start == end or not (version and end and may_read) or self._merges_left <= 0:
            return version
        self._merges_left -= 1
        contents = self._objects.read((version, start, end))
        if version not in contents or end not in contents:
            return version
        base = contents.get(start or "", b"")
        merged = self._differ.merge(base, contents[version], contents[end], union=True)
        return version if merged is None else self._objects.store.put(merged)

    def _foreign_tips(self, snapshot: TreeSnapshot) -> list[str]:
        """The newest commits in the snapshot's history that the agent did not make."""
        waiting = [name for name in (snapshot.head, *snapshot.merging) if name]
        tips, seen = [], set()
        while waiting:
            if (name := waiting.pop(0)) in seen:
                continue
            seen.add(name)
            if name in self._agent_commits:
                waiting[:0] = self._agent_commits[name].parents
            else:
                tips.append(name)
        if len(tips) < 2:
            return tips
        newest = self._objects.run("merge-base", "--independent", *tips).decode().split()
        return [name for name in tips if name in newest]

    def _base(self, snapshot: TreeSnapshot, tips: list[str], other_tips: list[str]) -> _Base:
        """The base of a snapshot. `other_tips` are the tips of the snapshot it is compared with."""
        patches: list[_Patch] = []
        for number, tip in enumerate(tips[1:], 1):
            fork = self._objects.run("merge-base", tip, *tips[:number], highest_code=1)
            patches.append((fork.decode().strip() or None, tip))
        if self._agent_commits and tips and tips != other_tips:
            # Other people's commits may lie on top of the agent's, which must then be undone.
            for name, commit in self._commits(*tips, *(f"^{it}" for it in other_tips)).items():
                if name in self._agent_commits and len(commit.parents) == 1:
                    patches.append((name, commit.parent))
        if snapshot.picking and snapshot.picking not in self._agent_commits:
            for name, commit in self._commits(snapshot.picking, walk=False).items():
                patches.append((commit.parent, name))
        return _Base(next(iter(tips), None), tuple(patches))

    def _resolutions(self, old: TreeSnapshot, new: TreeSnapshot) -> list[_Patch]:
        """Patches that make the agent's conflict resolutions count as its own changes."""
        resolved, self._resolved = self._resolved - self._agent_commits.keys(), set()
        if not (resolved and old.head and new.head):
            return []
        # In the base, each resolved commit is undone and its original is applied instead.
        left_behind = self._commits(old.head, old.picking or old.head, f"^{new.head}")
        originals = {commit.identity: (name, commit) for name, commit in left_behind.items()}
        patches: list[_Patch] = []
        for name, copy in self._commits(new.head, f"^{old.head}").items():
            if name in resolved and copy.identity in originals:
                source, original = originals[copy.identity]
                patches += [(name, copy.parent), (original.parent, source)]
        return patches

    def _commits(self, *names: str, walk: bool = True) -> dict[str, _Commit]:
        output = self._objects.run(
            *("rev-list", "--ignore-missing", "--format=%x00%H%x00%P%x00%at%x00%ae %s%x00"),
            f"--max-count={_MOST_COMMITS}" if walk else "--no-walk",
            "--stdin",
            lines=names,
        )
        fields = output.decode(errors="replace").split("\0")
        rows = (fields[n : n + 4] for n in range(1, len(fields), 5))
        return {
            name: _Commit(tuple(parents.split()), f"{time} {rest}", int(time or 0))
            for name, parents, time, rest in rows
        }

    def _reflog(self, snapshot: TreeSnapshot) -> bytes:
        repository = self._objects.repository
        if not (repository.has_ref_tables and snapshot.head):
            return read_if_there(repository.git_dir / "logs/HEAD")
        newest_first = self._objects.git.run(
            *("log", "-g", f"-{_MOST_COMMITS}", "--no-show-signature", "--no-mailmap"),
            *("--date=raw", "--format=0 %H %gd%x09%gs", "HEAD", "--"),
            cwd=repository.top,
        )
        return b"".join(reversed(newest_first.splitlines(keepends=True)))

    def _new_entries(self, log: bytes) -> list[tuple[str, str]]:
        """The reflog entries since the last call, as (commit, message)."""
        start = self._read_bytes
        # If git has expired old entries, the saved offset is no longer valid.
        if not log.endswith(self._last_line, 0, start):
            place = log.rfind(self._last_line)
            start = place + len(self._last_line) if place >= 0 else 0
        self._read_bytes = log.rfind(b"\n") + 1
        self._last_line = log[log.rfind(b"\n", 0, self._read_bytes - 1) + 1 : self._read_bytes]
        lines = log[start : self._read_bytes].rsplit(b"\n", _MOST_COMMITS)[-_MOST_COMMITS:-1]
        found = (re.match(r"\w+ (\w+) [^\t]*\t(.*)", it.decode(errors="replace")) for it in lines)
        return [(entry[1], entry[2]) for entry in found if entry]
