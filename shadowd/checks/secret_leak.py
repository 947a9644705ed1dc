"""`secret-leak`: a credential is written into a file that git does not ignore."""

from collections.abc import Iterator

from shadowd.checks.history import new_steps
from shadowd.checks.spec import CheckSpec, Need
from shadowd.domain import paths
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.entries import Facts
from shadowd.domain.patterns import compiled
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Finding

_SHARED_SUFFIXES = ("md", "rst", "yml", "yaml", "toml", "json", "html", "tf", "ipynb", "example")
_OFTEN_IGNORED = r"(?i)secret|credential|local|private|auth\.json|^\.|^~|^\$|/\.(?!github)"


def check(facts: Facts, workspace: Workspace | None) -> Iterator[Finding]:
    for step in new_steps(facts):
        for change in step.call.changes if step.result.changed_files else ():
            if change.credential and change.path and _is_exposed(change.path, workspace):
                unless = "which git does not ignore" if workspace else "a kind of file to commit"
                yield Finding(
                    content=f"You wrote what looks like {change.credential} into `{change.path}` "
                    f"(#{step.seq}), {unless}. Read it from the environment or an ignored file "
                    "instead, and tell the user to rotate it if it was committed or pushed.",
                    verdict=Verdict.CHALLENGE,
                    severity=0.95,
                    refs=(step.seq,),
                    key=f"secret-leak:{change.path}",
                )


def _is_exposed(path: str, workspace: Workspace | None) -> bool:
    if workspace is not None:
        is_literal = not path.startswith(("~", "$")) and ".git" not in path.split("/")
        return is_literal and workspace.contains(path) and not workspace.is_ignored(path)
    is_shared_kind = (
        paths.is_code(path)
        or paths.suffix(path) in _SHARED_SUFFIXES
        or paths.base_name(path) in ("Dockerfile", "Makefile")
    )
    looks_private = compiled(_OFTEN_IGNORED).search(path) and not path.startswith(".github/")
    return (
        is_shared_kind
        and not paths.is_temporary(path)
        and (not looks_private or path.endswith(".example"))
    )


SPEC = CheckSpec(
    "secret-leak",
    triggers=[Trigger.MUTATION],
    run=lambda view: check(view.facts, view.workspace),
    needs=[Need.FILES],
)
