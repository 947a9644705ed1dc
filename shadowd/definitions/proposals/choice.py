"""Chooses the commands that test, lint and type-check a project.

A task of the whole project, such as `make test`, is preferred. Otherwise each language gets the
command that its manifests imply.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.changes import ChangeProposals
from shadowd.definitions.layers import Scope, by_id
from shadowd.definitions.library import Library
from shadowd.definitions.proposals.languages import (
    LANGUAGES,
    TASK_NAMES,
    Candidate,
    JobKind,
    named_tasks,
)
from shadowd.definitions.proposals.tasks import ProjectFiles, Tasks, table
from shadowd.definitions.repository import LAYER_FOLDER, ProjectFolders
from shadowd.definitions.source import unwritable
from shadowd.domain.codes import Policy
from shadowd.domain.errors import Problem
from shadowd.domain.shadow import FILES
from shadowd.domain.types import JsonObject, frozen
from shadowd.shell.programs import names, program, wrapped_start

_BODIES = {
    JobKind.TEST: "The project's tests fail. Fix what your change broke before you finish.",
    JobKind.LINT: "The project's linter objects. Fix what your change caused before you finish.",
    JobKind.TYPECHECK: (
        "The project's type check fails. Fix what your change broke before you finish."
    ),
}
# With no known language, a task runs after a change to any file but documentation.
_ALL_BUT_PROSE = ("**/*", "!**/*.md", "!**/*.rst")
_USUAL_PACKAGES = ("*", "packages/*", "apps/*", "services/*", "libs/*")
# A package's name is put into a command and into globs, so special characters are not allowed.
_PACKAGE_NAME = re.compile(r"(?!(docs?|examples?|vendor|node_modules)\b)\w[\w.-]*(/\w[\w.-]*)*")
_WITH_SUBCOMMANDS = names("cargo go ruff golangci-lint python node npm pnpm yarn bun sh bash")
# Options are not copied from a step that uses variables, writes reports or runs only some tests.
_FOR_CI = re.compile(
    r"[$`<>{(]|cov|report|junit|output|format|json|shard|bench|--no-run|--doc|--ignored"
    r"|--package|--target|test.* -(?:[kmpo]|run) "
)


@frozen
class Proposal:
    id: str
    job: JobKind
    command: str
    when_changed: tuple[str, ...]
    origin: str

    @property
    def body(self) -> str:
        return _BODIES[self.job]

    @property
    def fields(self) -> JsonObject:
        globs = list(self.when_changed)
        return {"command": self.command, "when_changed": globs, "delivery": str(Policy.CARRY)}


def propose(root: str) -> tuple[list[Proposal], list[Problem]]:
    """Propose commands for a project. In a monorepo each package gets its own commands, and the
    root's commands cover the remaining files."""
    files = ProjectFiles(root)
    whole, own = _for_folder(files), []
    for folder in _packages(files):
        for each in _for_folder(ProjectFiles(files.path(folder), files)):
            own.append(
                replace(
                    each,
                    id=f"{each.id}-{re.sub(r'[^A-Za-z0-9]+', '-', folder)}"[:64],
                    command=f"cd {folder} && {each.command.replace(FILES, '.')}",
                    when_changed=tuple(_inside(folder, glob) for glob in each.when_changed),
                    origin=f"{folder}/{each.origin}",
                )
            )
            # If the root's command takes `{files}`, it already runs on the changed files only, so
            # the package needs no command of its own.
            rivals = [it for it in whole if it.job is each.job]
            if any(FILES in it.command and it.when_changed == each.when_changed for it in rivals):
                own.pop()
                continue
            left_out = tuple(f"!{glob}" for glob in own[-1].when_changed if glob[0] != "!")
            whole = [
                replace(it, when_changed=it.when_changed + left_out) if it in rivals else it
                for it in whole
            ]
    return [*whole, *own], list(files.problems.values())


def _packages(files: ProjectFiles) -> list[str]:
    """The members of a workspace, or else the folders with a manifest if the root has none."""
    workspaces = files.data("package.json").get("workspaces")
    declared = (
        table(workspaces).get("packages", workspaces),
        files.data("pnpm-workspace.yaml").get("packages"),
        table(files.data("Cargo.toml"), "workspace").get("members"),
        table(files.data("pyproject.toml"), "tool", "uv", "workspace").get("members"),
    )
    globs = [str(glob) for each in declared if isinstance(each, list) for glob in each]
    manifests = [name for language in LANGUAGES for name in language.manifests]
    if not files.first(*manifests):
        globs += _USUAL_PACKAGES
    return [
        folder
        for folder in files.matching(*globs)
        if _PACKAGE_NAME.fullmatch(folder) and files.first(*(f"{folder}/{it}" for it in manifests))
    ]


