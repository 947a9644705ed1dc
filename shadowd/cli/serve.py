"""`shadowd serve`."""

import contextlib
from pathlib import Path

import click
import trio

from shadowd.cli.console import home_option
from shadowd.daemon.serve import serve
from shadowd.definitions.home import Home


@click.command("serve")
@home_option
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a sanitized recording, for `shadowd replay`.",
)
@click.option("--seed", type=click.IntRange(min=0), help="Make the random choices repeatable.")
def serve_command(home: Home, record: Path | None, seed: int | None) -> None:
    """Run the daemon, speaking JSON-RPC on stdin and stdout."""
    with contextlib.ExitStack() as stack:
        recorder = None
        if record:
            from shadowd.transcripts.recording import open_recorder

            recorder = stack.enter_context(open_recorder(record))
        trio.run(lambda: serve(home, seed=seed, recorder=recorder))
