"""Tables and problems on a terminal, with whatever a file holds kept to one line."""

import sys
from collections.abc import Iterable, Sequence

import click

from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.text import escaped_line

_COLOURS = {Level.INFO: "cyan", Level.WARNING: "yellow", Level.ERROR: "red"}


def can_ask() -> bool:
    """Python has no `sys.stdin` if it was started with that closed."""
    return sys.stdin is not None and sys.stdin.isatty()


def at_terminal() -> bool:
    """For a question about what was printed, which the person must have seen."""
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
