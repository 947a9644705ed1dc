"""`shadowd watch`."""

import contextlib
import time

import click

from shadowd.cli.options import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.reports import InboxItem
from shadowd.store.database import FILE_NAME, reading
from shadowd.store.feed import Feed, StoredRun
from shadowd.views.stored import report_text, run_text
from shadowd.wire.events import finished_run_data
from shadowd.wire.reports import inbox_data

_POLL_SECONDS = 0.25
_BACK = 10


@click.command("watch")
@here_option
@home_option
@json_option
def watch_command(project: str | None, home: Home, as_json: bool) -> None:
    """Follow the runs and reports of every daemon, until Ctrl-C."""
    click.echo("Watching for runs and reports. Ctrl-C stops.", err=True)
    with contextlib.suppress(KeyboardInterrupt):
        while not (home.state_dir / FILE_NAME).exists():
            time.sleep(_POLL_SECONDS)
        with reading(home.state_dir) as db:
            feed = Feed(db, back=_BACK)
            while True:
                for item in feed.news():
                    if project in (None, item.project):
                        _show(item, as_json=as_json)
                time.sleep(_POLL_SECONDS)


def _show(item: StoredRun | InboxItem, *, as_json: bool) -> None:
    if not as_json:
        click.echo(report_text(item) if isinstance(item, InboxItem) else run_text(item))
    elif isinstance(item, InboxItem):
        print_json({"kind": "report", **inbox_data(item)})
    else:
        place = {"session_id": item.session_id, "project": item.project, "finished_at": item.at}
        print_json({"kind": "run_finished", **place, **finished_run_data(item.ended)})
