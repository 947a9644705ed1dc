"""`pdf_search`: a phrase and its pages in a PDF."""

import importlib.util
import sys
from pathlib import Path

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.project.access import Project
from shadowd.project.process import run_process
from shadowd.project.threads import in_thread
from shadowd.runs.tools.tool import Arguments, Scope, Tool

_SECONDS = 30
_MAX_BYTES = 50_000_000


class PdfSearch(Arguments):
    path: str
    query: str = Field(max_length=500, pattern=r"^[^\x00]*\w[^\x00]*$", description="A phrase")
    limit: int = Field(5, ge=1, le=20, description="Pages")


async def _run(arguments: PdfSearch, scope: Scope) -> str:
    """In a process, since pypdf can hold the GIL for long and a thread cannot be stopped."""
    file = await in_thread(lambda: _vet(arguments.path, scope.project))
    # -P keeps the project's own modules from being imported in place of ours.
    python = [sys.executable, "-P", "-X", "utf8", "-m", "shadowd.runs.tools.pdf_pages"]
    command = [*python, str(file), arguments.query, str(arguments.limit)]
    finished = await run_process(
        command, cwd=Path(__file__).parent, hidden_env=scope.hidden_env, seconds=_SECONDS
    )
    if finished.exit_code is None:
        raise ToolError(f"{finished.output}\n[Stopped after {_SECONDS} seconds.]".lstrip())
    if finished.exit_code != 0:
        raise ToolError(finished.output or "The PDF could not be read.")
    return finished.output


def _vet(path: str, project: Project) -> Path:
    if importlib.util.find_spec("pypdf") is None:
        raise ToolError("pdf_search needs shadowd's `pdf` extra. Go on without this tool.")
    file = project.readable(path)
    if not file.is_file():
        raise ToolError(f"{path} is not a regular file.")
    if file.stat().st_size > _MAX_BYTES:
        raise ToolError(f"{path} is over {_MAX_BYTES:,} bytes: too large to search.")
    return file


TOOL = Tool("pdf_search", "Find a phrase and its pages in a project PDF.", PdfSearch, _run)
