"""`shadowd inbox`."""

import click

from shadowd.cli.options import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.store.database import reading
from shadowd.store.inbox import ACTIONS, Inbox
from shadowd.store.liveness import recover
from shadowd.views.stored import report_text
from shadowd.wire.reports import inbox_data


@click.command("inbox")
@click.argument("action", type=click.Choice(list(ACTIONS)), required=False)
@click.argument("report_ids", metavar="[REPORT]...", nargs=-1)
@here_option
@home_option
@json_option
def inbox_command(
    action: str | None, report_ids: tuple[str, ...], project: str | None, home: Home, as_json: bool
) -> None:
    """List the reports that did not reach an agent, or read, dismiss or delete some."""
    if action and not report_ids:
        raise click.UsageError(f"Name the reports to {action}: `shadowd inbox` shows their ids.")
    with reading(home.state_dir) as db:
        recover(db, home.state_dir)
        inbox = Inbox(db, project)
        if action:
            # All are looked up first, so that one mistyped id leaves the others untouched.
            found = [inbox.find(report_id) for report_id in dict.fromkeys(report_ids)]
            items = [ACTIONS[action](inbox, item.report.id) for item in found]
        else:
            items = inbox.items()
    if as_json:
        print_json({"reports": [inbox_data(item) for item in items]})
    else:
        click.echo("\n\n".join(map(report_text, items)) or "The inbox is empty.")
