"""`write`: create or replace a file."""

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.masking.text import MASK
from shadowd.project.files import MAX_FILE_BYTES, write_bytes
from shadowd.project.threads import in_thread
from shadowd.runs.tools.tool import Arguments, Scope, Tool


class Write(Arguments):
    path: str
    content: str = Field(max_length=MAX_FILE_BYTES)


def refuse_masked(text: str) -> None:
    """A Shadow reads masked text. Written back, the marker would replace the real value."""
    if MASK in text:
        raise ToolError(
            f"The text holds {MASK}, which stands for a hidden value and is never written. "
            "Use edit on a passage without it."
        )


async def _run(arguments: Write, scope: Scope) -> str:
    refuse_masked(arguments.content)
    data = arguments.content.encode()
    file = await in_thread(lambda: scope.project.writable(arguments.path))
    await in_thread(lambda: write_bytes(file, data))
    return f"Wrote {len(data):,} bytes to {arguments.path}."


TOOL = Tool("write", "Create or replace a project file.", Write, _run)
