"""Shows what a replay would cost, and asks before anything is spent."""

from collections.abc import Sequence
from dataclasses import replace

import click

from shadowd.cli.printing import can_ask
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import plain
from shadowd.domain.usage import dollars
from shadowd.providers import prices
from shadowd.replay import models
from shadowd.replay.batch import replay_all
from shadowd.replay.driver import Plan
from shadowd.replay.sources import Source
from shadowd.views import words


def approved(
    sources: Sequence[Source], plan: Plan, cache: models.ReplyCache | None, *, yes: bool
) -> Plan:
    """The plan with its models. Unless `yes`, the sources are read once for the estimate."""
    may_spend = yes or ask(_estimate(sources, plan, cache))
    return replace(plan, models=models.real(cache, may_spend=may_spend))


def _estimate(
    sources: Sequence[Source], plan: Plan, cache: models.ReplyCache | None
) -> models.Estimate:
    """A dry run, so that triggers, rolls and budgets count as they will."""
    estimate = models.Estimate()
    unlogged = tuple(replace(shadow, debug=False) for shadow in plan.catalog.shadows)
    dry = Plan(
        home=plan.home,
        catalog=replace(plan.catalog, shadows=unlogged),
        cwd=plan.cwd,
        models=models.metered(plan.catalog.config, estimate, cache),
    )
    replay_all(sources, dry, lambda _source, _result: None, activity="Estimating")
    return estimate


def ask(estimate: models.Estimate) -> bool:
    if not estimate.runs:
        return False
    click.echo("Estimated use of models:", err=True)
    for name, usage in estimate.usage.items():
        if usage.cost_usd is None:
            cautious = dollars(prices.at(prices.CAUTIOUS, usage))
            cost = f"cost unknown ({cautious} at a cautious estimate)"
        else:
            cost = f"about {dollars(usage.cost_usd)}"
        runs = words.count(estimate.runs[name], "run")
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
