"""`shadowd doctor`."""

from dataclasses import asdict
from pathlib import Path

import click

from shadowd.cli.options import home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.text import plain
from shadowd.hosts.diagnosis import Health, diagnose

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
