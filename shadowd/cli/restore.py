"""`shadowd restore`."""

from datetime import datetime
from pathlib import Path

import click

from shadowd.cli.console import home_option, json_option, print_json, print_table
from shadowd.definitions.home import Home
from shadowd.domain.text import command_text, escaped_line
from shadowd.project.restoring import files_in, find_saved, restorable, restore
from shadowd.project.snapshot_store import Occasion, Saved

_PROMPTS_LISTED = 10
_FILES_LISTED = 5
_OCCASIONS = {
    Occasion.LOSS: "thrown away",
    Occasion.PROMPT: "uncommitted at a prompt",
    Occasion.RESTORE: "before a restore",
}


@click.command("restore")
@click.argument("snapshot", required=False)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@home_option
@json_option
def restore_command(
    snapshot: str | None, files: tuple[str, ...], home: Home, as_json: bool
) -> None:
    """Bring back uncommitted work from a snapshot, or list what can be brought back.

    Each FILE is named from the project's root. A folder, such as `.`, is named from here, and
    stands for the snapshot's files in it. What they replace is saved first.
    """
    if snapshot is None:
        _list(home, restorable(home.state_dir, Path.cwd()), as_json)
        return
    saved = find_saved(home.state_dir, snapshot)
    if not files:
        if as_json:
            _list(home, [saved], as_json)
        else:
            click.echo("\n".join(map(escaped_line, files_in(home.state_dir, saved))))
            click.echo(f"Nothing was restored. Name files: {_command(home, snapshot, ['FILE'])}")
        return
    done = restore(home.state_dir, saved, files)
    if as_json:
        print_json({"restored": done.paths, "undo": done.undo})
        return
    for path in done.paths:
        click.echo(f"Restored {escaped_line(path)}")
    click.echo(f"To undo: {_command(home, done.undo, done.paths)}")


def _list(home: Home, snapshots: list[Saved], as_json: bool) -> None:
    prompts = [saved.name for saved in snapshots if saved.occasion is Occasion.PROMPT]
    older = set() if as_json else set(prompts[_PROMPTS_LISTED:])
    found = [
        (saved, datetime.fromtimestamp(saved.time).astimezone(), files)
        for saved in snapshots
        if saved.name not in older and (files := files_in(home.state_dir, saved))
    ]
    if as_json:
        data = [
            {
                "name": saved.name,
                "time": when.isoformat(timespec="seconds"),
                "occasion": saved.occasion,
                "root": str(Path(saved.top, saved.prefix)),
                "files": files,
            }
            for saved, when, files in found
        ]
        print_json({"snapshots": data})
    elif found:
        rows = [
            (saved.name, f"{when:%Y-%m-%d %H:%M:%S}", _OCCASIONS[saved.occasion], _some(files))
            for saved, when, files in found
        ]
        print_table([("SNAPSHOT", "WHEN", "WHAT", "FILES"), *rows])
        if older:
            click.echo(f"`--json` also lists {len(older)} from earlier prompts.")
        click.echo(f"\nTo bring files back: {_command(home, 'SNAPSHOT', ['FILE...'])}")
    else:
        click.echo("There is nothing to restore in this project.")


def _some(files: list[str]) -> str:
    more = len(files) - _FILES_LISTED
    return ", ".join(files[:_FILES_LISTED]) + (f" and {more} more" if more > 0 else "")


def _command(home: Home, snapshot: str, files: list[str]) -> str:
    option = [] if home == Home.locate(None) else ["--home", str(home.state_dir)]
    return escaped_line(command_text(["shadowd", "restore", *option, snapshot, "--"], files))
