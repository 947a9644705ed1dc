"""Uncommitted work in one file, and whether another version of the file still has it."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from shadowd.project.line_edits import without_markers
from shadowd.project.objects import Objects, Version, are_alike, is_binary, normalized
from shadowd.project.snapshot import TreeSnapshot, is_withheld

Lines: TypeAlias = frozenset[bytes]

_LEFT_BY_AN_OVERWRITE = 0.2
_LINES_COMPARED = 30
_CHARS_COMPARED = 120


@dataclass(kw_only=True, slots=True)
class UncommittedWork:
    """The lines by which `version` differs from `committed`."""

    path: str
    mode: str
    version: str
    committed: Version
    latest: str
    """What ordinary edits have made of it."""
    is_agents: bool = False
    is_away: bool = False
    """It has left its file, for another one or for a stash."""
    moved_to: str = ""


def work_in(snapshot: TreeSnapshot, path: str) -> UncommittedWork | None:
    if not (entry := snapshot.files.get(path)):
        return None
    if snapshot.is_uncommitted(path) and entry.version and not is_withheld(entry.version):
        mode, version = entry.mode, entry.version
    elif entry.staged:
        mode, version = entry.staged
    else:
        return None
    return UncommittedWork(
        path=path, mode=mode, version=version, committed=entry.committed, latest=version
    )


class VersionLines:
    """Versions as sets of lines, without their spaces, which a formatter may change."""

    def __init__(self, objects: Objects, versions: Iterable[Version]) -> None:
        self._objects = objects
        self._contents: dict[str, bytes] = {}
        self._lines: dict[Version, Lines] = {None: frozenset()}
        self.add(versions)

    def add(self, versions: Iterable[Version]) -> None:
        wanted = (it for it in versions if it not in self._contents and not is_withheld(it))
        self._contents |= self._objects.read(wanted)

    def are_alike(self, one: Version, other: Version) -> bool:
        contents = self._contents
        return one == other or are_alike(contents.get(one or ""), contents.get(other or ""))

    def lines(self, version: Version) -> Lines:
        """What is not a text, or could not be read, is one line: its id."""
        if version not in self._lines:
            content = self._contents.get(version or "")
            if content is None or is_binary(text := normalized(content)):
                return frozenset({str(version).encode()})
            text = without_markers(text)
            if text.startswith((b"diff ", b"--- ")):
                text = text.replace(b"\n+", b"\n")  # A patch keeps the lines that it adds.
            self._lines[version] = frozenset(text.translate(None, b" \t").split(b"\n")) - {b""}
        return self._lines[version]

    def is_nothing(self, work: UncommittedWork) -> bool:
        if work.committed is None:
            return not self.lines(work.version) and not self.lines(work.latest)
        return all(self.are_alike(it, work.committed) for it in (work.version, work.latest))

    def is_among(self, lines: Lines, work: UncommittedWork) -> bool:
        """Whether they hold half of what the work added, by length, so that a `}` weighs little."""
        for version in {work.version, work.latest}:
            added = self.lines(version) - self.lines(work.committed)
            if added and 2 * sum(map(len, added & lines)) >= sum(map(len, added)):
                return True
        return False

    def holds(self, version: Version, work: UncommittedWork) -> bool:
        lines, committed = self.lines(version), self.lines(work.committed)
        if self.are_alike(version, work.latest) or self.is_among(lines, work):
            return True
        ours = self.lines(work.latest)
        return ours < committed and (committed - ours).isdisjoint(lines)

    def undoes(self, version: Version, work: UncommittedWork) -> bool:
        """Whether the place of the work reads as committed again, rather than as edited."""
        if self.holds(version, work):
            return False
        lines, ours, committed = map(self.lines, (version, work.latest, work.committed))
        if self.removes(work):
            return 2 * len((committed - ours) & lines) > len(committed - ours)
        added, others = _sample(ours - committed), _sample(lines - committed)
        return not any(difflib.get_close_matches(line, others, 1, 0.7) for line in added)

    def edits(self, version: Version, work: UncommittedWork) -> bool:
        return not self.undoes(version, work) and not self.replaces(version, work)

    def is_binary(self, version: str) -> bool:
        return is_binary(normalized(self._contents.get(version, b"")))

    def removes(self, work: UncommittedWork) -> bool:
        return not self.lines(work.committed) <= self.lines(work.latest)

    def replaces(self, version: Version, work: UncommittedWork) -> bool:
        lines, ours = self.lines(version), self.lines(work.latest)
        is_all_new = len(ours & lines) < _LEFT_BY_AN_OVERWRITE * len(ours)
        return is_all_new and not self.is_among(lines, work)

    def size_of(self, work: UncommittedWork) -> int:
        new, old = (self._contents.get(it or "", b"") for it in (work.version, work.committed))
        if is_binary(normalized(new)):
            return 0
        ours, theirs = normalized(new).splitlines(), normalized(old).splitlines()
        return max(_count_missing(ours, set(theirs)), _count_missing(theirs, set(ours)))


def _sample(lines: Lines) -> list[bytes]:
    return [line[:_CHARS_COMPARED] for line in sorted(lines)[:_LINES_COMPARED]]


def _count_missing(lines: list[bytes], others: set[bytes]) -> int:
    return sum(line not in others for line in lines)
