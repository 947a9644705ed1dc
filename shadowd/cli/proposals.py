"""`shadowd init --here`: the project's own commands, offered as Shadows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from shadowd.cli.changes import note_if_inert
from shadowd.cli.options import print_json
from shadowd.cli.printing import at_terminal, print_problems, print_table
from shadowd.definitions.changes import Changes
from shadowd.definitions.command_notice import RISK
from shadowd.definitions.layers import Scope, by_id
from shadowd.definitions.library import Library
from shadowd.definitions.proposals.choice import Proposal, propose
from shadowd.definitions.repository import LAYER_FOLDER, ProjectFolders
from shadowd.definitions.source import unwritable
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import escaped_line
from shadowd.protocol.management import problem_data

_WARNING = f"Each command {RISK}, after an answer that changed a matching file."
_BY_HAND = "shadowd add --project test --command 'YOUR COMMAND'"


def init_here(library: Library, named: Sequence[str], *, may_ask: bool, as_json: bool) -> None:
    project = library.project(Path())
    found, problems = propose(project.root)
    offered = _not_yet_defined(found, library, project)
    known = dict.fromkeys(proposal.id for proposal in (*offered, *found))
    if unknown := [name for name in named if name not in known]:
        listing = f"the proposals are {', '.join(known)}" if known else "there is none"
        raise InvalidInputError(f"{unknown[0]!r} is not proposed for this project; {listing}")
    wanted = [proposal for proposal in offered if proposal.id in named]
    if as_json:
        for proposal in wanted:
            _add(proposal, library, project)
        rows = [
            {"id": each.id, **each.fields, "from": each.origin, "added": each in wanted}
            for each in offered
        ]
        print_json({"proposals": rows, "warning": _WARNING, "problems": problem_data(problems)})
    else:
        print_problems(problems)
        if not offered:
            state = "has its commands as Shadows" if found else "names no test, lint or type check"
            click.echo(f"{escaped_line(project.root)} {state}. To add a command:\n  {_BY_HAND}")
            return
        _show(offered, project)
        if not named and may_ask and at_terminal():
            wanted = [each for each in offered if click.confirm(f"Add {each.id}: {each.command}?")]
        elif not named:
            names = ",".join(proposal.id for proposal in offered)
            click.echo(f"None was added. Name those you want:\n  shadowd init --here --add {names}")
        for proposal in wanted:
            click.echo(f"Added {escaped_line(_add(proposal, library, project))}")
        if wanted and project.repository:
            click.echo(f"Commit {LAYER_FOLDER}/ to share them. Each colleague approves it once.")
    if wanted:
        note_if_inert(library, Scope.PROJECT)


def _show(offered: Sequence[Proposal], project: ProjectFolders) -> None:
    click.echo(f"The commands of {escaped_line(project.root)}:\n")
    rows = [
        (f"  {each.id}", each.command, each.origin, " ".join(each.when_changed)) for each in offered
    ]
    print_table([("  NAME", "COMMAND", "FROM", "WHEN THESE CHANGE"), *rows])
    click.secho(f"\n{_WARNING}\n", fg="yellow")
    if project.layer_owner != project.root:
        click.echo(
            f"They go in a new folder, which replaces {escaped_line(project.layer or '')} here."
        )


def _not_yet_defined(
    found: Sequence[Proposal], library: Library, project: ProjectFolders
) -> list[Proposal]:
    home = by_id(library.home_snapshot().definitions)
    layer = project.layer if project.layer_owner == project.root else None
    own = by_id(library.layer_snapshot(layer).definitions) if layer else {}
    commands = {claims[0].fields.get("command") for claims in (*home.values(), *own.values())}
    # Under the id of a home Shadow, a file would be its overlay.
    apart = [replace(each, id=f"project-{each.id}") if each.id in home else each for each in found]
    return [each for each in apart if each.id not in own and each.command not in commands]


def _add(proposal: Proposal, library: Library, project: ProjectFolders) -> str:
    if project.layer_owner != project.root:
        # A layer above the repository serves other projects too.
        layer = os.path.join(project.root, LAYER_FOLDER)
        try:
            os.makedirs(layer, exist_ok=True)
        except OSError as error:
            raise unwritable(layer, error) from None
    changes = Changes(library)
    change = changes.create_shadow(
        id=proposal.id, fields=proposal.fields, body=proposal.body, scope=Scope.PROJECT, cwd=Path()
    )
    changes.confirm(change.id, True)
    return change.path
