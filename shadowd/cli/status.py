"""`shadowd status` and `shadowd doctor`, which are two views of one diagnosis."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from shadowd.cli.console import home_option, json_option, print_json, print_table
from shadowd.definitions.home import Home
from shadowd.domain.text import count, escaped_line, plain, shadow_label
from shadowd.domain.types import JsonObject
from shadowd.domain.usage import Usage, cost_text, dollars
from shadowd.health.diagnosis import Diagnosis, ShadowStatus
from shadowd.health.installation import Health


@click.command("status")
@home_option
@json_option
def status_command(home: Home, as_json: bool) -> None:
    """Show what will run in this folder, today's cost, and what stands in the way.

    Start here if nothing seems to happen. It calls no model, and exits 0 whatever it finds.
    """
    diagnosis = Diagnosis(home, Path.cwd())
    if as_json:
        print_json(_data(diagnosis))
        return
    print_table(_facts(diagnosis))
    if shadows := diagnosis.shadows():
        click.echo()
        print_table([("SHADOW", "USES", "RUNS ON"), *map(_cells, shadows)])
    obstacles = diagnosis.obstacles()
    click.secho("\nIn the way:" if obstacles else "\nNothing stands in the way.", bold=True)
    for obstacle in obstacles:
        click.echo(f"  {click.style('!', fg='yellow')} {escaped_line(obstacle.message)}")
        click.echo(f"    Fix: {escaped_line(str(obstacle.fix))}")


def _facts(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    activity, budget = diagnosis.activity, diagnosis.config.daily_budget_usd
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
        ("Project", diagnosis.root),
        ("Agents", ", ".join(diagnosis.hosts) or "none"),
        ("Spent today", today),
        ("Last session", seen),
    ]
    if activity.open_findings:
        facts.append(("Findings", f"{activity.open_findings:,} open: shadowd findings"))
    if activity.inbox:
        facts.append(("Inbox", f"{count(activity.inbox, 'report')}: shadowd inbox --here"))
    return facts


def _money(usage: Usage | None) -> str:
    return "unknown" if usage is None else cost_text(usage)


def _cells(status: ShadowStatus) -> tuple[str, str, str]:
    uses = f"`{status.command}`" if status.command else status.model
    return (
        shadow_label(status.id, status.name),
        uses or ("no model" if status.will_run else "-"),
        status.when,
    )


def _data(diagnosis: Diagnosis) -> JsonObject:
    activity, last = diagnosis.activity, diagnosis.activity.last_session
    return {
        "project": diagnosis.root,
        "enabled": diagnosis.config.enabled,
        "hosts": diagnosis.hosts,
        "shadows": [asdict(status) for status in diagnosis.shadows()],
        "daily_budget_usd": diagnosis.config.daily_budget_usd,
        "today": _cost(activity.today),
        "today_here": _cost(activity.today_here),
        "last_session": last
        and {"client": last.client, "active_at": last.active_at, "runs": last.runs},
        "open_findings": activity.open_findings,
        "inbox": activity.inbox,
        "obstacles": [
            {"topic": each.topic, "message": each.message, "fix": each.fix}
            for each in diagnosis.obstacles()
        ],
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
    notes = Diagnosis(home, Path.cwd()).notes()
    is_healthy = all(each.health is not Health.ERROR for each in notes)
    if as_json:
        fields = ("topic", "health", "message", "fix")
        rows = [{name: getattr(each, name) for name in fields} for each in notes]
        print_json({"ok": is_healthy, "findings": rows})
    else:
        for each in notes:
            health = click.style(f"{each.health:8}", fg=_COLOURS[each.health])
            click.echo(f"{health} {each.topic:12} {plain(each.message)}")
            if each.fix:
                click.echo(f"{'':21} Fix: {plain(each.fix)}")
    ctx.exit(0 if is_healthy else 1)
