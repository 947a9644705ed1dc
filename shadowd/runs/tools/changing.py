"""The tools that can change the project: `write`, `edit` and `bash`. `bash` is not sandboxed."""

import shutil
import threading

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.masking.text import MASK
from shadowd.project.access import Project
from shadowd.project.files import MAX_FILE_BYTES, as_text, read_bytes, write_bytes
from shadowd.project.process import Finished, run_process
from shadowd.project.threads import in_thread
from shadowd.runs.tools.remote import SERVICE_KEYS
from shadowd.runs.tools.tool import ToolArguments, ToolScope, tool


class _WriteArguments(ToolArguments):
    path: str
    content: str = Field(max_length=MAX_FILE_BYTES)


def _refuse_masked(text: str) -> None:
    """Refuse text that contains the mask, since writing it would overwrite the real secret."""
    if MASK in text:
        raise ToolError(
            f"The text holds {MASK}, which stands for a hidden value and is never written. "
            "Use edit on a passage without it."
        )


@tool("write", "Create or replace a project file.", _WriteArguments)
async def write(arguments: _WriteArguments, scope: ToolScope) -> str:
    _refuse_masked(arguments.content)
    data = arguments.content.encode()
    file = await in_thread(lambda: scope.project.writable(arguments.path))
    await in_thread(lambda: write_bytes(file, data))
    return f"Wrote {len(data):,} bytes to {arguments.path}."


_EDIT_LOCK = threading.Lock()
"""Without this lock, one of two concurrent edits to the same file would be lost."""


class _EditArguments(ToolArguments):
    path: str
    old_text: str = Field(min_length=1)
    new_text: str = Field(max_length=MAX_FILE_BYTES)


@tool("edit", "Replace the one occurrence of old_text in a project file.", _EditArguments)
async def edit(arguments: _EditArguments, scope: ToolScope) -> str:
    _refuse_masked(arguments.new_text)
    await in_thread(lambda: _edit(arguments, scope.project))
    return f"Edited {arguments.path}."


def _edit(arguments: _EditArguments, project: Project) -> None:
    file = project.writable(arguments.path)
    with _EDIT_LOCK:
        data = read_bytes(file, MAX_FILE_BYTES)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{arguments.path} is over {MAX_FILE_BYTES:,} bytes: too long to edit.")
        try:
            old = as_text(file, data, "surrogateescape")
            write_bytes(file, old.encode(_replace(old.text, arguments), "surrogateescape"))
        except UnicodeError as error:
            raise ToolError(f"{arguments.path} cannot be edited as text: {error}.") from None


def _replace(text: str, arguments: _EditArguments) -> str:
    old, new = arguments.old_text, arguments.new_text
    # `read` hides carriage returns, so add them to the model's text for a CRLF file.
    if "\r\n" in text and not ("\n" in old and old in text and old[0] != "\n"):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    count = text.count(old)
    if count == 0:
        raise ToolError("old_text is not in the file. Read it again and copy the passage exactly.")
    if count > 1:
        raise ToolError(f"old_text occurs {count} times. Add surrounding lines to single one out.")
    return text.replace(old, new)


class _BashArguments(ToolArguments):
    command: str = Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")
    timeout: float = Field(60, gt=0, le=600, description="Seconds")


async def run_shell(command: str, scope: ToolScope, seconds: float) -> Finished:
    root = await in_thread(scope.project.root)
    shell = await in_thread(lambda: shutil.which("bash") or shutil.which("sh"))
    if shell is None:
        raise ToolError("Neither bash nor sh is on PATH.")
    hidden = scope.hidden_env | SERVICE_KEYS
    return await run_process([shell, "-c", command], cwd=root, hidden_env=hidden, seconds=seconds)


@tool("bash", "Run a shell command in the project folder.", _BashArguments)
async def bash(arguments: _BashArguments, scope: ToolScope) -> str:
    finished = await run_shell(arguments.command, scope, arguments.timeout)
    output = finished.output or "[No output.]"
    if finished.exit_code is None:
        raise ToolError(f"{output}\n[Stopped after {arguments.timeout:g} seconds.]")
    if finished.exit_code != 0:
        raise ToolError(f"{output}\n[Exit code {finished.exit_code}.]")
    return output
