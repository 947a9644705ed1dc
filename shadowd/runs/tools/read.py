"""`read`: a page of a text file, with line numbers to cite."""

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.masking.long_text import masked
from shadowd.project.access import Project
from shadowd.project.files import MAX_FILE_BYTES, read_text
from shadowd.project.threads import in_thread
from shadowd.runs.tools.output import PAGE_CHARS, clipped
from shadowd.runs.tools.tool import Arguments, Scope, Tool

_MAX_LINE_CHARS = 2000


class Read(Arguments):
    path: str
    offset: int = Field(1, ge=0, description="First line")
    limit: int = Field(500, ge=1, description="Lines")


async def _run(arguments: Read, scope: Scope) -> str:
    return await in_thread(lambda: _page(arguments, scope.project))


def _page(arguments: Read, project: Project) -> str:
    file = read_text(project.readable(arguments.path))
    if not file.text:
        return "[The file is empty.]"
    lines = masked(file.text).removesuffix("\n").split("\n")
    extent = f"{len(lines)} lines"
    if not file.whole:
        extent += f" in its first {MAX_FILE_BYTES:,} bytes, and the rest cannot be read"
    first = max(arguments.offset, 1)
    if first > len(lines):
        raise ToolError(f"offset {first} is past the end: the file has {extent}.")

    page: list[str] = []
    room = PAGE_CHARS
    for number, line in enumerate(lines[first - 1 : first - 1 + arguments.limit], first):
        shown = f"{number}\t{clipped(line, _MAX_LINE_CHARS)}"
        room -= len(shown) + 1
        if room < 0:
            break
        page.append(shown)
    following = first + len(page)
    if following <= len(lines):
        page.append(f"[The file has {extent}. Go on with offset={following}.]")
    elif not file.whole:
        page.append(f"[The file has {extent}.]")
    return "\n".join(page)


TOOL = Tool("read", "Read a project file. Line numbers are not part of its text.", Read, _run)
