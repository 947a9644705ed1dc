"""`edit`: replace one passage, and leave every other byte as it was."""

import threading

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.project.access import Project
from shadowd.project.files import MAX_FILE_BYTES, as_text, read_bytes, write_bytes
from shadowd.project.threads import in_thread
from shadowd.runs.tools.tool import Arguments, Scope, Tool
from shadowd.runs.tools.write import refuse_masked

_ONE_AT_A_TIME = threading.Lock()
"""Or one of two edits to the same file would be lost."""


class Edit(Arguments):
    path: str
    old_text: str = Field(min_length=1)
    new_text: str = Field(max_length=MAX_FILE_BYTES)


async def _run(arguments: Edit, scope: Scope) -> str:
    refuse_masked(arguments.new_text)
    await in_thread(lambda: _edit(arguments, scope.project))
    return f"Edited {arguments.path}."


def _edit(arguments: Edit, project: Project) -> None:
    file = project.writable(arguments.path)
    with _ONE_AT_A_TIME:
        data = read_bytes(file, MAX_FILE_BYTES)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{arguments.path} is over {MAX_FILE_BYTES:,} bytes: too long to edit.")
        try:
            old = as_text(file, data, "surrogateescape")
            write_bytes(file, old.encode(_replace(old.text, arguments), "surrogateescape"))
        except UnicodeError as error:
            raise ToolError(f"{arguments.path} cannot be edited as text: {error}.") from None


def _replace(text: str, arguments: Edit) -> str:
    old, new = arguments.old_text, arguments.new_text
    # `read` shows no carriage returns, so the model writes none.
    if "\r\n" in text and not ("\n" in old and old in text and old[0] != "\n"):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    count = text.count(old)
    if count == 0:
        raise ToolError("old_text is not in the file. Read it again and copy the passage exactly.")
    if count > 1:
        raise ToolError(f"old_text occurs {count} times. Add surrounding lines to single one out.")
    return text.replace(old, new)


TOOL = Tool("edit", "Replace the one occurrence of old_text in a project file.", Edit, _run)