def _inside(folder: str, glob: str) -> str:
    return f"!{folder}/{glob[1:]}" if glob.startswith("!") else f"{folder}/{glob}"


def _for_folder(files: ProjectFiles) -> list[Proposal]:
    tasks = Tasks(files)
    general = list(_general(files, tasks))
    languages = {
        language.name: (
            (*language.globs, *filter(None, [manifest])),
            list(language.candidates(files, tasks, manifest or language.manifests[0])),
        )
        for language in LANGUAGES
        if (manifest := files.first(*language.manifests)) or files.matching(*language.tests)
    }
    all_globs = tuple(glob for globs, _ in languages.values() for glob in globs) or _ALL_BUT_PROSE
    proposals: list[Proposal] = []
    for job in JobKind:
        shared = _best(job, general)
        chosen = (
            {"": (all_globs, shared)}
            if shared
            else {
                name: (globs, _with_own_options(found, tasks))
                for name, (globs, own) in languages.items()
                if (found := _best(job, own))
            }
        )
        covered = set().union(*(_tools(each.command, tasks) for each in proposals))
        for name, (globs, best) in chosen.items():
            # Skip a command that is covered already, as when a test script also runs the linter.
            if not (tools := _tools(best.command, tasks)) or not tools <= covered:
                shadow_id = f"{job}-{name}" if len(chosen) > 1 else str(job)
                proposals.append(
                    Proposal(shadow_id, job, best.command, best.globs or globs, best.origin)
                )
    return proposals


def _tool(step: str) -> tuple[str, ...]:
    """Return the program that a step runs, with its subcommand, skipping wrappers such as `npx`."""
    words = step.split()
    while words and (start := "=" in words[0] or wrapped_start(words)):
        words = words[start:]
    has_subcommand = words and program(words[0]) in _WITH_SUBCOMMANDS
    return tuple(map(program, words[: 2 if has_subcommand else 1]))


def _tools(command: str, tasks: Tasks) -> set[tuple[str, ...]]:
    return set(map(_tool, tasks.steps(command)))


def _with_own_options(found: Candidate, tasks: Tasks) -> Candidate:
    """Add the options that the project's tasks or CI give the same tool, such as `-D warnings`."""
    tool = _tool(found.command)
    if tasks.steps(found.command) != [found.command] or tool[0] in tasks.by_runner:
        return found
    for step in tasks.written_steps():
        if _tool(step) != tool or not tasks.can_run_unattended(step) or _FOR_CI.search(step):
            continue
        (head, name, _), own = found.command.partition(tool[-1]), step.partition(tool[-1])[2]
        if name and own.startswith(" ") and " -" in own:
            return replace(found, command=head + name + own, globs=())
    return found


def _best(job: JobKind, candidates: list[Candidate]) -> Candidate | None:
    return next((found for found in candidates if found.job is job), None)


def _general(files: ProjectFiles, tasks: Tasks) -> Iterator[Candidate]:
    """Yield the tasks and scripts that cover the whole project, whatever its languages."""
    for runner in ("just", "make", "task", "mise"):
        yield from named_tasks(tasks, tasks.by_runner[runner])
    for job, task_names in TASK_NAMES.items():
        for name in task_names[:2]:
            for script in (f"scripts/{name}", f"script/{name}", f"scripts/{name}.sh", f"{name}.sh"):
                path, command = files.path(script), f"./{script}"
                if (
                    os.path.isfile(path)
                    and os.access(path, os.X_OK)
                    and tasks.can_run_unattended(command)
                ):
                    yield Candidate(job, command, script)


def not_yet_defined(
    found: Sequence[Proposal], library: Library, project: ProjectFolders
) -> list[Proposal]:
    home = by_id(library.home_snapshot().definitions)
    layer = project.layer if project.layer_owner == project.root else None
    own = by_id(library.layer_snapshot(layer).definitions) if layer else {}
    commands = {claims[0].fields.get("command") for claims in (*home.values(), *own.values())}
    # A project file would override the person's own Shadow with the same id, so use another id.
    apart = [replace(each, id=f"project-{each.id}") if each.id in home else each for each in found]
    return [each for each in apart if each.id not in own and each.command not in commands]


def add_proposal(proposal: Proposal, library: Library, project: ProjectFolders) -> str:
    if project.layer_owner != project.root:
        # A `.shadowd` folder above the repository is shared with other projects, so make one here.
        layer = os.path.join(project.root, LAYER_FOLDER)
        try:
            os.makedirs(layer, exist_ok=True)
        except OSError as error:
            raise unwritable(layer, error) from None
    changes = ChangeProposals(library)
    change = changes.create_shadow(
        id=proposal.id, fields=proposal.fields, body=proposal.body, scope=Scope.PROJECT, cwd=Path()
    )
    changes.confirm(change.id, True)
    return change.path
