"""`shadowd init` and `shadowd add`."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import click

from shadowd.cli.changes import apply, note_if_inert, scope_option
from shadowd.cli.completion import gallery_names
from shadowd.cli.console import (
    at_terminal,
    home_option,
    json_option,
    print_json,
    print_problems,
    print_table,
)
from shadowd.definitions.catalog import firing_rate
from shadowd.definitions.changes import RISK, ChangeProposals
from shadowd.definitions.document import errors
from shadowd.definitions.gallery import (
    STARTER_REVIEW,
    STARTER_SENDS,
    STARTERS,
    Installed,
    gallery_entry,
    gallery_shadows,
    install,
    starter_update,
)
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Scope, by_id
from shadowd.definitions.library import Library
from shadowd.definitions.proposals.choice import Proposal, add_proposal, not_yet_defined, propose
from shadowd.definitions.repository import LAYER_FOLDER, ProjectFolders
from shadowd.definitions.schema import as_list
from shadowd.definitions.source import Source, write_source
from shadowd.domain.config import Config
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.shadow import CommandPart, Shadow
from shadowd.domain.text import escaped_line, plain, shadowd_command
from shadowd.protocol.management import problem_data

_CHEAP_MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-haiku-4-5",
    "OPENAI_API_KEY": "openai/gpt-5-mini",
}


@click.command("init")
@click.option("--here", is_flag=True, help="Propose this project's test, lint and type checks.")
@click.option(
    "--add",
    "named",
    multiple=True,
    metavar="NAME,...",
    help="With --here: add these proposals without asking. They run outside the host's sandbox.",
)
@click.option(
    "--update", is_flag=True, help="Bring the starter reviewer up to date, even if you edited it."
)
@click.option("--yes", "-y", is_flag=True, help="Ask nothing. This never adds a command.")
@home_option
@json_option
def init_command(
    here: bool, named: tuple[str, ...], update: bool, yes: bool, home: Home, as_json: bool
) -> None:
    """Install the starter Shadows, or with --here this project's own commands."""
    if here and update:
        raise click.UsageError("--update does not go with --here.")
    if here:
        init_here(Library(home), as_list(",".join(named)), may_ask=not yes, as_json=as_json)
        return
    if named:
        raise click.UsageError("--add goes with --here.")
    _report(install(home, STARTERS), home, as_json)
    _offer_update(home, is_wanted=update, may_ask=not (yes or as_json), to_stderr=as_json)
    if not as_json:
        explain_cost(home, with_privacy=True)


def _offer_update(home: Home, *, is_wanted: bool, may_ask: bool, to_stderr: bool) -> None:
    update = starter_update(home)
    if update is None:
        return
    say = partial(click.echo, err=to_stderr)
    changes = ChangeProposals(Library(home))
    change = changes.update_shadow(
        id=STARTER_REVIEW,
        fields=update.fields,
        body=update.body,
        unset=(),
        scope=Scope.USER,
        cwd=None,
    )
    state = "has instructions of your own" if update.is_edited else "is from an older version"
    say(f"\n{STARTER_REVIEW} {state}. An update keeps your settings, and changes this:\n")
    say(plain(change.diff))
    if not is_wanted and may_ask and at_terminal():
        is_wanted = click.confirm(f"Update {STARTER_REVIEW}?", default=not update.is_edited)
    if not is_wanted:
        say(f"It was left as it is. To update it: {_command_line(home, 'init --update')}")
        return
    if update.is_edited:
        backup = f"{update.source.path}.{datetime.now():%Y%m%d-%H%M%S}.old"
        write_source(Source(backup, update.source.data), private=True)
        say(f"Your version is kept in {escaped_line(backup)}.")
    changes.confirm(change.id, True)
    say(f"Updated {STARTER_REVIEW}.")


@click.command("add")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=gallery_names)
@click.option("--body", metavar="TEXT", help="Create a Shadow of your own, which looks for this.")
@click.option(
    "--command", metavar="TEXT", help="Create a Shadow that runs this, outside the host's sandbox."
)
@scope_option
@home_option
@json_option
def add_command(
    names: tuple[str, ...],
    body: str | None,
    command: str | None,
    scope: Scope,
    home: Home,
    as_json: bool,
) -> None:
    """Add Shadows from the gallery, or list the gallery."""
    is_own = body is not None or command is not None
    if is_own and len(names) != 1:
        raise click.UsageError("--body and --command go with one NAME: the id of the new Shadow.")
    library = Library(home)
    if not names:
        _list_gallery(library, as_json)
    elif not is_own and scope is Scope.USER:
        _report(install(home, names), home, as_json)
    else:
        changes = ChangeProposals(library)
        own = {} if command is None else {"command": command, "delivery": "carry"}
        wanted = {name: (own, body) if is_own else gallery_entry(name) for name in names}
        proposed = [
            changes.create_shadow(id=name, fields=fields, body=text, scope=scope, cwd=Path())
            for name, (fields, text) in wanted.items()
        ]
        if as_json:
            for change in proposed:
                changes.confirm(change.id, True)
                click.echo(change.notice, nl=False, err=True)
            added = [
                Installed(name, Path(change.path), True)
                for name, change in zip(wanted, proposed, strict=True)
            ]
            _report(added, home, as_json)
        else:
            apply(changes, proposed)
            click.echo(f"Added {', '.join(wanted)}.")
        note_if_inert(library, scope)


