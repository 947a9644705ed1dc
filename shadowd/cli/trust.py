"""`shadowd trust`."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import click

from shadowd.cli.options import home_option
from shadowd.cli.printing import print_problems
from shadowd.definitions.consent import Consent
from shadowd.definitions.folder import Snapshot
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.source import UnreadableError
from shadowd.definitions.validation import layer_problems, resolve_over_home
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError

# Python calls variation selectors and fillers printable, yet they show nothing and can carry text.
_BLANK_GLYPH = re.compile("[\u034f\u115f\u1160\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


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
        click.echo(f"{_visible(path)} is not trusted.")
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InvalidInputError(
            "only a person can trust a project; run `shadowd trust` yourself, in a terminal"
        )
    layer = library.layer_snapshot(path)
    if layer.failure:
        raise InvalidInputError(f"{path}: {layer.failure}")
    if consent.trusts(layer):
        click.echo(f"{_visible(path)} is {'empty' if layer.is_empty else 'already trusted'}.")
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
        click.secho(f"\n{_visible(source.path)}", bold=True)
        try:
            lines = source.text().removesuffix("\n").split("\n")
        except UnreadableError:
            lines = ["(cannot be read, and is not loaded)"]
        # The margin keeps a file from passing its text off as ours.
        click.echo("\n".join(f"  | {_visible(line.expandtabs(4))}" for line in lines))
    click.echo()
    print_problems(layer_problems(library, layer))
    resolved = resolve_over_home(library, layer)
    for shadow in resolved.shadows:
        if shadow.tools and "project" in resolved.origins[shadow.id].sources.values():
            click.secho(f"{shadow.id} may use: {_visible(', '.join(shadow.tools))}", fg="yellow")
    click.echo(
        "These files can spend your money, instruct your agent, and use the tools they list."
    )


def _visible(text: str) -> str:
    return "".join(
        char if char.isprintable() and not _BLANK_GLYPH.match(char) else ascii(char)[1:-1]
        for char in text
    )
