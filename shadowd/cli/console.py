"""The options, prompts and printing that the commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from shadowd.definitions.home import Home
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.text import escaped_line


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
    from shadowd.intake.shapes import well_formed

    return well_formed(Library(home).project(Path.cwd()).root)


def print_json(data: object) -> None:
    """Print JSON as one line of ASCII, which is safe in any terminal encoding."""
    click.echo(json.dumps(data))


_COLOURS = {Level.INFO: "cyan", Level.WARNING: "yellow", Level.ERROR: "red"}


def can_ask() -> bool:
    """Say whether stdin is a terminal. `sys.stdin` is None if it was closed at start-up."""
    return sys.stdin is not None and sys.stdin.isatty()


def at_terminal() -> bool:
    """Say whether the person can both read our output and answer a question about it."""
    return can_ask() and sys.stdout.isatty()


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        level = click.style(f"{problem.level}:", fg=_COLOURS[problem.level])
        click.echo(f"{level} {escaped_line(str(problem))}")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[escaped_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
