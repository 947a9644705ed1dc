"""Tells the agent's commits from other people's, and takes what those brought in out of a change.

The reflog says which commits were made in this work tree, and so while the agent had it. Beneath
them lies the *base*: the project as other people's commits have it. When the base of a file moves,
the same move is made on the file's earlier version, and what then differs is the agent's. A stash
of the person's that comes back is taken out in the same way.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from shadowd.domain.types import frozen
from shadowd.project.git import read_if_there
from shadowd.project.line_edits import LineDiffer, distance, without_markers
from shadowd.project.objects import Objects, Version, normalized
from shadowd.project.snapshot import Difference, TreeSnapshot

_MAKES = re.compile(r"commit|revert|am\b|.*: Merge made by|[^:]*\((?:reword|squash|fixup)\)")
_COPIES = re.compile(r"commit \(cherry-pick\)|cherry-pick|[^:]*\((?:pick|continue|edit)\)|rebase:")
_RESOLVES = re.compile(r"commit \(cherry-pick\)|[^:]*\(continue\)")
_MOST_COMMITS = 500
_MOST_STASHES = 5
_MOST_MERGES = 200


@frozen
class _Commit:
    parents: tuple[str, ...]
    identity: str
    """What a rebase keeps: the author, the author's time and the subject."""
    time: int

    @property
    def parent(self) -> str | None:
        return self.parents[0] if self.parents else None


@frozen
class _Base:
    commit: str | None
    moves: tuple[tuple[str | None, str | None], ...] = ()
    """From one commit to another, each to be made on top."""


@frozen
class GitActivity:
    """What git did in the work tree between two snapshots."""

    commits: tuple[str, ...] = ()
    has_reset: bool = False


