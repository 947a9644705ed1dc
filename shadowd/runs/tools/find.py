"""`find`: paths that match a glob."""

from itertools import islice

from pydantic import Field

from shadowd.project.access import Project
from shadowd.project.threads import Deadline, scan
from shadowd.project.walk import Walk, glob_matcher
from shadowd.runs.tools.tool import Arguments, Scope, Tool

_SECONDS = 10
_MAX_PATHS = 200


class Find(Arguments):
    pattern: str = Field(min_length=1, max_length=500)
    path: str = "."


async def _run(arguments: Find, scope: Scope) -> str:
    return await scan(lambda deadline: _find(arguments, scope.project, deadline), _SECONDS)


def _find(arguments: Find, project: Project, deadline: Deadline) -> str:
    wanted = glob_matcher(arguments.pattern)
    walk = Walk(project, project.readable(arguments.path), deadline)
    matching = (node.name for node in walk if not node.is_folder and wanted(node))
    found = list(islice(matching, _MAX_PATHS + 1))
    lines = sorted(found[:_MAX_PATHS]) or ["No files match."]
    if len(found) > _MAX_PATHS or not walk.complete:
        lines.append("[The search stopped early. Give a narrower pattern or path.]")
    return "\n".join(lines)


TOOL = Tool("find", "Find project files by glob, such as src/**/*.py.", Find, _run)
