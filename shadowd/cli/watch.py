"""`shadowd watch`."""

import contextlib
import time

import click

from shadowd.cli.options import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.json import JsonObject
from shadowd.domain.reports import InboxItem
from shadowd.store.database import FILE_NAME, reading
from shadowd.store.feed import Feed, News, StoredHint
from shadowd.views.stored import hint_text, report_text, run_text
from shadowd.wire.events import finished_run_data
from shadowd.wire.reports import inbox_data

_POLL_SECONDS = 0.25
_BACK = 10


@click.command("watch")
@here_option
@home_option
@json_option
def watch_command(project: str | None, home: Home, as_json: bool) -> None:
    """Follow the runs, reports and hints of every session, until Ctrl-C."""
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


def _show(item: News, *, as_json: bool) -> None:
    if as_json:
        print_json(_data(item))
    else:
        click.echo(_text(item))


def _text(item: News) -> str:
    if isinstance(item, InboxItem):
        return report_text(item)
    return hint_text(item) if isinstance(item, StoredHint) else run_text(item)


def _data(item: News) -> JsonObject:
    if isinstance(item, InboxItem):
        return {"kind": "report", **inbox_data(item)}
    place = {"session_id": item.session_id, "project": item.project}
    if isinstance(item, StoredHint):
        said = {"shadow_id": item.given.shadow_id, "text": item.given.hint.text}
        return {"kind": "hint", **place, "created_at": item.at, **said}
    return {
        "kind": "run_finished",
        **place,
        "finished_at": item.at,
        **finished_run_data(item.ended),
    }
