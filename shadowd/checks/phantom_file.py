"""`phantom-file`: the answer cites as existing a project file that does not.

Only ever a hint: the file may be one that a program writes, or lie in another repository.
"""

from collections.abc import Iterator

from shadowd.checks.citations import Citation, citations
from shadowd.checks.history import final_answer, listed, steps_before
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain import paths
from shadowd.domain.codes import Trigger
from shadowd.domain.entries import Facts
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Hint

_PROJECT_FOLDERS = ("src", "lib", "app", "test", "tests", "docs", "scripts", "config", "internal")


def run(view: CheckView) -> Iterator[Hint]:
    if view.workspace is None or not (answer := final_answer(view.facts)):
        return
    missing = [
        citation.path
        for citation in citations(answer.text)
        if _is_missing(citation, view.workspace) and not _is_known(view.facts, citation.path)
    ]
    if missing:
        text = (
            f"The answer (#{answer.seq}) cites {listed(missing)}, which the project does not have."
        )
        yield Hint(text, refs=(answer.seq,), key=",".join(sorted(missing)))


def _is_missing(citation: Citation, workspace: Workspace) -> bool:
    path = citation.path
    if not workspace.contains(path) or workspace.exists(path) or workspace.is_ignored(path):
        return False
    if workspace.locate(path) is not None:
        return False
    top, _, rest = path.partition("/")
    if top and rest and not workspace.exists(top):
        # The path may start with the project's own name, or lie in a library.
        is_rooted_higher = "/" in rest and workspace.exists(rest)
        return not is_rooted_higher and (citation.is_own_work or top in _PROJECT_FOLDERS)
    return "/" in path or citation.is_own_work or paths.is_code(path) or path.endswith(".md")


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
