"""`shadowd list` and `shadowd validate`."""

from pathlib import Path

import click

from shadowd.cli.options import home_option, json_option, print_json
from shadowd.cli.printing import print_problems, print_table
from shadowd.definitions.document import errors
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.validation import path_problems, problems_here
from shadowd.domain.codes import Policy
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
        click.echo(f"{failed} error{'s' * (failed > 1)}." if failed else "No errors.")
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
