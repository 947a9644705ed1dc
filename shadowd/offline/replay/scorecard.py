"""An eval's scores, for a terminal and as JSON."""

from rich.console import Console

from shadowd.domain.text import plain
from shadowd.domain.types import JsonObject
from shadowd.offline.replay.scoring import Score, Scores, Share
from shadowd.protocol.events import estimate_data, usage_data
from shadowd.views import words
from shadowd.views.terminal import new_table, show_failures


def show_scores(console: Console, scores: Scores) -> None:
    headings = ("Passing runs\ndisturbed", "Failing runs\nflagged", "Precision")
    table = new_table("Shadow", *headings, "Tokens\na run", "Cost\na run", figures=5)
    rows = [*scores.shadows.values(), *([scores.together] if len(scores.shadows) != 1 else [])]
    for row in rows:
        table.add_row(
            plain(row.tally.name),
            *map(_cell, (row.disturbed, row.flagged, row.precision)),
            words.tokens(row.tally, per=scores.sessions),
            words.cost(row.tally, per=scores.sessions),
            style="bold" if row is scores.together else None,
        )
    console.print(table)
    console.print("In brackets: the 95% Wilson interval.", style="dim")
    for row in scores.shadows.values():
        for what, share in (("disturbed", row.disturbed), ("flagged", row.flagged)):
            if share.files:
                console.print(plain(f"\n{row.tally.name} {what}:"), style="bold")
                console.print("\n".join(plain(f"  {name}") for name in share.files), soft_wrap=True)
    show_failures(console, {shadow_id: row.tally for shadow_id, row in scores.shadows.items()})


def scores_data(scores: Scores) -> JsonObject:
    return {
        "files": scores.sessions,
        "shadows": {
            shadow_id: _score_data(row, scores.sessions)
            for shadow_id, row in scores.shadows.items()
        },
        "all": _score_data(scores.together, scores.sessions),
    }


def _cell(share: Share) -> str:
    if share.value is None or share.interval is None:
        return "–"
    low, high = share.interval
    return f"{len(share.files)}/{share.of} {share.value:.1%}\n({low * 100:.1f}–{high:.1%})"


def _score_data(row: Score, sessions: int) -> JsonObject:
    tally = row.tally
    shares = {"disturbed": row.disturbed, "flagged": row.flagged, "precision": row.precision}
    return {
        **{name: _share_data(share) for name, share in shares.items()},
        "shadow_runs": tally.runs,
        "failed_shadow_runs": tally.failures.total(),
        "usage": usage_data(tally.usage),
        "estimate": estimate_data(tally.usage),
        "tokens_per_file": tally.usage.tokens / sessions,
        "cost_usd_per_file": None
        if tally.unpriced_runs
        else (tally.usage.cost_usd or 0) / sessions,
    }


def _share_data(share: Share) -> JsonObject:
    return {
        "count": len(share.files),
        "of": share.of,
        "share": share.value,
        "interval": share.interval,
        "files": share.files,
    }
