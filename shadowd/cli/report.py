"""`shadowd report`."""

import sqlite3
import time
from pathlib import Path

import click

from shadowd.cli.options import home_option
from shadowd.definitions.home import Home
from shadowd.domain.errors import NotFoundError
from shadowd.domain.text import plain
from shadowd.store.database import reading
from shadowd.store.timeline import StoredSession, stored_notices, stored_sessions
from shadowd.views.timeline import Timeline
from shadowd.views.words import count


@click.command("report")
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, path_type=Path),
    default="shadowd-report.html",
    show_default=True,
    help="Where to write the page.",
)
@click.option("--session", metavar="ID", help="Only the session that its host knows by this id.")
@home_option
def report_command(page: Path, session: str | None, home: Home) -> None:
    """Write an HTML page of what the Shadows did in live sessions."""
    from shadowd.views.page import write_page

    with reading(home.state_dir) as db:
        chosen = [s for s in stored_sessions(db) if session in (None, s.label.session_id)]
        if session and not chosen:
            raise NotFoundError(
                f"the store has no session {session!r}; leave out --session for all"
            )
        timelines = [_timeline(db, stored) for stored in chosen]
    write_page(page, timelines, replayed=False)
    click.echo(plain(f"Wrote {page}, with {count(len(timelines), 'session')}."))


def _timeline(db: sqlite3.Connection, stored: StoredSession) -> Timeline:
    label = stored.label
    timeline = Timeline(label.project)
    timeline.details = [
        f"host {label.client}",
        f"session {label.session_id}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(stored.opened_at)),
        "only the entries that a report cites are stored with their text",
    ]
    for notice in stored_notices(db, label):
        timeline.add(notice)
    return timeline
