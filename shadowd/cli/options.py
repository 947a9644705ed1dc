"""The options and the JSON output that the commands share."""

import json
from pathlib import Path

import click

from shadowd.definitions.home import Home


def _locate(ctx: click.Context, _param: click.Parameter, value: Path | None) -> Home:
    given_before_command = ctx.find_root().obj
    return Home.locate(Path(given_before_command) if given_before_command else value)


home_option = click.option(
    "--home",
    envvar="SHADOWD_HOME",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_locate,
    is_eager=True,
    metavar="DIR",
    help="Keep configuration and state in this folder (or set SHADOWD_HOME).",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
here_option = click.option(
    "--here",
    "project",
    is_flag=True,
    callback=lambda ctx, _param, here: _this_project(ctx.params["home"]) if here else None,
    help="Only this project's sessions.",
)


def _this_project(home: Home) -> str:
    from shadowd.definitions.library import Library

    return Library(home).project(Path.cwd()).root


def print_json(data: object) -> None:
    """One line of ASCII, so that no terminal or pipe can misread it."""
    click.echo(json.dumps(data))
