"""`shadowd report`."""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import click

from shadowd.cli.options import home_option
from shadowd.definitions.home import Home
from shadowd.domain.errors import NotFoundError
from shadowd.domain.frozen import frozen
from shadowd.domain.text import plain
from shadowd.store.database import reading
from shadowd.store.timeline import StoredSession, seq_before_last, stored_notices, stored_sessions
from shadowd.views.timeline import Timeline
from shadowd.views.words import count

_RECENT = 10
# A session is in memory whole, and a browser has its limits too.
_MAX_TURNS = 5000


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
@click.option(
    "--recent",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"The N most recently active sessions.  [default: {_RECENT}]",
)
@click.option("--all", "everything", is_flag=True, help="Every session that is still kept.")
@home_option
def report_command(
    page: Path, session: str | None, recent: int | None, everything: bool, home: Home
) -> None:
    """Write an HTML page of what the Shadows did in live sessions."""
    from shadowd.views.page import write_page

    if recent and everything:
        raise click.UsageError("Use --recent or --all, not both.")
    with reading(home.state_dir) as db:
        found = [s for s in stored_sessions(db) if session in (None, s.label.session_id)]
        if session and not found:
            raise NotFoundError(
                f"the store has no session {session!r}; leave out --session for the recent ones"
            )
        chosen = found[: recent or (None if everything or session else _RECENT)]
        write_page(page, _Timelines(db, chosen), replayed=False)
    click.echo(plain(f"Wrote {page}, with {count(len(chosen), 'session')}."))
    if older := len(found) - len(chosen):
        click.echo(f"It leaves out {count(older, 'older one')}: see --recent and --all.", err=True)


@frozen
class _Timelines:
    db: sqlite3.Connection
    sessions: list[StoredSession]

    def __len__(self) -> int:
        return len(self.sessions)

    def __iter__(self) -> Iterator[Timeline]:
        return (_timeline(self.db, stored) for stored in self.sessions)


def _timeline(db: sqlite3.Connection, stored: StoredSession) -> Timeline:
    label = stored.label
    timeline = Timeline(label.project)
    timeline.details = [
        f"host {label.client}",
        f"session {label.session_id}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(stored.opened_at)),
        "only the entries that a report cites are stored with their text",
    ]
    if (after_seq := seq_before_last(db, label, _MAX_TURNS)) is not None:
        timeline.details.append(f"only its last {_MAX_TURNS:,} turns are shown and counted")
    for notice in stored_notices(db, label, after_seq):
        timeline.add(notice)
    return timeline
