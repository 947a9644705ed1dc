"""`shadowd restore`."""

import os
from datetime import datetime
from pathlib import Path

import click

from shadowd.cli.console import home_option, json_option, print_json, print_table
from shadowd.definitions.home import Home
from shadowd.definitions.repository import top_of
from shadowd.domain.snapshots import restore_line
from shadowd.domain.text import command_text, escaped_line
from shadowd.project.restoring import Restored, files_in, find_saved, restorable, restore
from shadowd.project.snapshot_store import Occasion, Saved

_PROMPTS_LISTED = 10
_FILES_LISTED = 5
_NAMES_TOLD = 20
_OCCASIONS = {
    Occasion.LOSS: "thrown away",
    Occasion.PROMPT: "uncommitted at a prompt",
    Occasion.RESTORE: "before a restore",
    Occasion.GUARD: "saved by the guard",
    Occasion.REMOVED: "in a deleted work tree",
    Occasion.STAGED: "staged versions",
}


@click.command("restore")
@click.argument("snapshot", required=False)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Bring back all that the snapshot holds.")
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    help="The top folder to restore in, if not the project that the snapshot came from.",
)
@home_option
@json_option
def restore_command(
    snapshot: str | None,
    files: tuple[str, ...],
    everything: bool,
    into: Path | None,
    home: Home,
    as_json: bool,
) -> None:
    """Bring back files, branches or stashes from a snapshot, or list what can be brought back.

    Each FILE is named from the project's root. A folder, such as `.`, is named from here, and
    stands for the snapshot's files in it. What they replace is saved first.
    """
    if everything and (files or not snapshot):
        raise click.UsageError("`--all` needs a snapshot, and no files.")
    if snapshot is None:
        _list(home, restorable(home.state_dir, Path.cwd()), as_json)
        return
    saved = find_saved(home.state_dir, snapshot)
    if files or everything:
        _tell(home, restore(home.state_dir, saved, files or None, into), as_json)
    elif as_json:
        _list(home, [saved], as_json)
    else:
        click.echo("\n".join(map(escaped_line, files_in(home.state_dir, saved))))
        command = _command(home, snapshot, ["FILE"])
        click.echo(f"Nothing was restored. Add `--all`, or name files: {command}")


def _tell(home: Home, done: Restored, as_json: bool) -> None:
    if as_json:
        data = {"restored": done.written, "deleted": done.deleted, "refs": done.refs}
        print_json({**data, "root": str(done.root), "undo": done.undo or None})
        return
    is_here = top_of(Path.cwd().resolve()) == top_of(done.root) and top_of(done.root)
    where = "" if is_here else f" in {done.root}"
    for verb, names in (("Restored", [*done.refs, *done.written]), ("Deleted", done.deleted)):
        for name in names[:_NAMES_TOLD]:
            click.echo(escaped_line(f"{verb} {name}{'' if os.path.isabs(name) else where}"))
        if len(names) > _NAMES_TOLD:
            click.echo(f"{verb} {len(names) - _NAMES_TOLD} more")
    if done.undo:
        click.echo(f"To undo: {_command(home, done.undo, [])}")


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
            (
                saved.name,
                f"{when:%Y-%m-%d %H:%M:%S}",
                _OCCASIONS[saved.occasion],
                _some(saved, files),
            )
            for saved, when, files in found
        ]
        print_table([("SNAPSHOT", "WHEN", "WHAT", "FILES"), *rows])
        if older:
            click.echo(f"`--json` also lists {len(older)} from earlier prompts.")
        click.echo(f"\nTo bring files back: {_command(home, 'SNAPSHOT', ['FILE...'])}")
    else:
        click.echo("There is nothing to restore in this project.")


def _some(saved: Saved, files: list[str]) -> str:
    more = len(files) - _FILES_LISTED
    text = ", ".join(files[:_FILES_LISTED]) + (f" and {more} more" if more > 0 else "")
    is_elsewhere = saved.top != top_of(Path.cwd().resolve()) and os.path.isdir(saved.top)
    return f"{text} (in {saved.top})" if is_elsewhere else text


def _command(home: Home, snapshot: str, files: list[str]) -> str:
    option = [] if home == Home.locate(None) else ["--home", str(home.state_dir)]
    program = command_text(["shadowd", "restore", *option])
    return escaped_line(restore_line(program, snapshot, files))
