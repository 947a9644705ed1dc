"""`shadowd trust`."""

from dataclasses import replace
from pathlib import Path

import click

from shadowd.cli.options import home_option
from shadowd.cli.printing import at_terminal, print_problems
from shadowd.definitions.command_notice import command_notice
from shadowd.definitions.consent import Consent
from shadowd.definitions.folder import Snapshot
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.source import UnreadableError
from shadowd.definitions.validation import layer_problems, resolve_over_home
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError
from shadowd.domain.text import visible


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Stop trusting this project's layer.")
@home_option
@click.pass_context
def trust_command(ctx: click.Context, revoke: bool, home: Home) -> None:
    """Review this project's Shadows, and let them run."""
    library = Library(home)
    path = library.project(Path()).layer
    if path is None:
        raise NotFoundError("there is no .shadowd or .pi/shadow-minds folder here or above")
    consent = Consent.load(home)
    if revoke:
        others = {layer: digest for layer, digest in consent.trusted.items() if layer != path}
        replace(consent, trusted=others).save(home)
        click.echo(f"{visible(path)} is not trusted.")
        return
    if not at_terminal():
        raise InvalidInputError(
            "only a person can trust a project; run `shadowd trust` yourself, in a terminal"
        )
    layer = library.layer_snapshot(path)
    if layer.failure:
        raise InvalidInputError(f"{path}: {layer.failure}")
    if consent.trusts(layer):
        click.echo(f"{visible(path)} is {'empty' if layer.is_empty else 'already trusted'}.")
        return
    _show(library, layer)
    if not click.confirm("Trust these files?"):
        click.echo("Not trusted. The layer does nothing.")
        ctx.exit(1)
    if library.layer_snapshot(path) != layer:
        raise ConflictError("the files changed while you were reading; run `shadowd trust` again")
    Consent.load(home).trusting(layer).save(home)
    click.echo("Trusted, until any of these files changes.")


def _show(library: Library, layer: Snapshot) -> None:
    for _, source in sorted(layer.files.items()):
        click.secho(f"\n{visible(source.path)}", bold=True)
        try:
            lines = source.text().removesuffix("\n").split("\n")
        except UnreadableError:
            lines = ["(cannot be read, and is not loaded)"]
        # The margin keeps a file from passing its text off as ours.
        click.echo("\n".join(f"  | {visible(line.expandtabs(4))}" for line in lines))
    click.echo()
    print_problems(layer_problems(library, layer))
    resolved = resolve_over_home(library, layer)
    own = [s for s in resolved.shadows if "project" in resolved.origins[s.id].sources.values()]
    click.secho(command_notice(own), fg="yellow", nl=False)
    for shadow in own:
        if shadow.tools:
            click.secho(f"{shadow.id} may use: {visible(', '.join(shadow.tools))}", fg="yellow")
    click.echo(
        "These files can spend your money, instruct your agent, and use the tools they list."
    )
