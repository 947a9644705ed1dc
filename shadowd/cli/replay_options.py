"""The options that `replay` and `eval` share, and the plan that they make."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from shadowd.cli.completion import shadows_or_files
from shadowd.cli.console import can_ask
from shadowd.definitions.home import Home
from shadowd.domain.codes import Level
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import count, plain
from shadowd.domain.usage import dollars
from shadowd.offline.replay import models
from shadowd.offline.replay.batch import estimate_cost
from shadowd.offline.replay.driver import ReplayPlan
from shadowd.offline.replay.inputs import TranscriptFile, choose_shadows
from shadowd.providers import prices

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
) -> ReplayPlan:
    catalog = choose_shadows(home, cwd, references, is_dry=is_dry)
    for problem in catalog.problems:
        level = "" if problem.level is Level.INFO else f"{problem.level.title()}: "
        click.echo(plain(f"{level}{problem}"), err=True)
    return ReplayPlan(home=home, catalog=catalog, cwd=cwd)


def approved(
    sources: Sequence[TranscriptFile],
    plan: ReplayPlan,
    cache: models.ReplyCache | None,
    *,
    yes: bool,
) -> ReplayPlan:
    """Give the plan real models. Unless `yes` is set, show the cost and ask first."""
    may_spend = yes or ask(estimate_cost(sources, plan, cache))
    return replace(plan, models=models.real(cache, may_spend=may_spend))


def ask(estimate: models.Estimate) -> bool:
    """Show the estimate and ask to go on. Return False if no model would be called."""
    if not estimate.runs:
        return False
    click.echo("Estimated use of models:", err=True)
    for name, usage in estimate.usage.items():
        if usage.cost_usd is None:
            cautious = dollars(prices.at(prices.CAUTIOUS, usage))
            cost = f"cost unknown ({cautious} at a cautious estimate)"
        else:
            cost = f"about {dollars(usage.cost_usd)}"
        runs = count(estimate.runs[name], "run")
        click.echo(plain(f"  {name}: {runs}, about {usage.tokens:,} tokens, {cost}"), err=True)
    click.echo(
        "That is one request a run. Tool calls add to it, and the provider's cache takes from it.",
        err=True,
    )
    if not can_ask():
        raise InvalidInputError(
            "this would spend money, and there is no terminal to ask; add --yes"
        )
    return click.confirm("Go ahead?", abort=True, err=True)
