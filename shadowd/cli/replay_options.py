"""The options that `replay` and `eval` share, and the plan that they make."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shadowd.cli.completion import shadows_or_files
from shadowd.definitions.home import Home
from shadowd.domain.codes import Level
from shadowd.domain.text import plain

if TYPE_CHECKING:
    from shadowd.replay.driver import Plan

shadow_option = click.option(
    "--shadow",
    "references",
    multiple=True,
    metavar="ID-OR-FILE",
    shell_complete=shadows_or_files,
    help="Run only this Shadow: one of yours, one from the gallery, a file, or a folder of "
    "files. May be repeated.",
)
cwd_option = click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="The project whose files the Shadows may read. Without it they read none.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Call models without asking first.")


def make_plan(
    home: Home, cwd: Path | None, references: Sequence[str], *, is_dry: bool = False
) -> "Plan":
    from shadowd.replay.driver import Plan
    from shadowd.replay.lineup import choose_shadows

    catalog = choose_shadows(home, cwd, references, is_dry=is_dry)
    for problem in catalog.problems:
        level = "" if problem.level is Level.INFO else f"{problem.level.title()}: "
        click.echo(plain(f"{level}{problem}"), err=True)
    return Plan(home=home, catalog=catalog, cwd=cwd)
