"""`shadowd list`, `validate` and `trust`."""

import difflib
from itertools import islice
from pathlib import Path

import click

from shadowd.cli.console import (
    at_terminal,
    home_option,
    json_option,
    print_json,
    print_problems,
    print_table,
)
from shadowd.definitions.changes import command_notice
from shadowd.definitions.consent import Consent
from shadowd.definitions.document import errors
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.source import FolderContents, Source, UnreadableError
from shadowd.definitions.validation import (
    layer_problems,
    path_problems,
    problems_here,
    project_shadows,
)
from shadowd.domain.codes import Policy
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError
from shadowd.domain.text import count, visible
from shadowd.domain.types import JsonObject
from shadowd.protocol.management import problem_data

_DELIVERIES = {
    Policy.WAKE: "the agent",
    Policy.CARRY: "the agent, even late",
    Policy.STEER: "the agent, while it works",
    Policy.NOTIFY: "the inbox",
}


@click.command("list")
@home_option
@json_option
def list_command(home: Home, as_json: bool) -> None:
    """List the Shadows that apply in this folder, and when each runs."""
    catalog = Library(home).catalog(Path())
    listing = catalog.listing()
    if as_json:
        print_json({"shadows": listing, "problems": problem_data(catalog.problems)})
        return
    inherited = catalog.config.default_shadow_model or "the agent's"
    rows = [_cells(row, inherited) for row in listing if not row["hidden"] or not row["trusted"]]
    if rows:
        print_table([("ID", "RUNS ON", "MODEL", "REPORTS GO TO", "FROM", "NAME"), *rows])
    if len(rows) < len(listing):
        click.echo(f"{len(listing) - len(rows)} hidden; --json lists all.")
    print_problems(catalog.problems)


@click.command("validate")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
@home_option
@json_option
@click.pass_context
def validate_command(
    ctx: click.Context, files: tuple[Path, ...], home: Home, as_json: bool
) -> None:
    """Check Shadows and settings for mistakes.

    FILE is a Shadow's file, a config.json, a holdout-keys.json or a folder of them. With none,
    your own and this project's are checked. Exits 1 on an error, and 0 on warnings alone.
    """
    library = Library(home)
    if files:
        problems = [problem for path in files for problem in path_problems(library, path)]
    else:
        problems = problems_here(library, Path())
    failed = len(errors(problems))
    if as_json:
        print_json({"valid": not failed, "problems": problem_data(problems)})
    else:
        print_problems(problems)
        click.echo(f"{count(failed, 'error')}." if failed else "No errors.")
    ctx.exit(1 if failed else 0)


def _cells(row: JsonObject, inherited_model: str) -> tuple[str, ...]:
    is_free = row["check"] or row["pattern"] or row["command"]
    model = "none" if is_free else row["run_with_model"] or inherited_model
    scopes = [scope for scope in ("user", "project") if scope in row["sources"].values()]
    return (
        row["id"],
        row["firing_rate"],
        model,
        _DELIVERIES[row["delivery"]],
        "+".join(scopes),
        row["name"],
    )