class History:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._editor = LineDiffer(objects.git, objects.store.scratch)
        self._last_line = b""
        self._read_bytes = 0
        self._own: dict[str, _Commit] = {}
        self._resolved: set[str] = set()
        """Copies of other people's commits, in which the agent resolved a conflict."""
        self._their_stashes: set[str] = set()
        self._merges_left = 0

    def catch_up(
        self, old: TreeSnapshot | None, new: TreeSnapshot, *, by_agent: bool
    ) -> GitActivity:
        entries = self._new_entries(self._reflog(new))
        if old is None or not by_agent:
            self._their_stashes |= set(new.stashes) - set(old.stashes if old else ())
        if old is None:
            return GitActivity()
        copied = [commit for commit, action in entries if _COPIES.match(action)]
        made = [it for it, action in entries if _MAKES.match(action) and it not in copied]
        if not self._last_line and new.head and old.head != new.head:
            # Without a reflog, a commit is taken to be made here if it was written meanwhile.
            found = self._commits(new.head, *([f"^{old.head}"] if old.head else []))
            made = [name for name, commit in found.items() if commit.time >= int(old.began)]
        if by_agent:
            self._resolved |= {commit for commit, action in entries if _RESOLVES.match(action)}
        if commits := (*made, *copied):
            identities = {commit.identity for commit in self._own.values()}
            found = self._commits(*commits, walk=False)
            if by_agent:
                identities |= {found[name].identity for name in made if name in found}
            for name, commit in found.items():
                if by_agent and (name in made or commit.identity in identities):
                    self._own[name] = commit
        return GitActivity(commits, any(action.startswith("reset:") for _, action in entries))

    def agents_part(
        self, old: TreeSnapshot, new: TreeSnapshot, found: Mapping[str, Difference]
    ) -> dict[str, Difference]:
        self._merges_left = _MOST_MERGES
        own = self._without_commits(old, new, found)
        theirs = [stash for stash in old.stashes if stash in self._their_stashes] if own else []
        for stash in theirs[:_MOST_STASHES]:
            for path, start, end, _ in self._objects.brought_by(stash):
                if path not in own or not own[path].known:
                    continue
                if (rest := self._rest(own[path], start, end)) is None:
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
        old_tips, new_tips = self._tips(old), self._tips(new)
        was, now = self._base(old, old_tips, new_tips), self._base(new, new_tips, old_tips)
        now = replace(now, moves=(*self._resolutions(old, new), *now.moves))
        if was == now:
            return dict(found)
        shift = self._objects.changes(was.commit, now.commit)
        moves = [[self._objects.changes(*move) for move in base.moves] for base in (was, now)]
        own = {}
        for path, difference in found.items():
            its = [[move[path] for move in side if path in move] for side in moves]
            if path not in shift and not any(its):
                own[path] = difference
                continue
            bases = list(shift.get(path) or ((its[0] or its[1])[0][0],) * 2)
            for side in (0, 1):
                for start, end in its[side]:
                    bases[side] = self._moved(bases[side], start, end, difference.known)
            if part := self._rest(difference, *bases):
                own[path] = part
        return own

    def _rest(self, difference: Difference, old: Version, new: Version) -> Difference | None:
        before, after = self._moved(difference.before, old, new, difference.known), difference.after
        if before == after:
            return None
        if before == difference.before:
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
        left = distance(expected, actual)
        # The order of a conflict's sides is git's choice. Any other new order is an edit.
        if expected == actual or (not left and without_markers(actual) != actual):
            return None
        # The base also moves when a commit is amended or undone, which brings nothing in.
        plain = contents.get(difference.before or "")
        if plain is not None and distance(plain, contents[after]) < left:
            return difference
        return replace(difference, before=before)

    def _moved(self, version: Version, start: Version, end: Version, may_read: bool) -> Version:
        """`version` with the change from `start` to `end`, or as it is if that cannot be made."""
        if version in (start, end):
            return end
        if start == end or not (version and end and may_read) or self._merges_left <= 0:
            return version
        self._merges_left -= 1
        contents = self._objects.read((version, start, end))
        if version not in contents or end not in contents:
            return version
        base = contents.get(start or "", b"")
        merged = self._editor.merge(base, contents[version], contents[end], union=True)
        return version if merged is None else self._objects.store.put(merged)

    def _tips(self, snapshot: TreeSnapshot) -> list[str]:
        """The newest commits of other people's beneath the agent's."""
        waiting = [name for name in (snapshot.head, *snapshot.merging) if name]
        tips, seen = [], set()
        while waiting:
            if (name := waiting.pop(0)) in seen:
                continue
            seen.add(name)
            if name in self._own:
                waiting[:0] = self._own[name].parents
            else:
                tips.append(name)
        if len(tips) < 2:
            return tips
        newest = self._objects.run("merge-base", "--independent", *tips).decode().split()
        return [name for name in tips if name in newest]

    def _base(self, snapshot: TreeSnapshot, tips: list[str], other_tips: list[str]) -> _Base:
        moves: list[tuple[str | None, str | None]] = []
        for number, tip in enumerate(tips[1:], 1):
            fork = self._objects.run("merge-base", tip, *tips[:number], highest_code=1)
            moves.append((fork.decode().strip() or None, tip))
        if self._own and tips and tips != other_tips:
            # Other people's commits may lie on top of the agent's.
            for name, commit in self._commits(*tips, *(f"^{it}" for it in other_tips)).items():
                if name in self._own and len(commit.parents) == 1:
                    moves.append((name, commit.parent))
        if snapshot.picking and snapshot.picking not in self._own:
            for name, commit in self._commits(snapshot.picking, walk=False).items():
                moves.append((commit.parent, name))
        return _Base(next(iter(tips), None), tuple(moves))

    def _resolutions(
        self, old: TreeSnapshot, new: TreeSnapshot
    ) -> list[tuple[str | None, str | None]]:
        """Moves that put the original of each resolved commit in its place."""
        resolved, self._resolved = self._resolved - self._own.keys(), set()
        if not (resolved and old.head and new.head):
            return []
        left_behind = self._commits(old.head, old.picking or old.head, f"^{new.head}")
        originals = {commit.identity: (name, commit) for name, commit in left_behind.items()}
        moves: list[tuple[str | None, str | None]] = []
        for name, copy in self._commits(new.head, f"^{old.head}").items():
            if name in resolved and copy.identity in originals:
                source, original = originals[copy.identity]
                moves += [(name, copy.parent), (original.parent, source)]
        return moves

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
        """Each commit that HEAD has moved to since the last call, and how."""
        start = self._read_bytes
        if not log.endswith(self._last_line, 0, start):  # Git has dropped old entries.
            place = log.rfind(self._last_line)
            start = place + len(self._last_line) if place >= 0 else 0
        self._read_bytes = log.rfind(b"\n") + 1
        self._last_line = log[log.rfind(b"\n", 0, self._read_bytes - 1) + 1 : self._read_bytes]
        lines = log[start : self._read_bytes].rsplit(b"\n", _MOST_COMMITS)[-_MOST_COMMITS:-1]
        found = (re.match(r"\w+ (\w+) [^\t]*\t(.*)", it.decode(errors="replace")) for it in lines)
        return [(entry[1], entry[2]) for entry in found if entry]