def explain_cost(home: Home, *, with_privacy: bool, host: str | None = None) -> None:
    """Print what the starter Shadows send and cost, and the commands that lower the cost."""
    catalog = Library(home).catalog(None)
    config = catalog.config
    click.echo("\nThe checks use no model and cost nothing.")
    review = next((s for s in catalog.shadows if s.id == STARTER_REVIEW and s.enabled), None)
    if review is None:
        return
    model = config.model_for(review)
    payer = escaped_line(model) if model else "your agent's own model"
    requests = review.model_part.max_turns or config.default_max_turns
    if with_privacy:
        click.echo(STARTER_SENDS)
    click.echo(
        f"`{STARTER_REVIEW}` reviews each answer that follows a change, with {payer}.\n"
        f"A review makes 1 to {requests} requests: at 10,000 tokens and $3 a million, each is\n"
        "$0.03 before any cache discount."
    )
    proposals = []
    if model is None:
        proposals.append(_cheaper_model(host))
    if config.daily_budget_usd is None:
        proposals.append(("Stop at $2 a day", "config set daily_budget_usd 2"))
    proposals += [
        ("Keep only the free checks", f"disable {STARTER_REVIEW}"),
        ("See what you spend", "stats"),
    ]
    for purpose, command in proposals:
        click.echo(f"\n{purpose}:\n  {_command_line(home, command)}")


def _command_line(home: Home, command: str) -> str:
    usual = os.environ.get("SHADOWD_HOME")
    is_usual = home == Home.locate(Path(usual) if usual else None)
    return escaped_line(shadowd_command(command.split(), None if is_usual else home.config_dir))


def _cheaper_model(host: str | None) -> tuple[str, str]:
    """A purpose and its command. It names a provider only if the key for that is set."""
    command = "config set default_shadow_model"
    if host == "claude-code":
        return "Review with a cheaper model on the same login", f"{command} host/claude-haiku-4-5"
    if variable := next(filter(os.environ.get, _CHEAP_MODELS), None):
        purpose = f"Review with a cheaper model (billed to {variable})"
        return purpose, f"{command} {_CHEAP_MODELS[variable]}"
    return "Review with a cheaper MODEL on your agent's login", f"{command} host/MODEL"


def _report(entries: Sequence[Installed], home: Home, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "shadows": [
                    {"id": entry.id, "path": str(entry.path), "added": entry.is_new}
                    for entry in entries
                ]
            }
        )
        return
    catalog = Library(home).catalog(None)
    shadows = {shadow.id: shadow for shadow in catalog.shadows}
    rows = []
    for entry in entries:
        shadow = shadows.get(entry.id)
        about = (
            shadow.description if shadow and entry.is_new else "Already there, and left as it is."
        )
        rows.append(("  added" if entry.is_new else "  kept", entry.path.name, about))
    click.echo(f"In {escaped_line(str(home.config_dir))}:")
    print_table(rows)
    print_problems(errors(catalog.problems))


def _list_gallery(library: Library, as_json: bool) -> None:
    installed = by_id(library.home_snapshot().definitions)
    entries = [
        {
            "id": shadow.id,
            "description": shadow.description,
            "needs_model": shadow.needs_model,
            "firing_rate": firing_rate(shadow, Config()),
            "installed": shadow.id in installed,
        }
        for shadow in sorted(gallery_shadows(), key=lambda shadow: shadow.needs_model)
    ]
    if as_json:
        print_json({"gallery": entries})
        return
    rows = [
        (
            f"{'*' if entry['installed'] else ' '} {entry['id']}",
            "model" if entry["needs_model"] else "free",
            f"{entry['firing_rate']}",
            f"{entry['description']}",
        )
        for entry in entries
    ]
    print_table([("  NAME", "COST", "RUNS ON", "WHAT IT DOES"), *rows])
    click.echo("\n* is already added. Add one with `shadowd add NAME`.")


_WARNING = f"Each command {RISK}, after an answer that changed a matching file."
_BY_HAND = "shadowd add --project test --command 'YOUR COMMAND'"


def init_here(library: Library, named: Sequence[str], *, may_ask: bool, as_json: bool) -> None:
    project = library.project(Path())
    found, problems = propose(project.root)
    offered = not_yet_defined(found, library, project)
    known = dict.fromkeys(proposal.id for proposal in (*offered, *found))
    if unknown := [name for name in named if name not in known]:
        listing = f"the proposals are {', '.join(known)}" if known else "there is none"
        raise InvalidInputError(f"{unknown[0]!r} is not proposed for this project; {listing}")
    wanted = [proposal for proposal in offered if proposal.id in named]
    if as_json:
        for proposal in wanted:
            add_proposal(proposal, library, project)
        results = {each.id: _try_out(each, library, project) for each in wanted}
        rows = [
            {"id": each.id, **each.fields, "from": each.origin, "added": each in wanted}
            | ({"first_run": results[each.id]} if each in wanted else {})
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
            click.echo(f"Added {escaped_line(add_proposal(proposal, library, project))}")
        if wanted and project.repository:
            click.echo(f"Commit {LAYER_FOLDER}/ to share them. Each colleague approves it once.")
        if wanted:
            click.echo("\nRunning each once, to learn what already fails. Ctrl-C skips that.")
        for proposal in wanted:
            click.echo(escaped_line(f"  {proposal.id} {_try_out(proposal, library, project)}"))
    if wanted:
        note_if_inert(library, Scope.PROJECT)


def _try_out(proposal: Proposal, library: Library, project: ProjectFolders) -> str:
    # These are slow to import, and no other command of this file needs them.
    import trio

    from shadowd.runs.command.trial import first_run

    shadow = Shadow(
        id=proposal.id,
        name=proposal.id,
        when_changed=proposal.when_changed,
        part=CommandPart(command=proposal.command),
    )
    config = library.catalog(Path()).config
    return trio.run(first_run, shadow, Path(project.root), library.home.state_dir, config)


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
