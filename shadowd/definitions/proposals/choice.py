"""One command for each job: the project's own task, or else each language's."""

import os
from collections.abc import Iterator

from shadowd.definitions.proposals.files import ProjectFiles
from shadowd.definitions.proposals.languages import (
    LANGUAGES,
    TASK_NAMES,
    Candidate,
    Job,
    named_tasks,
)
from shadowd.definitions.proposals.tasks import Tasks
from shadowd.domain.codes import Policy
from shadowd.domain.errors import Problem
from shadowd.domain.types import JsonObject, frozen

_BODIES = {
    Job.TEST: "The project's tests fail. Fix what your change broke before you finish.",
    Job.LINT: "The project's linter objects. Fix what your change caused before you finish.",
    Job.TYPECHECK: "The project's type check fails. Fix what your change broke before you finish.",
}
# A task that names no language may cover any file, but prose seldom breaks it.
_ALL_BUT_PROSE = ("**/*", "!**/*.md", "!**/*.rst")


@frozen
class Proposal:
    id: str
    command: str
    when_changed: tuple[str, ...]
    origin: str
    body: str

    @property
    def fields(self) -> JsonObject:
        globs = list(self.when_changed)
        return {"command": self.command, "when_changed": globs, "delivery": str(Policy.CARRY)}


def propose(root: str) -> tuple[list[Proposal], list[Problem]]:
    files = ProjectFiles(root)
    tasks = Tasks(files)
    general = list(_general(files, tasks))
    languages = {
        language.name: (
            (*language.globs, manifest),
            list(language.candidates(files, tasks, manifest)),
        )
        for language in LANGUAGES
        if (manifest := files.first(*language.manifests))
    }
    all_globs = tuple(glob for globs, _ in languages.values() for glob in globs) or _ALL_BUT_PROSE
    proposals = []
    for job in Job:
        shared = _best(job, general)
        chosen = (
            {"": (all_globs, shared)}
            if shared
            else {
                name: (globs, found)
                for name, (globs, own) in languages.items()
                if (found := _best(job, own))
            }
        )
        for name, (globs, best) in chosen.items():
            shadow_id = f"{job}-{name}" if len(chosen) > 1 else str(job)
            proposals.append(
                Proposal(shadow_id, best.command, best.globs or globs, best.origin, _BODIES[job])
            )
    return proposals, list(files.problems.values())


def _best(job: Job, candidates: list[Candidate]) -> Candidate | None:
    return next((found for found in candidates if found.job is job), None)


def _general(files: ProjectFiles, tasks: Tasks) -> Iterator[Candidate]:
    """Tasks for the whole project, whatever it is written in."""
    for runner in ("just", "make", "task", "mise"):
        yield from named_tasks(tasks, tasks.by_runner[runner])
    for job, names in TASK_NAMES.items():
        for name in names[:2]:
            for script in (f"scripts/{name}", f"script/{name}", f"scripts/{name}.sh", f"{name}.sh"):
                path, command = files.path(script), f"./{script}"
                if os.path.isfile(path) and os.access(path, os.X_OK) and tasks.is_fit(command):
                    yield Candidate(job, command, script)
