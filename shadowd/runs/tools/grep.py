"""The `grep` tool, which finds the lines that match a regular expression."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.masking.text import masked
from shadowd.project.access import Project, Walk, glob_matcher
from shadowd.project.files import MAX_FILE_BYTES
from shadowd.project.threads import Deadline, scan
from shadowd.runs.tools.tool import PAGE_CHARS, ToolArguments, ToolScope, clipped, tool

if TYPE_CHECKING:
    from regex import Pattern

_SECONDS = 10
_MATCH_SECONDS = 1
_MAX_SLOW_FILES = 2
_MAX_LINE_CHARS = 300
_MAX_REPEATS = 10_000


class _GrepArguments(ToolArguments):
    pattern: str = Field(min_length=1, max_length=1000)
    path: str = "."
    glob: str = Field("", max_length=500)
    ignore_case: bool = False
    context: int = Field(0, ge=0, le=20, description="Lines around a match, up to 20")
    limit: int = Field(100, ge=1)


@tool("grep", "Search project files for a regular expression.", _GrepArguments)
async def grep(arguments: _GrepArguments, scope: ToolScope) -> str:
    return await scan(
        lambda deadline: _GrepSearch(arguments, scope.project, deadline).run(), _SECONDS
    )


class _GrepSearch:
    def __init__(self, arguments: _GrepArguments, project: Project, deadline: Deadline) -> None:
        self._arguments = arguments
        self._project = project
        self._deadline = deadline
        self._pattern = _compile(arguments.pattern, ignore_case=arguments.ignore_case)
        self._notes: dict[str, str] = {}
        self._too_slow: list[str] = []

    def run(self) -> str:
        found: list[str] = []
        room = PAGE_CHARS
        for match in self._matches():
            room -= len(match) + 1
            if len(found) == self._arguments.limit or room < 0:
                self._notes["limit"] = "[There are more matches. Narrow the search.]"
                break
            found.append(match)
        if self._too_slow:
            self._notes["slow"] = (
                f"[The pattern backtracks too much in {', '.join(self._too_slow)}. "
                "Simplify it: avoid nested repeats like (a+)+.]"
            )
            if not found:
                raise ToolError("\n".join(self._notes.values()))
        lines = [match for match in found if match] or ["No matches."]
        return "\n".join([*lines, *self._notes.values()])

    def _matches(self) -> Iterator[str]:
        start = self._project.readable(self._arguments.path)
        if not start.is_dir():
            yield from self._in_file(start, start.relative_to(self._project.root()).as_posix())
            return
        wanted = glob_matcher(self._arguments.glob or "*")
        walk = Walk(self._project, start, self._deadline, skip_filtered=True)
        for node in walk:
            if not node.is_file or not wanted(node) or self._project.is_secret(node.path):
                continue
            try:
                yield from self._in_file(node.path, node.name)
            except (OSError, ToolError):
                continue  # The file is binary, unreadable or was just deleted.
            if len(self._too_slow) == _MAX_SLOW_FILES:
                self._deadline.expire()
        if not walk.complete:
            self._notes["time"] = "[Not all files were searched. Give a narrower path.]"

    def _in_file(self, path: Path, name: str) -> Iterator[str]:
        file = self._project.text_of(path)
        if not file.whole:
            self._notes["size"] = f"[Long files such as {name} end at {MAX_FILE_BYTES:,} bytes.]"
        if next(self._matching_lines(file.text, name), None) is None:
            return
        # Search the masked text, or a model could work out a credential by repeated guesses.
        text = masked(file.text).removesuffix("\n")
        lines = text.split("\n")
        around, shown_to = self._arguments.context, 0
        for hit in self._matching_lines(text, name):
            span = range(max(hit - around, shown_to), min(hit + around + 1, len(lines)))
            shown_to = span.stop
            yield "\n".join(f"{name}:{n + 1}:{clipped(lines[n], _MAX_LINE_CHARS)}" for n in span)

    def _matching_lines(self, text: str, name: str) -> Iterator[int]:
        """Yield the indexes of the matching lines.

        The whole text is searched at once, because `regex` then releases the GIL.
        """
        position = line = 0
        seconds = float(_MATCH_SECONDS)
        while text and position <= len(text):
            began = time.thread_time()
            try:
                found = self._pattern.search(text, position, concurrent=True, timeout=seconds)
            except TimeoutError:
                self._too_slow.append(name)
                return
            # All searches in a file share one timeout. `regex` treats a negative one as unlimited.
            seconds = max(seconds - (time.thread_time() - began), 0)
            if found is None:
                return
            line += text.count("\n", position, found.start())
            yield line
            position, line = text.find("\n", found.start()) + 1, line + 1
            if position == 0 or self._deadline.passed():
                return


def _compile(pattern: str, *, ignore_case: bool) -> "Pattern[str]":
    import regex

    # `regex` unrolls counted repeats, so nested ones can take gigabytes before any timeout applies.
    counts = regex.findall(r"(\)?)\{(\d+)(?:,\d*)?\}", pattern)
    of_groups = math.prod(int(count) or 1 for group, count in counts if group)
    if of_groups * (1 + sum(int(count) for group, count in counts if not group)) > _MAX_REPEATS:
        raise ToolError("The pattern's counted repeats are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except (regex.error, RecursionError) as error:
        raise ToolError(
            f"Not a valid regular expression: {error}. Put \\ before a literal ( [ or *."
        ) from None
