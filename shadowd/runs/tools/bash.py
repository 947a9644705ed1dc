"""`bash`: one shell command in the project's folder. It is not a sandbox."""

import shutil

from pydantic import Field

from shadowd.domain.errors import ToolError
from shadowd.project.process import Finished, run_process
from shadowd.project.threads import in_thread
from shadowd.runs.tools.remote import SERVICE_KEYS
from shadowd.runs.tools.tool import Arguments, Scope, Tool


class Bash(Arguments):
    command: str = Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")
    timeout: float = Field(60, gt=0, le=600, description="Seconds")


async def run_shell(command: str, scope: Scope, seconds: float) -> Finished:
    root = await in_thread(scope.project.root)
    shell = await in_thread(lambda: shutil.which("bash") or shutil.which("sh"))
    if shell is None:
        raise ToolError("Neither bash nor sh is on PATH.")
    hidden = scope.hidden_env | SERVICE_KEYS
    return await run_process([shell, "-c", command], cwd=root, hidden_env=hidden, seconds=seconds)


async def _run(arguments: Bash, scope: Scope) -> str:
    finished = await run_shell(arguments.command, scope, arguments.timeout)
    output = finished.output or "[No output.]"
    if finished.exit_code is None:
        raise ToolError(f"{output}\n[Stopped after {arguments.timeout:g} seconds.]")
    if finished.exit_code != 0:
        raise ToolError(f"{output}\n[Exit code {finished.exit_code}.]")
    return output


TOOL = Tool("bash", "Run a shell command in the project folder.", Bash, _run)
