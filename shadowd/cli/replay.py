"""`shadowd replay`."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shadowd.cli.console import home_option, json_option, print_json
from shadowd.cli.replay_options import cwd_option, make_plan, shadow_option, yes_option
from shadowd.definitions.home import Home
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import plain
from shadowd.offline.replay.inputs import TranscriptFile, find_sources, rereadable
from shadowd.transcripts.latest import HOSTS, latest_session
from shadowd.transcripts.transcript import UnknownFormatError

if TYPE_CHECKING:
    from shadowd.offline.replay.batch import Result
    from shadowd.offline.replay.driver import Replayed, ReplayPlan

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
@click.option(
    "--prompt",
    type=click.IntRange(min=1),
    metavar="N",
    help="Review only the work on the Nth prompt. The earlier ones are context.",
)
@click.option(
    "--show-request",
    is_flag=True,
    help="Print what each run would send its model, and call nothing.",
)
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
    prompt: int | None,
    show_request: bool,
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
    if exact and (last or references or cwd or prompt or show_request or pace == "recorded"):
        raise click.UsageError("--exact takes its Shadows, files and timing from the recording.")
    if show_request and page:
        raise click.UsageError("--show-request reviews nothing, so there is no page for --html.")
    scratch = Path(ctx.with_resource(tempfile.TemporaryDirectory(prefix="shadowd-")))
    sources = [_latest(last, cwd, scratch)] if last else find_sources(files)
    if page:
        from shadowd.views.page import check_destination

        # Check this before the replay, which may cost money.
        check_destination(page)

    from shadowd.offline.replay.driver import ReplayPlan

    plan = replace(
        ReplayPlan(home=home, exact=True)
        if exact
        else make_plan(home, cwd, references, is_dry=show_request),
        prompt=prompt,
        speed=(speed or 1) if pace == "recorded" else None,
        keeps_everything=page is not None,
    )
    if show_request:
        ctx.exit(_show_requests(sources, plan, as_json))
    if plan.needs_model and not yes:
        from shadowd.cli.replay_options import approved

        sources = [rereadable(source, scratch) for source in sources]
        plan = approved(sources, plan, None, yes=False)
    ctx.exit(_replay(sources, plan, page, as_json))


def _latest(host: str, cwd: Path | None, scratch: Path) -> TranscriptFile:
    path = latest_session(cwd or Path.cwd(), None if host == _ANY_HOST else host, scratch)
    return TranscriptFile(path.stem if path.is_relative_to(scratch) else str(path), path)


def _replay(
    sources: Sequence[TranscriptFile], plan: "ReplayPlan", page: Path | None, as_json: bool
) -> int:
    replayed: list[Replayed] = []

    def show(result: "Replayed") -> None:
        replayed.append(result)
        _show_file(result, plan, as_json)
        if plan.exact:
            verdict = result.difference or "Every decision was reproduced."
            click.echo(plain(f"{result.file}: {verdict}"), err=as_json)

    all_read = _each_file(sources, plan, show, prints_notifications=as_json)
    if replayed:
        _conclude(replayed, plan, page, as_json)
    return int(any(result.difference for result in replayed)) if all_read else 2


def _show_requests(sources: Sequence[TranscriptFile], plan: "ReplayPlan", as_json: bool) -> int:
    from shadowd.offline.replay.models import RequestKeeper
    from shadowd.views.words import why_not_run

    keeper = RequestKeeper(plan.catalog.config)
    reviewers = [shadow.id for shadow in plan.catalog.shadows if shadow.needs_model]
    if not plan.needs_model:
        click.echo("None of these Shadows asks a model. Name one with --shadow.", err=True)

    def show(result: "Replayed") -> None:
        for request in keeper.requests:
            if as_json:
                print_json({"request": request.data(result.file)})
            else:
                click.echo(plain(request.text(result.file)))
        if as_json:
            print_json({"summary": result.summary})
        for shadow_id, tally in result.tallies.items():
            notes = list(tally.failures)
            if shadow_id in reviewers and not tally.runs:
                notes.append(f"It never ran: {why_not_run(tally) or 'no turn ended'}.")
            for note in notes:
                click.echo(plain(f"{result.file}: {tally.name} makes no request. {note}"), err=True)

    dry = replace(plan.dry_run(keeper), in_turn=True)
    return 0 if _each_file(sources, dry, show, after=keeper.requests.clear) else 2


def _each_file(
    sources: Sequence[TranscriptFile],
    plan: "ReplayPlan",
    show: Callable[["Replayed"], None],
    *,
    prints_notifications: bool = False,
    after: Callable[[], None] = lambda: None,
) -> bool:
    """Replay each file. Return True if there was at least one, and all could be read."""
    from shadowd.offline.replay.batch import replay_all

    were_read: list[bool] = []

    def take(source: TranscriptFile, result: "Result") -> None:
        if isinstance(result, UnknownFormatError) and source.in_folder:
            click.echo(plain(f"Skipped {source.name}: no session was found in it."), err=True)
        elif isinstance(result, InvalidInputError):
            were_read.append(False)
            click.echo(plain(f"Error: {result}"), err=True)
        else:
            were_read.append(True)
            if result.warning:
                click.echo(plain(f"Warning: {result.warning}"), err=True)
            show(result)
        after()

    replay_all(sources, plan, take, prints_notifications=prints_notifications)
    return bool(were_read) and all(were_read)


def _show_file(result: "Replayed", plan: "ReplayPlan", as_json: bool) -> None:
    if as_json:
        print_json({"summary": result.summary})
        return
    from shadowd.views.terminal import make_console, show_timeline

    for timeline in result.timelines:
        show_timeline(make_console(), timeline, replayed=not plan.exact)


def _conclude(
    replayed: Sequence["Replayed"], plan: "ReplayPlan", page: Path | None, as_json: bool
) -> None:
    if not as_json:
        from shadowd.store.totals import by_shadow
        from shadowd.views.terminal import make_console, show_totals

        show_totals(make_console(), by_shadow(result.tallies for result in replayed))
    if page:
        from shadowd.views.page import write_page

        timelines = [timeline for result in replayed for timeline in result.timelines]
        write_page(page, timelines, replayed=not plan.exact)
        click.echo(plain(f"Wrote {page}."), err=True)
