"""`shadowd inbox` and `shadowd feedback`."""

import click

from shadowd.cli.console import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.reports import Feedback, Mark
from shadowd.domain.types import JsonObject
from shadowd.protocol.reports import inbox_data, report_data
from shadowd.store.database import reading
from shadowd.store.feedback import give, given, withdraw
from shadowd.store.inbox import ACTIONS, Inbox
from shadowd.store.live import recover, ring
from shadowd.views.listings import WITHDRAW, given_text, listing_text, report_text, withdrawn_text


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
            # Look up every report first, so that one mistyped id changes nothing.
            found = [inbox.find(report_id) for report_id in dict.fromkeys(report_ids)]
            items = [ACTIONS[action](inbox, item.report.id) for item in found]
        else:
            items = inbox.items()
    if as_json:
        print_json({"reports": [inbox_data(item) for item in items]})
    else:
        click.echo("\n\n".join(map(report_text, items)) or "The inbox is empty.")


@click.command("feedback")
@click.argument("report_id", metavar="[ID]", required=False)
@click.argument(
    "answer", type=click.Choice([*map(str, Mark), WITHDRAW], case_sensitive=False), required=False
)
@click.option("--why", metavar="TEXT", help="Your reason. For `wrong`, the Shadow is shown it.")
@here_option
@home_option
@json_option
def feedback_command(
    report_id: str | None,
    answer: str | None,
    why: str | None,
    project: str | None,
    home: Home,
    as_json: bool,
) -> None:
    """Mark a finding or a report useful or wrong, or withdraw that. With no ID, list your feedback.

    `wrong` dismisses a finding, or all findings of a report, and keeps repeats from the agent.
    """
    if report_id not in (None, "list") and answer is None:
        raise click.UsageError("Say `useful`, `wrong` or `withdraw` after the id.")
    if why is not None and answer in (None, WITHDRAW):
        raise click.UsageError("--why goes with `ID useful` or `ID wrong`.")
    with reading(home.state_dir) as db:
        if report_id is None or answer is None:
            items = given(db, project)
            text = listing_text(items)
        elif answer == WITHDRAW:
            items = [withdraw(db, report_id)]
            text = withdrawn_text(items[0])
        else:
            items = [give(db, report_id, Mark(answer), why)]
            text = given_text(items[0], "shadowd")
    if answer:
        ring(home.state_dir)
    if as_json:
        print_json({"feedback": [_data(item) for item in items]})
    else:
        click.echo(text)


def _data(feedback: Feedback) -> JsonObject:
    return {
        "mark": feedback.mark,
        "why": feedback.why,
        "given_at": feedback.at,
        "project": feedback.project,
        "report": report_data(feedback.report),
    }
