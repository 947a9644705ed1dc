"""`phantom-file`: the answer cites as existing a project file that does not.

Only ever a hint: the file may be one that a program writes, or lie in another repository.
"""

from collections.abc import Iterator

from shadowd.checks.citations import citations
from shadowd.checks.history import final_answer, listed, steps_before
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain import paths
from shadowd.domain.codes import Trigger
from shadowd.domain.entries import Facts
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Hint


def run(view: CheckView) -> Iterator[Hint]:
    facts, workspace = view.facts, view.workspace
    if workspace is None or not (answer := final_answer(facts)):
        return
    cited = (_in_project(path, facts, workspace) for path in citations(answer.text))
    missing = [it for it in cited if _is_missing(it, workspace) and not _is_known(facts, it)]
    if missing:
        text = (
            f"The answer (#{answer.seq}) cites {listed(missing)}, which the project does not have."
        )
        yield Hint(text, refs=(answer.seq,), key=",".join(sorted(missing)))


def _in_project(path: str, facts: Facts, workspace: Workspace) -> str:
    """The agent may know the project by another root, as in a container or a replay."""
    parts = path.split("/")
    for at in range(2, len(parts) - 1) if not workspace.contains(path) else ():
        used = ("/".join(parts[:at]) in e.call.arguments for e in facts.entries if e.call)
        if workspace.exists("/".join(parts[at:-1])) and any(used):
            return "/".join(parts[at:])
    return path


def _is_missing(path: str, workspace: Workspace) -> bool:
    if not workspace.contains(path) or workspace.exists(path) or workspace.is_ignored(path):
        return False
    top, _, rest = path.partition("/")
    # The path may start with the project's own name.
    is_rooted_higher = "/" in rest and not workspace.exists(top) and workspace.exists(rest)
    return not is_rooted_higher and workspace.locate(path) is None


def _is_known(facts: Facts, path: str) -> bool:
    """The agent has used the file, or has written code that names it."""
    if any(paths.same_file(change.what.path, path) for change in facts.changes):
        return True
    in_code = f'{paths.base_name(path)}"', f"{paths.base_name(path)}'"
    for _, _, call, result in steps_before(facts.entries, len(facts.entries)):
        if not result.failed or result.changed_files:
            lines = (
                line.text for diff in call.diffs if paths.is_code(diff.path) for line in diff.added
            )
            used = (*call.reads, *call.writes, *call.scripts)
            if any(paths.same_file(file, path) for file in used) or any(
                name in line for line in lines for name in in_code
            ):
                return True
    return False


SPEC = CheckSpec("phantom-file", triggers=[Trigger.COMPLETION], run=run, needs=[Need.FILES])
