"""`shadowd ui`."""

import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from shadowd.cli.options import home_option
from shadowd.definitions.home import Home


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
            # Other users can read a browser's command line, so it gets a private file instead.
            page = Path(folder, "open.html")
            page.touch(0o600)
            page.write_text(f'<meta http-equiv="refresh" content="0;url={url}">', "utf-8")
            # Opening some browsers lasts until they are closed.
            threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()

    with TemporaryDirectory(prefix="shadowd-ui-") as folder:
        run(home, port, on_ready)
