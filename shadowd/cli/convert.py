"""`shadowd convert`."""

from pathlib import Path

import click

from shadowd.cli.options import home_option, print_json
from shadowd.domain.text import plain
from shadowd.transcripts.transcript import open_transcript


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
