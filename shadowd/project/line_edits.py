"""Git's line diff and three-way merge, for contents in memory."""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from shadowd.domain.types import frozen
from shadowd.project.git import Git, SnapshotError, split
from shadowd.project.objects import is_binary, normalized

_HEADER = re.compile(
    rb"\n(?:diff --git \S+ \S*?(\d+)(?=\n)|@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@)"
)
_CONFLICT_MARKER = re.compile(rb"(?m)^(?:<{7}|={7}|>{7}|\|{7})(?: .*)?$\n?")


@frozen
class LineEdit:
    """These lines of the old text became these of the new one. They count from 0."""

    old: range
    new: range


class LineDiffer:
    def __init__(self, git: Git, scratch: Path) -> None:
        self._git = git
        self._scratch = scratch

    def between(self, pairs: Sequence[tuple[bytes, bytes]]) -> list[list[LineEdit]]:
        """One process compares all pairs."""
        edits: list[list[LineEdit]] = [[] for _ in pairs]
        if not pairs:
            return edits
        files = {f"{side}/{n}": it[i] for n, it in enumerate(pairs) for i, side in enumerate("ab")}
        output = self._run(files, "diff", "--no-index", "--no-renames", "--text", "-U0", "a", "b")
        current: list[LineEdit] = []
        for number, *fields in _HEADER.findall(b"\n" + output):
            if number:
                current = edits[int(number)]
            else:
                current.append(LineEdit(_lines(*fields[:2]), _lines(*fields[2:])))
        return edits

    def renames(self, gone: Sequence[bytes], new: Sequence[bytes]) -> dict[int, int]:
        """For each of `new` that is much like one of `gone`, the index of that one."""
        if not gone or not new:
            return {}
        files = {f"a/gone-{n}": content for n, content in enumerate(gone)}
        files |= {f"b/new-{n}": content for n, content in enumerate(new)}
        options = ("--no-index", "-M", "--name-status", "--diff-filter=R", "-z")
        names = split(self._run(files, "diff", *options, "a", "b"))
        numbers = [int(name.rpartition("-")[2]) for name in names if "-" in name]
        return dict(zip(numbers[1::2], numbers[::2], strict=True))

    def merge(self, base: bytes, ours: bytes, theirs: bytes, *, union: bool) -> bytes | None:
        """None for a conflict. With `union`, both sides of a conflict between texts stay."""
        base, ours, theirs = map(normalized, (base, ours, theirs))
        if base in (ours, theirs) or ours == theirs:
            return theirs if base == ours else ours
        if any(map(is_binary, (base, ours, theirs))):
            return None
        options = ["--union"] if union else []
        files = {"ours": ours, "base": base, "theirs": theirs}
        try:
            return self._run(files, "merge-file", "-p", *options, *files, highest_code=0)
        except SnapshotError:
            self._git.check_time()
            return None

    def _run(self, files: dict[str, bytes], *arguments: str, highest_code: int = 1) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name)
            for side in "ab":
                (folder / side).mkdir()
            for path, content in files.items():
                (folder / path).write_bytes(content)
            # Without this, git would take up the settings of a repository above the folder.
            env = {"GIT_DIR": str(folder / "none")}
            return self._git.run(*arguments, cwd=folder, env=env, highest_code=highest_code)


def distance(one: bytes, other: bytes) -> int:
    """How many lines only one of them has, but for the markers of a conflict."""
    lines = Counter(without_markers(normalized(one)).splitlines())
    lines.subtract(without_markers(normalized(other)).splitlines())
    return sum(map(abs, lines.values()))


def without_markers(text: bytes) -> bytes:
    return _CONFLICT_MARKER.sub(b"", text) if b"<<<<<<< " in text else text


def _lines(first: bytes, count: bytes) -> range:
    length = int(count or 1)
    start = int(first) - bool(length)
    return range(start, start + length)
