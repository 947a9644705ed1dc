"""What `/shadow` shows: short plain text that fits any host's UI."""

import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import PurePath

from shadowd.domain.codes import ReportState, ReviewState
from shadowd.domain.reports import Feedback, InboxItem, Mark
from shadowd.domain.text import one_line, plain
from shadowd.domain.usage import Usage, cost_text
from shadowd.protocol.events import FinishedRunData
from shadowd.protocol.reports import InboxData
from shadowd.protocol.results import StatusResult
from shadowd.store.history import StoredHint, StoredRun
from shadowd.store.stats import ShadowStats
from shadowd.views.words import ending, reason, whereabouts

HELP = (
    "/shadow status | pause | resume | mute ID | unmute ID | now ID [note] | retry [RUN] | inbox | "
    "send REPORT | dismiss REPORT | feedback [REPORT useful|wrong|withdraw [--why TEXT]]\n"
    "Anything else goes to the agent, as a request to change the Shadows."
)
_RECENT_SHOWN = 5


def status_text(status: StatusResult) -> str:
    state = "paused" if status["paused"] else "watching" if status["config"]["enabled"] else "off"
    counts = f"{len(status['running'])} running, {len(status['queued'])} queued"
    shadows = [shadow for shadow in status["shadows"] if not shadow["hidden"]]
    rates = {shadow["id"]: shadow["firing_rate"] for shadow in shadows}
    rates |= dict.fromkeys(status["muted"], "muted in this session")
    line = status["status_line"]
    sections = {
        "This prompt": [] if line["state"] is ReviewState.WATCHING else [line["text"]],
        "Shadows": [f"{shadow_id}: {rate}" for shadow_id, rate in rates.items()],
        "Running": [f"{run['shadow_id']} ({run['run_id']})" for run in status["running"]],
        "Recent": [_run_line(run) for run in status["recent"][-_RECENT_SHOWN:]],
        "Problems": [
            ":".join(
                str(part) for part in (p["path"], p["line"], f" {p['message']}") if part
            ).strip()
            for p in status["problems"]
        ],
    }
    estimate = status["estimate"]
    spent = Usage(
        **status["usage"], estimated_tokens=estimate["tokens"], estimated_usd=estimate["cost_usd"]
    ).text
    lines = [f"{status['indicator']} · {state} · {counts} · {spent}"]
    for title, rows in sections.items():
        lines += [title, *(f"  {row}" for row in rows)] if rows else []
    return plain("\n".join(lines))


def inbox_text(reports: Sequence[InboxData], most: int) -> str:
    if not reports:
        return "The inbox is empty."
    parts = [
        f"{report['short_id']} ({report['id']}) · {report['name']} · "
        f"{whereabouts(report['state'], report['reason'])}\n{report['content']}"
        for report in reports[:most]
    ]
    if len(reports) > most:
        parts.append(f"And {len(reports) - most} older: `shadowd inbox` lists them all.")
    parts.append(
        "/shadow send REPORT gives one to the agent; /shadow dismiss REPORT removes it; "
        "/shadow feedback REPORT useful|wrong answers it."
    )
    return plain("\n\n".join(parts))


def _run_line(run: FinishedRunData) -> str:
    error = f". {run['error']}" if run["error"] else ""
    return f"{run['shadow_id']}: {ending(run['outcome'], run['reason'])}{error} ({run['run_id']})"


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
    if ended.run.needs_model:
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


WITHDRAW = "withdraw"
_REPORT_CHARS = 200


def given_text(feedback: Feedback, program: str) -> str:
    report = feedback.report
    text = f"Marked {report.short_id} from {report.name} as {feedback.mark}."
    if feedback.mark is Mark.WRONG:
        text += f" In {_project(feedback)}, reports like it now go to the inbox."
        if feedback.why and report.finding.key is None:
            text += " The Shadow will be shown your reason."
        text += f" To undo that: {program} feedback {report.short_id} {WITHDRAW}"
    return plain(text)


def withdrawn_text(feedback: Feedback) -> str:
    return plain(f"{feedback.report.short_id} is no longer marked {feedback.mark}.")


def listing_text(items: Sequence[Feedback], most: int | None = None) -> str:
    parts = [_item_text(item) for item in items[:most]]
    if len(items) > len(parts):
        parts.append(f"And {len(items) - len(parts)} older: `shadowd feedback` lists them all.")
    return plain("\n\n".join(parts)) or "No feedback has been given."


def _item_text(feedback: Feedback) -> str:
    report, day = feedback.report, f"{datetime.fromtimestamp(feedback.at):%b %d}"
    lines = [
        " · ".join((report.short_id, feedback.mark, report.name, _project(feedback), day)),
        one_line(report.finding.content, _REPORT_CHARS),
    ]
    if feedback.why:
        lines.append(f"Why: {' '.join(feedback.why.split())}")
    return "\n    ".join(lines)


def _project(feedback: Feedback) -> str:
    return PurePath(feedback.project).name or feedback.project
