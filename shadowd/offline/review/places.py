"""Finds the lines that a check or a command cites, in the diff or in the project's files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shadowd.domain.changes import FileDiff, Line, Sign
from shadowd.domain.findings import Location
from shadowd.findings.quotes import location_at
from shadowd.project.workspace import LocalWorkspace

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

    def cited(self, text: str) -> list[Location]:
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

    def _at(self, path: str, number: int) -> Location | None:
        if not number:
            return Location(self._prefix + path)

        def sources() -> Iterator[Sequence[Line]]:
            yield from self._hunks(path)
            yield self._lines(path)

        for lines in sources():
            for at, line in enumerate(lines):
                if line.number == number and line.sign is not Sign.REMOVED:
                    return location_at(self._prefix + path, lines, [at])
        return Location(self._prefix + path) if path in self._diffs else None
