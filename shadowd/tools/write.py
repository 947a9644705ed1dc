"""`write`: create or replace a file."""

from pydantic import Field

from shadowd.project.files import MAX_FILE_BYTES, replace_file
from shadowd.project.threads import in_thread
from shadowd.tools.tool import Arguments, Scope, Tool


class Write(Arguments):
    path: str
    content: str = Field(max_length=MAX_FILE_BYTES)


async def _run(arguments: Write, scope: Scope) -> str:
    data = arguments.content.encode()
    file = await in_thread(lambda: scope.project.writable(arguments.path))
    await in_thread(lambda: replace_file(file, data))
    return f"Wrote {len(data):,} bytes to {arguments.path}."


TOOL = Tool("write", "Create or replace a project file.", Write, _run)
