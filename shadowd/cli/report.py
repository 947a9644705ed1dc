"""`shadowd ui`, `report` and `convert`, which show past sessions."""

import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from shadowd.cli.console import home_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.errors import NotFoundError
from shadowd.domain.text import count, plain
from shadowd.store.database import reading
from shadowd.store.history import stored_sessions
from shadowd.transcripts.transcript import open_transcript
from shadowd.views.timeline import StoredTimelines

_RECENT = 10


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
        write_page(page, StoredTimelines(db, chosen), replayed=False)
    click.echo(plain(f"Wrote {page}, with {count(len(chosen), 'session')}."))
    if older := len(found) - len(chosen):
        click.echo(f"It leaves out {count(older, 'older one')}: see --recent and --all.", err=True)


@click.command("convert")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--json", is_flag=True, hidden=True, help="The output is always JSON.")
@home_option
def convert_command(file: Path, **_shared: object) -> None:
    """Print a transcript as protocol events.

    The output is what a host would have sent to `shadowd serve`. Nothing in it is masked.
    FILE may be compressed with gzip or Zstandard, or - for stdin.
    """
    with open_transcript(file) as transcript:
        for method, params, at in transcript.events():
            timed = params if at is None else {**params, "timestamp": at}
            print_json({"jsonrpc": "2.0", "method": method, "params": timed})
        if transcript.warning:
            click.echo(plain(f"Warning: {transcript.warning}"), err=True)
        if skipped := transcript.skipped_lines:
            click.echo(f"Lines that were damaged or of an unknown type: {skipped}", err=True)


@click.command("ui")
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Listen on this port of 127.0.0.1. By default 7423, or any free one if that is taken.",
)
@home_option
def ui_command(no_open: bool, port: int | None, home: Home) -> None:
    """Open a local dashboard of every session, until Ctrl-C."""
    from shadowd.views.dashboard.server import run

    def on_ready(url: str) -> None:
        click.echo(url)
        click.echo(
            "Keep this link to yourself: it can change your Shadows. Ctrl-C stops.", err=True
        )
        if not no_open:
            # Other users can read a browser's command line, so pass the link in a private file.
            page = Path(folder, "open.html")
            page.touch(0o600)
            page.write_text(f'<meta http-equiv="refresh" content="0;url={url}">', "utf-8")
            # Use a thread, since `webbrowser.open` can block until the browser is closed.
            threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()

    with TemporaryDirectory(prefix="shadowd-ui-") as folder:
        run(home, port, on_ready)
