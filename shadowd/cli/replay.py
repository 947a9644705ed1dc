"""`shadowd replay`."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shadowd.cli.options import home_option, json_option, print_json
from shadowd.cli.replay_options import cwd_option, make_plan, shadow_option, yes_option
from shadowd.definitions.home import Home
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import plain
from shadowd.replay.sources import Source, find_sources, rereadable
from shadowd.transcripts.latest import HOSTS, latest_session
from shadowd.transcripts.transcript import UnknownFormatError

if TYPE_CHECKING:
    from shadowd.replay.batch import Result
    from shadowd.replay.driver import Plan, Replayed

_ANY_HOST = "any"


@click.command("replay")
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True, path_type=Path))
@click.option(
    "--last",
    is_flag=False,
    flag_value=_ANY_HOST,
    type=click.Choice([*HOSTS, _ANY_HOST]),
    metavar="[HOST]",
    help=f"Replay this folder's newest session, of any host or of one: {', '.join(HOSTS)}.",
)
@shadow_option
@cwd_option
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the whole timeline to this page.",
)
@click.option(
    "--pace",
    type=click.Choice(["wait", "recorded"]),
    default="wait",
    show_default=True,
    help="Wait for the runs after each turn, or keep the recorded timing and its races.",
)
@click.option(
    "--speed",
    type=click.FloatRange(min=0, min_open=True),
    metavar="N",
    help="With --pace recorded: play N times as fast.",
)
@click.option("--exact", is_flag=True, help="Check that a recording's decisions can be reproduced.")
@yes_option
@json_option
@home_option
@click.pass_context
def replay_command(
    ctx: click.Context,
    files: tuple[Path, ...],
    last: str | None,
    references: tuple[str, ...],
    cwd: Path | None,
    page: Path | None,
    pace: str,
    speed: float | None,
    exact: bool,
    yes: bool,
    as_json: bool,
    home: Home,
) -> None:
    """See what the Shadows would have said in recorded sessions.

    FILES are transcripts of any supported host, folders of them, or - for stdin. A replay changes
    no file, runs no command and leaves the inbox alone.
    """
    if bool(files) == bool(last):
        raise click.UsageError("Name the transcripts to replay, or else use --last.")
    if speed is not None and pace != "recorded":
        raise click.UsageError("--speed needs --pace recorded.")
    if speed is not None and math.isnan(speed):
        raise click.UsageError("--speed needs a number.")
    if exact and (last or references or cwd or pace == "recorded"):
        raise click.UsageError("--exact takes its Shadows, files and timing from the recording.")
    scratch = Path(ctx.with_resource(tempfile.TemporaryDirectory(prefix="shadowd-")))
    sources = [_latest(last, cwd, scratch)] if last else find_sources(files)
    if page:
        from shadowd.views.page import check_destination

        # Before the replay, which may cost money.
        check_destination(page)

    from shadowd.replay.driver import Plan

    plan = replace(
        Plan(home=home, exact=True) if exact else make_plan(home, cwd, references),
        speed=(speed or 1) if pace == "recorded" else None,
        keeps_everything=page is not None,
    )
    if plan.needs_model and not yes:
        from shadowd.cli.spending import approved

        sources = [rereadable(source, scratch) for source in sources]
        plan = approved(sources, plan, None, yes=False)
    ctx.exit(_replay(sources, plan, page, as_json))


def _latest(host: str, cwd: Path | None, scratch: Path) -> Source:
    path = latest_session(cwd or Path.cwd(), None if host == _ANY_HOST else host, scratch)
    return Source(path.stem if path.is_relative_to(scratch) else str(path), path)


def _replay(sources: Sequence[Source], plan: "Plan", page: Path | None, as_json: bool) -> int:
    from shadowd.replay.batch import replay_all

    replayed: list[Replayed] = []
    unreadable: list[Source] = []

    def show(source: Source, result: "Result") -> None:
        if isinstance(result, UnknownFormatError) and source.in_folder:
            click.echo(plain(f"Skipped {source.name}: it is in no known format."), err=True)
        elif isinstance(result, InvalidInputError):
            unreadable.append(source)
            click.echo(plain(f"Error: {result}"), err=True)
        else:
            replayed.append(result)
            _show_file(result, plan, as_json)
            if plan.exact:
                verdict = result.difference or "Every decision was reproduced."
                click.echo(plain(f"{source.name}: {verdict}"), err=as_json)

    replay_all(sources, plan, show, prints_notifications=as_json)
    if replayed:
        _conclude(replayed, plan, page, as_json)
    if unreadable or not replayed:
        return 2
    return int(any(result.difference for result in replayed))


def _show_file(result: "Replayed", plan: "Plan", as_json: bool) -> None:
    if as_json:
        print_json({"summary": result.summary})
        return
    from shadowd.views.terminal import make_console, show_timeline

    for timeline in result.timelines:
        show_timeline(make_console(), timeline, replayed=not plan.exact)


def _conclude(
    replayed: Sequence["Replayed"], plan: "Plan", page: Path | None, as_json: bool
) -> None:
    if not as_json:
        from shadowd.views.tally import by_shadow
        from shadowd.views.terminal import make_console, show_totals

        show_totals(make_console(), by_shadow(result.tallies for result in replayed))
    if page:
        from shadowd.views.page import write_page

        timelines = [timeline for result in replayed for timeline in result.timelines]
        write_page(page, timelines, replayed=not plan.exact)
        click.echo(plain(f"Wrote {page}."), err=True)
