"""`shadowd serve`."""

import contextlib
import gc
from pathlib import Path

import click

from shadowd.cli.options import home_option
from shadowd.definitions.home import Home


@click.command("serve")
@home_option
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a sanitized recording, for `shadowd replay`.",
)
@click.option("--seed", type=click.IntRange(min=0), help="Make the rolls repeatable.")
def serve_command(home: Home, record: Path | None, seed: int | None) -> None:
    """Run the daemon, speaking JSON-RPC on stdin and stdout."""
    # Importing makes many objects and no garbage, so collecting would only delay the first reply.
    gc.disable()
    import trio

    from shadowd.daemon.serve import serve

    gc.freeze()
    gc.enable()
    with contextlib.ExitStack() as stack:
        recorder = None
        if record:
            from shadowd.replay.recording import open_recorder

            recorder = stack.enter_context(open_recorder(record))
        trio.run(lambda: serve(home, seed=seed, recorder=recorder))
