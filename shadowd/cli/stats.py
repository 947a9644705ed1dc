"""`shadowd stats` and `shadowd watch`."""

import contextlib
import math
import time

import click

from shadowd.cli.console import here_option, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.domain.reports import InboxItem
from shadowd.domain.types import JsonObject
from shadowd.protocol.events import estimate_data, finished_run_data, usage_data
from shadowd.protocol.reports import inbox_data
from shadowd.store.costs import Period
from shadowd.store.database import FILE_NAME, reading
from shadowd.store.history import Feed, News, StoredHint
from shadowd.store.live import recover
from shadowd.store.totals import Totals, TotalsQuery, together
from shadowd.views.listings import hint_text, report_text, run_text, stats_text

_MAX_DAYS = 50 * 365


@click.command("stats")
@click.option(
    "--days",
    type=click.FloatRange(min=0, min_open=True),
    help="Only the last N calendar days, today included.",
)
@here_option
@home_option
@json_option
def stats_command(days: float | None, project: str | None, home: Home, as_json: bool) -> None:
    """Total up each Shadow's runs, reports, findings, feedback and cost."""
    period = Period.last_days(math.ceil(min(_MAX_DAYS, days))) if days else Period()
    with reading(home.state_dir) as db:
        recover(db, home.state_dir)
        query = TotalsQuery(db, period, project)
        shadows = query.shadows()
        rows = [(key, totals, query.median_first_token_ms(key)) for key, totals in shadows.items()]
    if as_json:
        print_json({"shadows": [_data(*row) for row in rows]})
    else:
        texts = [stats_text(*row) for row in rows]
        if (spent := together(shadows.values()).usage).counted_tokens:
            texts.append(f"In all: {spent.text}")
        click.echo("\n\n".join(texts) or "No Shadow has run yet.")


def _data(shadow_id: str, stats: Totals, first_token_ms: float | None) -> dict[str, object]:
    return {
        "shadow_id": shadow_id,
        "runs": stats.runs,
        "outcomes": stats.outcomes,
        "reasons": stats.reasons,
        "reports": stats.reports,
        "findings": stats.findings,
        "inbox_reasons": stats.inbox_reasons,
        "usage": usage_data(stats.usage),
        "estimate": estimate_data(stats.usage),
        "unpriced_runs": stats.unpriced_runs,
        "cache_share": stats.cache_share,
        "first_token_ms": first_token_ms,
        "fixed": stats.fixed,
        "useful": stats.useful,
        "wrong": stats.wrong,
        "fixed_share": stats.fixed_share,
        "wrong_share": stats.wrong_share,
        "usd_per_fixed": stats.usd_per_fixed,
    }


_POLL_SECONDS = 0.25
_BACK = 10


@click.command("watch")
@here_option
@home_option
@json_option
def watch_command(project: str | None, home: Home, as_json: bool) -> None:
    """Follow the runs, reports and hints of every session, until Ctrl-C."""
    click.echo("Watching for runs and reports. Ctrl-C stops.", err=True)
    with contextlib.suppress(KeyboardInterrupt):
        while not (home.state_dir / FILE_NAME).exists():
            time.sleep(_POLL_SECONDS)
        with reading(home.state_dir) as db:
            feed = Feed(db, back=_BACK)
            while True:
                for item in feed.news():
                    if project in (None, item.project):
                        _show(item, as_json=as_json)
                time.sleep(_POLL_SECONDS)


def _show(item: News, *, as_json: bool) -> None:
    if as_json:
        print_json(_event_data(item))
    else:
        click.echo(_text(item))


def _text(item: News) -> str:
    if isinstance(item, InboxItem):
        return report_text(item)
    return hint_text(item) if isinstance(item, StoredHint) else run_text(item)


def _event_data(item: News) -> JsonObject:
    if isinstance(item, InboxItem):
        return {"kind": "report", **inbox_data(item)}
    place = {"session_id": item.session_id, "project": item.project}
    if isinstance(item, StoredHint):
        said = {"shadow_id": item.given.shadow_id, "text": item.given.hint.text}
        return {"kind": "hint", **place, "created_at": item.at, **said}
    return {
        "kind": "run_finished",
        **place,
        "finished_at": item.at,
        **finished_run_data(item.ended),
    }
