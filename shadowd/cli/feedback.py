"""`shadowd feedback`."""

import click

from shadowd.cli.options import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.feedback import Feedback, Mark
from shadowd.domain.json import JsonObject
from shadowd.store.database import reading
from shadowd.store.feedback import give, given, withdraw
from shadowd.views.feedback import WITHDRAW, given_text, listing_text, withdrawn_text
from shadowd.wire.reports import report_data


@click.command("feedback")
@click.argument("report_id", metavar="[REPORT]", required=False)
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
    """Mark a report useful or wrong, or withdraw that. With no REPORT, list your feedback.

    In its project, a report like one marked wrong goes to the inbox from then on.
    """
    if report_id not in (None, "list") and answer is None:
        raise click.UsageError("Say `useful`, `wrong` or `withdraw` after the report's id.")
    if why is not None and answer in (None, WITHDRAW):
        raise click.UsageError("--why goes with `REPORT useful` or `REPORT wrong`.")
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
