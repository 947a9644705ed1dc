"""`ls`: one folder's entries."""

from itertools import islice

from shadowd.project.access import Project
from shadowd.project.threads import Deadline, scan
from shadowd.project.walk import Walk
from shadowd.runs.tools.tool import Arguments, Scope, Tool

_SECONDS = 10
_MAX_ENTRIES = 500


class Ls(Arguments):
    path: str = "."


async def _run(arguments: Ls, scope: Scope) -> str:
    return await scan(lambda deadline: _list(arguments.path, scope.project, deadline), _SECONDS)


def _list(path: str, project: Project, deadline: Deadline) -> str:
    walk = Walk(project, project.readable(path), deadline, enter=lambda _: False)
    nodes = list(islice(walk, _MAX_ENTRIES + 1))
    lines = [node.path.name + ("/" if node.is_folder else "") for node in nodes[:_MAX_ENTRIES]]
    if len(nodes) > _MAX_ENTRIES or not walk.complete:
        lines.append("[There are more entries. Use find.]")
    return "\n".join(lines) or "[The folder is empty.]"


TOOL = Tool("ls", "List a project folder.", Ls, _run)
