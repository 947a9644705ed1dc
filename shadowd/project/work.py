"""Compares uncommitted work with other versions of a file, to tell whether it survives in them."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from shadowd.project.objects import (
    Objects,
    Version,
    is_binary,
    normalized,
    same_content,
    without_markers,
)
from shadowd.project.snapshot import TreeSnapshot, is_withheld

Lines: TypeAlias = frozenset[bytes]

_MOST_SHARE_KEPT_BY_OVERWRITE = 0.2
_LINES_COMPARED = 30
_CHARS_COMPARED = 120


@dataclass(kw_only=True, slots=True)
class UncommittedWork:
    """One file's uncommitted changes: the lines by which `version` differs from `committed`."""

    path: str
    mode: str
    version: str
    committed: Version
    latest: str
    """The file's newest version that came from `version` by ordinary edits."""
    is_agents: bool = False
    has_left_file: bool = False
    """True if the work is no longer in its file, but was found in another file or in a stash."""
    moved_to: str = ""

    @classmethod
    def of(cls, path: str, committed: Version, version: str, mode: str) -> Self:
        return cls(path=path, mode=mode, version=version, committed=committed, latest=version)


def work_in(snapshot: TreeSnapshot, path: str) -> UncommittedWork | None:
    """The uncommitted work that a file has in the snapshot, on disk or else in the index."""
    if not (entry := snapshot.files.get(path)):
        return None
    if snapshot.is_uncommitted(path) and entry.version:
        return UncommittedWork.of(path, entry.committed, entry.version, entry.saved_mode)
    return staged_work_in(snapshot, path)


def staged_work_in(snapshot: TreeSnapshot, path: str) -> UncommittedWork | None:
    """The file's version in the index, if that is neither the committed one nor the one on disk."""
    if not ((entry := snapshot.files.get(path)) and entry.staged):
        return None
    mode, version = entry.staged
    # The index does not keep permissions, so a private file's are taken from the disk.
    mode = entry.saved_mode if mode == entry.mode else mode
    return UncommittedWork.of(path, entry.committed, version, mode)


class VersionLines:
    """Compares versions as sets of lines. Spaces are ignored, since a formatter may change them.

    Load a version with `add` before asking about it.
    """

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._contents: dict[str, bytes] = {}
        self._lines: dict[Version, Lines] = {None: frozenset()}

    def add(self, versions: Iterable[Version]) -> None:
        wanted = (it for it in versions if it not in self._contents and not is_withheld(it))
        self._contents |= self._objects.read(wanted)

    def add_content(self, name: str, content: bytes) -> None:
        self._contents[name] = content

    def same_content(self, one: Version, other: Version) -> bool:
        contents = self._contents
        return one == other or same_content(contents.get(one or ""), contents.get(other or ""))

    def lines(self, version: Version) -> Lines:
        """The version's lines. A binary or unreadable version has its id as its only line."""
        if version not in self._lines:
            content = self._contents.get(version or "")
            if content is None or is_binary(text := normalized(content)):
                return frozenset({str(version).encode()})
            text = without_markers(text)
            if text.startswith((b"diff ", b"--- ", b"From ")):
                # Work that was saved as a patch file should match the lines that the patch adds.
                text = text.replace(b"\n+", b"\n")
            self._lines[version] = frozenset(text.translate(None, b" \t").split(b"\n")) - {b""}
        return self._lines[version]

    def is_empty(self, work: UncommittedWork) -> bool:
        """Whether there is nothing to lose: an empty new file, or one that equals its commit."""
        if work.committed is None:
            return not self.lines(work.version) and not self.lines(work.latest)
        return all(self.same_content(it, work.committed) for it in (work.version, work.latest))

    def mostly_in(self, lines: Lines, work: UncommittedWork) -> bool:
        """Whether `lines` include at least half of what the work added."""
        # This is measured in characters, so that a common line such as `}` counts for little.
        for version in {work.version, work.latest}:
            added = self.lines(version) - self.lines(work.committed)
            if added and 2 * sum(map(len, added & lines)) >= sum(map(len, added)):
                return True
        return False

    def is_whole_in(self, versions: Collection[Version], work: UncommittedWork) -> bool:
        """Whether these versions together hold every added line that later edits did not remove."""
        added = self.lines(work.version) - self.lines(work.committed)
        if not (left := added & self.lines(work.latest)):
            return any(self.contains_work(version, work) for version in versions)
        return not left.difference(*map(self.lines, versions))

    def contains_work(self, version: Version, work: UncommittedWork) -> bool:
        """Whether the version has the work's added lines. If the work only deleted lines, the
        version must lack those lines instead."""
        lines, committed = self.lines(version), self.lines(work.committed)
        if self.same_content(version, work.latest) or self.mostly_in(lines, work):
            return True
        ours = self.lines(work.latest)
        return ours < committed and (committed - ours).isdisjoint(lines)

    def undoes_work(self, version: Version, work: UncommittedWork) -> bool:
        """Whether the version has the committed text back, and not an edited form of the work."""
        if self.contains_work(version, work):
            return False
        lines, ours, committed = map(self.lines, (version, work.latest, work.committed))
        if self.deletes_lines(work):
            return 2 * len((committed - ours) & lines) > len(committed - ours)
        added, others = _sample(ours - committed), _sample(lines - committed)
        return not any(difflib.get_close_matches(line, others, 1, 0.7) for line in added)

    def edits_work(self, version: Version, work: UncommittedWork) -> bool:
        if is_withheld(work.latest):
            return True  # There is no content to compare.
        return not self.undoes_work(version, work) and not self.overwrites_work(version, work)

    def is_binary(self, version: str) -> bool:
        return is_binary(normalized(self._contents.get(version, b"")))

    def deletes_lines(self, work: UncommittedWork) -> bool:
        return not self.lines(work.committed) <= self.lines(work.latest)

    def overwrites_work(self, version: Version, work: UncommittedWork) -> bool:
        """Whether the version has almost none of the file's lines, and lacks the work too."""
        lines, ours = self.lines(version), self.lines(work.latest)
        is_all_new = len(ours & lines) < _MOST_SHARE_KEPT_BY_OVERWRITE * len(ours)
        return is_all_new and not self.mostly_in(lines, work)

    def line_count(self, work: UncommittedWork) -> int:
        """The number of lines that the work added or removed, whichever is greater."""
        new, old = (self._contents.get(it or "", b"") for it in (work.version, work.committed))
        if is_binary(normalized(new)):
            return 0
        ours, theirs = normalized(new).splitlines(), normalized(old).splitlines()
        return max(_count_missing(ours, set(theirs)), _count_missing(theirs, set(ours)))


def _sample(lines: Lines) -> list[bytes]:
    return [line[:_CHARS_COMPARED] for line in sorted(lines)[:_LINES_COMPARED]]


def _count_missing(lines: list[bytes], others: set[bytes]) -> int:
    return sum(line not in others for line in lines)
