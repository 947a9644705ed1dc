"""The store's reports, runs and totals as terminal text."""

import textwrap
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import PurePath

from shadowd.domain.codes import ReportState
from shadowd.domain.reports import InboxItem
from shadowd.domain.text import plain
from shadowd.domain.usage import cost_text
from shadowd.store.feed import StoredHint, StoredRun
from shadowd.store.stats import ShadowStats
from shadowd.views.words import ending, reason, whereabouts


def report_text(item: InboxItem) -> str:
    report = item.report
    fate = whereabouts(item.state, item.reason)
    ids = f"{report.short_id} ({report.id})"
    parts = (_place(item.created_at, item.project), report.name, fate, ids)
    return plain(f"{' · '.join(parts)}\n{textwrap.indent(report.finding.content, '    ')}")


def hint_text(stored: StoredHint) -> str:
    parts = (_place(stored.at, stored.project), stored.given.name, "hint")
    return plain(f"{' · '.join(parts)}\n{textwrap.indent(stored.given.hint.text, '    ')}")


def run_text(stored: StoredRun) -> str:
    ended = stored.ended
    outcome = ending(ended.outcome, ended.reason)
    parts = [_place(stored.at, stored.project), ended.run.name, outcome]
    if not ended.run.is_check:
        parts += [f"{ended.duration_ms / 1000:.1f} s", ended.progress.usage.text]
    return plain(" · ".join(parts) + (f"\n    {ended.error}" if ended.error else ""))


def stats_text(shadow_id: str, stats: ShadowStats) -> str:
    share, first_token = stats.cache_share, stats.first_token_ms
    rows = {
        "runs": _counts(stats.outcomes, ending) + _reasons(stats.reasons),
        "reports": _counts(stats.reports, _state) + _reasons(stats.inbox_reasons),
    }
    if stats.fixed_share is not None:
        rows["fixed"] = f"{stats.fixed:,} of {stats.judged:,} ({stats.fixed_share:.0%})"
        if stats.usd_per_fixed:
            rows["fixed"] += f", {cost_text(stats.usage, per=stats.fixed)} each"
    if stats.wrong_share is not None:
        useful = f", and {stats.useful:,} marked useful" if stats.useful else ""
        rows["marked wrong"] = (
            f"{stats.wrong:,} of {stats.judged:,} ({stats.wrong_share:.0%}){useful}"
        )
    if stats.reactions:
        guesses = ", ".join(f"{name} {n:,}" for name, n in stats.reactions.most_common())
        rows["the agent"] = f"{guesses} (a guess, from what it did next)"
    if stats.usage.counted_tokens:
        some_unpriced = stats.uncounted_runs and stats.usage.counted_usd
        unpriced = f", and {stats.uncounted_runs} runs of unknown cost" if some_unpriced else ""
        rows["spent"] = stats.usage.text + unpriced
        rows["from cache"] = "not reported" if share is None else f"{share:.0%} of input"
    if first_token is not None:
        rows["first token"] = f"{first_token:,.0f} ms (median)"
    return plain("\n".join([shadow_id, *(f"  {name:<12} {text}" for name, text in rows.items())]))


def _state(code: str) -> str:
    """Not all that was sent went to an agent: `shadowd review` has none."""
    return "sent" if code == ReportState.SENT else whereabouts(code)


def _place(at: float, project: str) -> str:
    return f"{datetime.fromtimestamp(at):%b %d %H:%M:%S} · {PurePath(project).name or project}"


def _counts(counts: Counter[str], word: Callable[[str], str]) -> str:
    return f"{counts.total():,}: {_listed(counts, word)}" if counts else "0"


def _reasons(reasons: Counter[str]) -> str:
    return "".join(f"\n{n:>18,} × {reason(code)}" for code, n in reasons.most_common() if code)


def _listed(counts: Counter[str], word: Callable[[str], str]) -> str:
    return ", ".join(f"{count:,} {word(name)}" for name, count in counts.most_common())
