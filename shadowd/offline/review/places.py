"""Finds the lines that a report quotes or cites, in the diff or in the project's files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shadowd.domain.changes import FileDiff, Line, Sign
from shadowd.domain.findings import Evidence
from shadowd.offline.review.result import Place
from shadowd.project.workspace import LocalWorkspace
from shadowd.runs.model.quoted_lines import occurrences

_AROUND = 2
# This matches `a.py:3`, `a.py:3-5`, `a.ts(3,1)`, `"a.py", line 3`, or a name in backticks.
_CITATION = re.compile(
    r"`(?P<quoted>[^`\n]{1,300}?)(?::(?P<at>\d{1,7}))?`"
    r"|(?<![\w./\\@+-])(?P<path>[\w./\\@+-]++)(?::|\(|\", line )(?P<line>\d{1,7})(?!\w)"
)


class Locator:
    """Takes paths that are relative to `root`, and returns places with `prefix` in front."""

    def __init__(self, root: Path, prefix: str, files: Sequence[FileDiff]) -> None:
        self._root = root
        self._prefix = prefix
        self._diffs = {file.path: file for file in files}
        self._workspace = LocalWorkspace(str(root))

    def cited(self, text: str) -> list[Place]:
        """The places that the text cites.

        A path with no line number counts only if its file changed.
        """
        places = {}
        for found in _CITATION.finditer(text):
            number = int(found["at"] or found["line"] or 0)
            path = self._known(found["quoted"] or found["path"])
            if path and (number or path in self._diffs):
                places[path, number] = self._at(path, number)
        return sorted(filter(None, places.values()), key=lambda place: place.start is None)

    def quoted(self, evidence: Evidence, cited: Sequence[Place]) -> Place | None:
        """Locate a quote. Of several matches, prefer a cited place, and then a changed line."""
        path = evidence.path and self._known(evidence.path)
        if path:
            found = [*self._in_diff(path, evidence.quote)]
            found += self._matches(path, self._lines(path), evidence.quote)
        else:
            # A quote with neither a path nor a `seq` is of removed lines, so search every diff.
            names = self._diffs if evidence.seq is None else ()
            found = [place for name in names for place in self._in_diff(name, evidence.quote)]

        def rank(place: Place) -> tuple[bool, bool]:
            lines = range(place.start or 0, (place.end or 0) + 1)
            is_cited = any(it.path == place.path and it.start in lines for it in cited)
            return is_cited, any(line.sign is not Sign.KEPT for line in place.quoted)

        return max(found, key=rank, default=Place(self._prefix + path) if path else None)

    def _known(self, name: str) -> str | None:
        path = name.replace("\\", "/").removeprefix(f"{self._root.as_posix()}/")
        path = path.removeprefix("./")
        if path in self._diffs:
            return path
        if self._workspace.exists(path) and not Path(path).is_absolute() and ".." not in path:
            return path
        ending = [each for each in self._diffs if each.endswith(f"/{path}")]
        return ending[0] if len(ending) == 1 else None

    def _hunks(self, path: str) -> list[tuple[Line, ...]]:
        return [hunk.lines for hunk in self._diffs[path].hunks] if path in self._diffs else []

    def _lines(self, path: str) -> list[Line]:
        texts = (self._workspace.read(path) or "").removesuffix("\n").split("\n")
        return [Line(Sign.KEPT, text, number) for number, text in enumerate(texts, 1)]

    def _at(self, path: str, number: int) -> Place | None:
        if not number:
            return Place(self._prefix + path)

        def sources() -> Iterator[Sequence[Line]]:
            yield from self._hunks(path)
            yield self._lines(path)

        for lines in sources():
            for line in lines:
                if line.number == number and line.sign is not Sign.REMOVED:
                    return self._place(path, lines, [line])
        return Place(self._prefix + path) if path in self._diffs else None

    def _in_diff(self, path: str, quote: str) -> Iterator[Place]:
        for other_side in (Sign.REMOVED, Sign.ADDED):
            for lines in self._hunks(path):
                yield from self._matches(path, lines, quote, other_side)

    def _matches(
        self, path: str, lines: Sequence[Line], quote: str, without: Sign | None = None
    ) -> Iterator[Place]:
        for positions in occurrences(quote, lines, without):
            yield self._place(path, lines, [lines[at] for at in positions])

    def _place(self, path: str, lines: Sequence[Line], quoted: Sequence[Line]) -> Place:
        first, last = lines.index(quoted[0]), lines.index(quoted[-1])
        excerpt = lines[max(0, first - _AROUND) : last + _AROUND + 1]
        numbers = [line.number for line in quoted if line.sign is not Sign.REMOVED]
        if not numbers:
            near = (*lines[last:], *reversed(lines[:first]))
            numbers = [next((line.number for line in near if line.sign is not Sign.REMOVED), None)]
        return Place(self._prefix + path, numbers[0], numbers[-1], tuple(quoted), tuple(excerpt))
