"""`shadowd stats`."""

import time

import click

from shadowd.cli.options import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.usage import Usage
from shadowd.store.database import reading
from shadowd.store.liveness import recover
from shadowd.store.stats import ShadowStats, collect
from shadowd.views.stored import stats_text
from shadowd.wire.events import estimate_data, usage_data


@click.command("stats")
@click.option("--days", type=click.FloatRange(min=0, min_open=True), help="Only the last N days.")
@here_option
@home_option
@json_option
def stats_command(days: float | None, project: str | None, home: Home, as_json: bool) -> None:
    """Total up each Shadow's runs, reports, fixes, feedback and cost."""
    with reading(home.state_dir) as db:
        recover(db, home.state_dir)
        stats = collect(db, since=time.time() - days * 86400 if days else 0, project=project)
    if as_json:
        print_json({"shadows": [_data(*item) for item in stats.items()]})
    else:
        texts = [stats_text(*item) for item in stats.items()]
        if (spent := sum((each.usage for each in stats.values()), Usage())).counted_tokens:
            texts.append(f"In all: {spent.text}")
        click.echo("\n\n".join(texts) or "No Shadow has run yet.")


def _data(shadow_id: str, stats: ShadowStats) -> dict[str, object]:
    return {
        "shadow_id": shadow_id,
        "runs": stats.outcomes.total(),
        "outcomes": stats.outcomes,
        "reasons": stats.reasons,
        "reports": stats.reports,
        "inbox_reasons": stats.inbox_reasons,
        "reactions": stats.reactions,
        "usage": usage_data(stats.usage),
        "estimate": estimate_data(stats.usage),
        "unpriced_runs": stats.unpriced_runs,
        "cache_share": stats.cache_share,
        "first_token_ms": stats.first_token_ms,
        "fixed": stats.fixed,
        "useful": stats.useful,
        "wrong": stats.wrong,
        "fixed_share": stats.fixed_share,
        "wrong_share": stats.wrong_share,
        "usd_per_fixed": stats.usd_per_fixed,
    }
