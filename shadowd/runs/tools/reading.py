"""The tools that read the project: `read`, `find`, `ls` and `pdf_search`."""

import importlib.util
import sys
from itertools import islice
from pathlib import Path

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.masking.text import masked
from shadowd.project.access import Project, Walk, glob_matcher
from shadowd.project.files import MAX_FILE_BYTES
from shadowd.project.process import run_process
from shadowd.project.threads import Deadline, in_thread, scan
from shadowd.runs.tools.tool import PAGE_CHARS, ToolArguments, ToolScope, clipped, tool

_MAX_LINE_CHARS = 2000


class _ReadArguments(ToolArguments):
    path: str
    offset: int = Field(1, ge=0, description="First line")
    limit: int = Field(500, ge=1, description="Lines")


@tool("read", "Read a project file. Line numbers are not part of its text.", _ReadArguments)
async def read(arguments: _ReadArguments, scope: ToolScope) -> str:
    return await in_thread(lambda: _page(arguments, scope.project))


def _page(arguments: _ReadArguments, project: Project) -> str:
    file = project.text_of(project.readable(arguments.path))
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


_SECONDS = 10
_MAX_PATHS = 200


class _FindArguments(ToolArguments):
    pattern: str = Field(min_length=1, max_length=500)
    path: str = "."


@tool("find", "Find project files by glob, such as src/**/*.py.", _FindArguments)
async def find(arguments: _FindArguments, scope: ToolScope) -> str:
    return await scan(lambda deadline: _find(arguments, scope.project, deadline), _SECONDS)


def _find(arguments: _FindArguments, project: Project, deadline: Deadline) -> str:
    wanted = glob_matcher(arguments.pattern)
    walk = Walk(project, project.readable(arguments.path), deadline)
    matching = (node.name for node in walk if not node.is_folder and wanted(node))
    found = list(islice(matching, _MAX_PATHS + 1))
    lines = sorted(found[:_MAX_PATHS]) or ["No files match."]
    if len(found) > _MAX_PATHS or not walk.complete:
        lines.append("[The search stopped early. Give a narrower pattern or path.]")
    return "\n".join(lines)


_MAX_ENTRIES = 500


class _LsArguments(ToolArguments):
    path: str = "."


@tool("ls", "List a project folder.", _LsArguments)
async def ls(arguments: _LsArguments, scope: ToolScope) -> str:
    return await scan(lambda deadline: _list(arguments.path, scope.project, deadline), _SECONDS)


def _list(path: str, project: Project, deadline: Deadline) -> str:
    walk = Walk(project, project.readable(path), deadline, enter=lambda _: False)
    nodes = list(islice(walk, _MAX_ENTRIES + 1))
    lines = [node.path.name + ("/" if node.is_folder else "") for node in nodes[:_MAX_ENTRIES]]
    if len(nodes) > _MAX_ENTRIES or not walk.complete:
        lines.append("[There are more entries. Use find.]")
    return "\n".join(lines) or "[The folder is empty.]"


_PDF_SECONDS = 30
_MAX_PDF_BYTES = 50_000_000


class _PdfSearchArguments(ToolArguments):
    path: str
    query: str = Field(max_length=500, pattern=r"^[^\x00]*\w[^\x00]*$", description="A phrase")
    limit: int = Field(5, ge=1, le=20, description="Pages")


@tool("pdf_search", "Find a phrase and its pages in a project PDF.", _PdfSearchArguments)
async def pdf_search(arguments: _PdfSearchArguments, scope: ToolScope) -> str:
    """Search in a subprocess, since pypdf can hog the GIL and a thread cannot be killed."""
    file = await in_thread(lambda: _searchable_pdf(arguments.path, scope.project))
    # -P keeps the project's own modules from being imported in place of ours.
    python = [sys.executable, "-P", "-X", "utf8", "-m", "shadowd.runs.tools.pdf_pages"]
    command = [*python, str(file), arguments.query, str(arguments.limit)]
    finished = await run_process(
        command, cwd=Path(__file__).parent, hidden_env=scope.hidden_env, seconds=_PDF_SECONDS
    )
    if finished.exit_code is None:
        raise ToolError(f"{finished.output}\n[Stopped after {_PDF_SECONDS} seconds.]".lstrip())
    if finished.exit_code != 0:
        raise ToolError(finished.output or "The PDF could not be read.")
    return finished.output


def _searchable_pdf(path: str, project: Project) -> Path:
    if importlib.util.find_spec("pypdf") is None:
        raise ToolError("pdf_search needs shadowd's `pdf` extra. Go on without this tool.")
    file = project.readable(path)
    if not file.is_file():
        raise ToolError(f"{path} is not a regular file.")
    if file.stat().st_size > _MAX_PDF_BYTES:
        raise ToolError(f"{path} is over {_MAX_PDF_BYTES:,} bytes: too large to search.")
    return file
