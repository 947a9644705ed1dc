"""`phantom-file`: the answer cites as existing a project file that does not."""

from collections.abc import Iterator, Sequence

from shadowd.checks.citations import Citation, citations
from shadowd.checks.history import final_answer, steps_before
from shadowd.checks.spec import CheckSpec, Need
from shadowd.domain import paths
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Entry, Facts
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Finding

_MOST_NAMED = 3
_PROJECT_FOLDERS = ("src", "lib", "app", "test", "tests", "docs", "scripts", "config", "internal")


def check(facts: Facts, workspace: Workspace | None) -> Iterator[Finding]:
    if workspace is None or not (found := final_answer(facts)):
        return
    answer = found[1]
    missing = [
        citation.path
        for citation in citations(answer.text)
        if _is_missing(citation, workspace) and not _was_there(facts.entries, citation.path)
    ]
    if missing:
        named = ", ".join(f"`{path}`" for path in missing[:_MOST_NAMED])
        if len(missing) > _MOST_NAMED:
            named += f" and {len(missing) - _MOST_NAMED} more"
        verb = "does" if len(missing) == 1 else "do"
        yield Finding(
            content=f"Your answer (#{answer.seq}) cites {named}, which {verb} not exist in the "
            "project. Check the path, then correct the answer or write what is missing.",
            verdict=Verdict.CHALLENGE,
            severity=0.6,
            refs=(answer.seq,),
            key=f"phantom-file:{','.join(sorted(missing))}",
        )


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


def _was_there(entries: Sequence[Entry], path: str) -> bool:
    """The agent used the file, so it has since been removed or lies in another checkout."""
    return any(
        paths.same_file(used, path)
        for step in steps_before(entries, len(entries))
        if not step.result.failed or step.result.changed_files
        for used in (*step.call.reads, *step.call.writes, *step.call.scripts)
    )


SPEC = CheckSpec(
    "phantom-file",
    triggers=[Trigger.COMPLETION],
    run=lambda view: check(view.facts, view.workspace),
    needs=[Need.FILES],
)
