"""`shadowd install HOST` and `shadowd uninstall HOST`."""

import click

from shadowd.cli.console import can_ask, home_option
from shadowd.cli.gallery import explain_cost
from shadowd.definitions.gallery import STARTER_REVIEW, STARTER_SENDS, STARTERS, install_starters
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import plain
from shadowd.health.installation import Health, starter_notes
from shadowd.health.models import model_access
from shadowd.hosts.install import InstallPlan, Launch
from shadowd.hosts.registry import HOSTS

_host_argument = click.argument("host", type=click.Choice(list(HOSTS)))
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would be done.")
_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


@click.command()
@_host_argument
@_dry_run_option
@_yes_option
@home_option
def install_command(host: str, dry_run: bool, yes: bool, home: Home) -> None:
    """Put shadowd into an agent. Safe to repeat, as after an upgrade."""
    plan = HOSTS[host].install(Launch.current(home))
    if not plan.steps:
        click.echo(f"shadowd is already installed in {host}.")
    elif _carry_out(plan, dry_run=dry_run, yes=yes):
        click.echo(f"Installed. shadowd runs in each {host} session that starts from now on.")
    is_empty = not Library(home).home_snapshot().definitions
    _say_which_models(host, home, with_starters=is_empty)
    if is_empty:
        _offer_starters(host, home, dry_run=dry_run, yes=yes)
    for note in starter_notes(home):
        if note.health is not Health.OK:
            click.echo(plain(f"{note.message}\n  Fix: {note.fix}"))
    _show_what_is_left(plan)


@click.command()
@_host_argument
@_dry_run_option
@_yes_option
@home_option
def uninstall_command(host: str, dry_run: bool, yes: bool, home: Home) -> None:
    """Take shadowd out of an agent. Your Shadows and their reports stay."""
    plan = HOSTS[host].uninstall()
    if not plan.steps:
        click.echo(f"shadowd is not installed in {host}.")
    elif _carry_out(plan, dry_run=dry_run, yes=yes):
        click.echo(plain(f"Removed from {host}. Your Shadows are still in {home.config_dir}."))
    if (snapshots := home.state_dir / "snapshots").is_dir():
        click.echo(
            plain(
                f"Copies of your uncommitted files are still in {snapshots}, for "
                "`shadowd restore`. Delete that folder when you no longer need them."
            )
        )
    _show_what_is_left(plan)


def _carry_out(plan: InstallPlan, *, dry_run: bool, yes: bool) -> bool:
    click.echo("This would:" if dry_run else "This will:")
    for step in plan.steps:
        click.echo(plain(f"  {step}"))
    if dry_run:
        return False
    if not yes:
        if not can_ask():
            raise InvalidInputError("Nothing was changed: no one is there to ask. Pass --yes.")
        click.confirm("Go ahead?", default=True, abort=True)
    plan.apply()
    return True


def _say_which_models(host: str, home: Home, *, with_starters: bool) -> None:
    """Print how this host reaches each model. The config is left alone, as hosts share it."""
    catalog = Library(home).catalog(None)
    default = catalog.config.default_shadow_model
    names = [catalog.config.model_for(s) for s in catalog.shadows if s.enabled and s.needs_model]
    for name in dict.fromkeys(names if names and not with_starters else [default]):
        access = model_access(name, catalog.config, HOSTS[host])
        click.echo(plain(f"In {host}, model Shadows use {access.description}."))
        if access.obstacle:
            click.echo(plain(f"They cannot run yet. {access.obstacle}"))
        if access.note:
            click.echo(access.note)


def _offer_starters(host: str, home: Home, *, dry_run: bool, yes: bool) -> None:
    click.echo(plain(f"{home.config_dir} has no Shadow yet."))
    click.echo(f"The starters are {', '.join(STARTERS)}. Only {STARTER_REVIEW} uses a model.")
    click.echo(STARTER_SENDS)
    click.echo(
        "It reviews each answer that follows a change, at most twice a prompt, at your cost."
    )
    if dry_run:
        click.echo("You would be offered them.")
    elif yes or (can_ask() and click.confirm("Add them?", default=True)):
        click.echo(f"Added {len(install_starters(home))} Shadows. `shadowd list` shows them.")
        explain_cost(home, with_privacy=False, host=host)
    else:
        click.echo("`shadowd init` adds them.")


def _show_what_is_left(plan: InstallPlan) -> None:
    for task in plan.left_to_do:
        click.echo(plain(f"Left to do: {task}"))
