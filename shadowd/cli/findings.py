"""`shadowd findings`."""

from collections.abc import Sequence
from pathlib import Path

import click

from shadowd.cli.console import home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.findings import Finding, FindingState
from shadowd.store import feedback
from shadowd.store.database import reading
from shadowd.store.findings import all_named
from shadowd.store.folder_findings import FolderFindings
from shadowd.store.live import ring
from shadowd.views.findings import Row, answered_text, rows, settled_rows, standing, tally

_NEXT_STEPS = (
    "In your agent, `/shadow fix` (in Codex, `shadow fix`) hands findings over.\n"
    "`shadowd findings dismiss ID` closes one."
)


@click.command("findings")
@click.argument("action", type=click.Choice(["dismiss", "reopen"]), required=False)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "settled_too", is_flag=True, help="Also list fixed, dismissed and gone.")
@click.option("--why", metavar="TEXT", help="Your reason for dismissing, which the list keeps.")
@home_option
@json_option
def findings_command(
    action: str | None,
    ids: tuple[str, ...],
    settled_too: bool,
    why: str | None,
    home: Home,
    as_json: bool,
) -> None:
    """List this project's open findings, worst first, or dismiss or reopen some.

    A finding stays open until its Shadow sees it fixed, or you dismiss it. A report's id stands for
    all of its findings. Listing exits 0 whatever it finds.
    """
    if action and not ids:
        raise click.UsageError(f"Name the findings to {action}: `shadowd findings --all` has ids.")
    if why is not None and action != "dismiss":
        raise click.UsageError("--why goes with `dismiss ID`.")
    with reading(home.state_dir) as db:
        named = all_named(db, ids)
        if action == "dismiss":
            found = feedback.dismiss(db, named, why)
        elif action == "reopen":
            found = feedback.reopen(db, named)
        else:
            root = Library(home).project(Path.cwd()).root
            found = FolderFindings(db, root).listed(settled_too=settled_too)
    if action:
        ring(home.state_dir)
    if as_json:
        from shadowd.protocol.reports import finding_data

        print_json({"findings": [finding_data(finding) for finding in found]})
    elif action:
        undo = "shadowd findings reopen" if action == "dismiss" else ""
        click.echo(answered_text(named, found, undo))
    else:
        _show(found)


def _show(findings: Sequence[Finding]) -> None:
    from shadowd.views.terminal import make_console, print_rows

    console, has_open = make_console(), False
    for finding in findings:
        is_open = finding.state is FindingState.OPEN
        has_open |= is_open
        print_rows(console, rows(finding, standing(finding)) if is_open else settled_rows(finding))
        console.print()
    print_rows(console, [Row(tally(findings), "bold yellow" if has_open else "bold green", "")])
    if has_open:
        print_rows(console, [Row(_NEXT_STEPS, "dim", "")])