_COLOURS = {"+": "green", "-": "red"}


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Stop trusting these files, in every worktree.")
@click.option("--print-hash", is_flag=True, help="Print the hash of the files' content.")
@click.option(
    "--hash",
    "digest",
    metavar="HASH",
    help="Trust the files without a terminal, if their content has this hash.",
)
@home_option
@click.pass_context
def trust_command(
    ctx: click.Context, revoke: bool, print_hash: bool, digest: str | None, home: Home
) -> None:
    """Review this project's Shadows, and let them run.

    Trust belongs to a repository and the content of its .shadowd folder, so it holds in every
    worktree. For a container or a provisioning script, read the files once, note their
    --print-hash, and give that to --hash.
    """
    if revoke + print_hash + (digest is not None) > 1:
        raise click.UsageError("Give only one of --revoke, --print-hash and --hash.")
    library = Library(home)
    path = library.project(Path()).layer
    if path is None:
        raise NotFoundError(
            "there is no .shadowd or .pi/shadow-minds folder here or above, "
            "so there is nothing to trust"
        )
    if revoke:
        Consent.load(home).revoking(path).save(home)
        click.echo(f"{visible(path)} is not trusted.")
        return
    if not (print_hash or digest is not None or at_terminal()):
        raise InvalidInputError(
            "only a person can trust a project; run `shadowd trust` yourself, in a terminal "
            "(for a container, see `shadowd trust --help`)"
        )
    layer = library.layer_snapshot(path)
    if layer.failure:
        raise InvalidInputError(f"{path}: {layer.failure}")
    if print_hash:
        click.echo(layer.digest)
        return
    if digest is not None and digest.strip().lower() != layer.digest:
        raise ConflictError(
            f"{path} is not the content with that hash, so nothing was trusted; "
            "read it again, and note all of `shadowd trust --print-hash`"
        )
    consent = Consent.load(home)
    if consent.trusts(layer) and not consent.has_changed(layer):
        if not layer.is_empty:
            consent.trusting(layer).save(home)  # The copy to compare with may be missing.
        click.echo(f"{visible(path)} is {'empty' if layer.is_empty else 'already trusted'}.")
        return
    before = consent.last_trusted(path, home)
    if digest is None:
        _show_files(layer, before)
    _show_risks(library, layer, before)
    if digest is None and not click.confirm(f"Trust these {'changes' if before else 'files'}?"):
        click.echo("Not trusted. The project's Shadows do not run.")
        ctx.exit(1)
    if library.layer_snapshot(path) != layer:
        raise ConflictError("the files changed while you were reading; run `shadowd trust` again")
    Consent.load(home).trusting(layer).save(home)
    click.echo("Trusted in every worktree, until any of these files changes.")


def _show_files(layer: FolderContents, before: FolderContents | None) -> None:
    known = before.files if before else {}
    for name, old in sorted(known.items()):
        if name not in layer.files:
            click.secho(f"\n{visible(old.path)} (removed)", bold=True)
            _quote([f"-{line}" for line in _lines(old)], is_diff=True)
    for name, new in sorted(layer.files.items()):
        if name not in known:
            click.secho(f"\n{visible(new.path)}{' (new)' if before else ''}", bold=True)
            _quote(_lines(new), is_diff=False)
        elif known[name] != new:
            click.secho(f"\n{visible(new.path)} (changed)", bold=True)
            diff = difflib.unified_diff(_lines(known[name]), _lines(new), lineterm="", n=2)
            lines = list(islice(diff, 2, None))
            _quote(lines or ["(only its line endings or encoding)"], is_diff=True)
    click.echo()


def _lines(source: Source) -> list[str]:
    try:
        return source.text().removesuffix("\n").split("\n")
    except UnreadableError:
        return ["(cannot be read, and is not loaded)"]


def _quote(lines: list[str], *, is_diff: bool) -> None:
    for line in lines:
        # The margin stops a file's text from being mistaken for shadowd's own output.
        colour = _COLOURS.get(line[:1]) if is_diff else None
        click.secho(f"  | {visible(line.expandtabs(4))}", fg=colour)


def _show_risks(library: Library, layer: FolderContents, before: FolderContents | None) -> None:
    print_problems(layer_problems(library, layer))
    known = project_shadows(library, before) if before else []
    shadows = [shadow for shadow in project_shadows(library, layer) if shadow not in known]
    click.secho(command_notice(shadows), fg="yellow", nl=False)
    for shadow in shadows:
        if shadow.model_part.tools:
            click.secho(
                f"{shadow.id} may use: {visible(', '.join(shadow.model_part.tools))}", fg="yellow"
            )
    click.echo(
        "These files can spend your money, instruct your agent, and use the tools they list."
    )
