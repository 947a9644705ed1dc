"""`shadowd status`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from shadowd.cli.console import home_option, json_option, print_json, print_table
from shadowd.cli.readiness import Prospect, Readiness
from shadowd.definitions.home import Home
from shadowd.domain.text import count, escaped_line, plain
from shadowd.domain.types import JsonObject
from shadowd.domain.usage import Usage, cost_text, dollars
from shadowd.hosts.diagnosis import Health, diagnose


@click.command("status")
@home_option
@json_option
def status_command(home: Home, as_json: bool) -> None:
    """Show what will run in this folder, today's cost, and what stands in the way.

    Start here if nothing seems to happen. It calls no model, and exits 0 whatever it finds.
    """
    readiness = Readiness(home, Path.cwd())
    if as_json:
        print_json(_data(readiness))
        return
    print_table(_facts(readiness))
    if prospects := readiness.prospects():
        click.echo()
        print_table([("SHADOW", "USES", "RUNS ON"), *map(_cells, prospects)])
    obstacles = readiness.obstacles()
    click.secho("\nIn the way:" if obstacles else "\nNothing stands in the way.", bold=True)
    for obstacle in obstacles:
        click.echo(f"  {click.style('!', fg='yellow')} {escaped_line(obstacle.message)}")
        click.echo(f"    Fix: {escaped_line(obstacle.fix)}")


def _facts(readiness: Readiness) -> list[tuple[str, str]]:
    activity, budget = readiness.activity, readiness.config.daily_budget_usd
    today = _money(activity.today)
    today += ", with no daily budget" if budget is None else f" of {dollars(budget)}"
    if activity.today != activity.today_here:
        today += f"; {_money(activity.today_here)} of it in this project"
    seen = "none in this project yet" if activity.today else "unknown"
    if last := activity.last_session:
        at = f"{datetime.fromtimestamp(last.active_at):%b %d %H:%M}"
        where = "" if last.client == "unknown" else f" in {last.client}"
        seen = f"{at}{where}; Shadows ran {count(last.runs, 'time')}"
    facts = [
        ("Project", readiness.project.root),
        ("Agents", ", ".join(readiness.hosts) or "none"),
        ("Spent today", today),
        ("Last session", seen),
    ]
    if activity.inbox:
        facts.append(("Inbox", f"{count(activity.inbox, 'report')}: shadowd inbox --here"))
    return facts


def _money(usage: Usage | None) -> str:
    return "unknown" if usage is None else cost_text(usage)


def _cells(prospect: Prospect) -> tuple[str, str, str]:
    uses = f"`{prospect.command}`" if prospect.command else prospect.model
    return prospect.id, uses or ("no model" if prospect.will_run else "-"), prospect.when


def _data(readiness: Readiness) -> JsonObject:
    activity, last = readiness.activity, readiness.activity.last_session
    return {
        "project": readiness.project.root,
        "enabled": readiness.config.enabled,
        "hosts": readiness.hosts,
        "shadows": [asdict(prospect) for prospect in readiness.prospects()],
        "daily_budget_usd": readiness.config.daily_budget_usd,
        "today": _cost(activity.today),
        "today_here": _cost(activity.today_here),
        "last_session": last
        and {"client": last.client, "active_at": last.active_at, "runs": last.runs},
        "inbox": activity.inbox,
        "obstacles": [asdict(obstacle) for obstacle in readiness.obstacles()],
    }


def _cost(usage: Usage | None) -> JsonObject | None:
    if usage is None:
        return None
    return {"cost_usd": usage.cost_usd, "estimated_usd": usage.estimated_usd}


_COLOURS = {Health.OK: "green", Health.WARNING: "yellow", Health.ERROR: "red"}


@click.command()
@json_option
@home_option
@click.pass_context
def doctor_command(ctx: click.Context, as_json: bool, home: Home) -> None:
    """Check shadowd's folders, the Shadows, their keys and each agent that it is installed in.

    Exits 1 on an error. For what will run in this folder, see `shadowd status`.
    """
    findings = diagnose(home, Path.cwd())
    is_healthy = all(finding.health is not Health.ERROR for finding in findings)
    if as_json:
        print_json({"ok": is_healthy, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            health = click.style(f"{finding.health:8}", fg=_COLOURS[finding.health])
            click.echo(f"{health} {finding.topic:12} {plain(finding.message)}")
            if finding.fix:
                click.echo(f"{'':21} Fix: {plain(finding.fix)}")
    ctx.exit(0 if is_healthy else 1)
