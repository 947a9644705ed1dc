"""`shadowd eval`."""

from collections import deque
from pathlib import Path

import click

from shadowd.cli.console import home_option, json_option, print_json
from shadowd.cli.replay_options import cwd_option, make_plan, shadow_option, yes_option
from shadowd.definitions.home import Home
from shadowd.domain.errors import InvalidInputError, UnavailableError
from shadowd.domain.text import plain
from shadowd.offline.replay.evaluation import read_labels, score
from shadowd.offline.replay.inputs import TranscriptFile
from shadowd.store.totals import Totals
from shadowd.transcripts.transcript import open_transcript

_CACHE_FOLDER = "eval-cache"


@click.command("eval")
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--labels",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A CSV or TSV table with the columns file and label (pass or fail).",
)
@shadow_option
@cwd_option
@yes_option
@json_option
@home_option
def eval_command(
    folder: Path,
    labels: Path,
    references: tuple[str, ...],
    cwd: Path | None,
    yes: bool,
    as_json: bool,
    home: Home,
) -> None:
    """Score Shadows on sessions that are known to have passed or failed.

    Model replies are cached, so an interrupted or repeated eval does not pay twice.
    """
    from shadowd.offline.replay.batch import Result, replay_all
    from shadowd.offline.replay.evaluation import scores_data, show_scores
    from shadowd.views.terminal import make_console
    from shadowd.views.words import shortfalls

    sessions = read_labels(labels, folder)
    sources = [TranscriptFile(session.name, session.path) for session in sessions]
    plan = make_plan(home, cwd, references)
    if plan.needs_model:
        from shadowd.cli.replay_options import approved
        from shadowd.offline.replay.models import ReplyCache

        for source in sources:
            # An unreadable file stops the eval, so find any before paying for a model.
            with open_transcript(source.path) as transcript:
                deque(transcript.events(), maxlen=0)
        plan = approved(sources, plan, ReplyCache(home.state_dir / _CACHE_FOLDER), yes=yes)

    results: list[dict[str, Totals]] = []

    def collect(_source: TranscriptFile, result: Result) -> None:
        if isinstance(result, InvalidInputError):
            raise result
        results.append(result.tallies)

    replay_all(sources, plan, collect)
    scores = score(sessions, results)
    if as_json:
        print_json(scores_data(scores))
    else:
        show_scores(make_console(), scores)
    skipped = (each.tally for each in scores.shadows.values() if each.tally.over_budget)
    for shortfall in shortfalls(skipped):
        click.echo(plain(f"Warning: {shortfall}"), err=True)
    if plan.needs_model and plan.catalog.models_blocked:
        raise UnavailableError(f"the figures are incomplete. {plan.catalog.models_blocked}")
    if failures := scores.together.tally.failures:
        raise UnavailableError(
            f"the figures are incomplete, since {failures.total()} of the Shadows' runs failed. "
            f"{failures.most_common(1)[0][0]}"
        )
