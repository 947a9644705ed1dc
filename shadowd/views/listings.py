"""Plain text for `/shadow` and the terminal: the status, reports, runs, totals and feedback."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from shadowd.domain.codes import ReviewState
from shadowd.domain.reports import Feedback, InboxItem, Mark
from shadowd.domain.text import count, one_line, plain, shadow_label
from shadowd.domain.usage import Usage
from shadowd.protocol.events import FinishedRunData, RunData
from shadowd.protocol.reports import InboxData
from shadowd.protocol.results import StatusResult
from shadowd.views.words import cost, duration, ending, folder, outcome_word, reason, whereabouts

if TYPE_CHECKING:  # The daemon imports this module at start-up, and needs neither of these.
    from shadowd.store.history import StoredHint, StoredRun
    from shadowd.store.totals import Totals

HELP = (
    "/shadow findings [all] | fix [ID…] | dismiss ID | reopen ID\n"
    "/shadow inbox | send REPORT | feedback [ID useful|wrong|withdraw [--why TEXT]]\n"
    "/shadow status | pause | resume | mute SHADOW | unmute SHADOW | now SHADOW [note] | "
    "retry [RUN]\n"
    "/shadow remember TEXT | enforce RULE | rules\n"
    "Anything else goes to the agent, as a request to change the Shadows."
)
WITHDRAW = "withdraw"
_REPORT_CHARS = 200
_RECENT_SHOWN = 5


def status_text(status: StatusResult, open_findings: int) -> str:
    state = "paused" if status["paused"] else "watching" if status["config"]["enabled"] else "off"
    counts = f"{len(status['running'])} running, {len(status['queued'])} queued"
    shadows = [shadow for shadow in status["shadows"] if not shadow["hidden"]]
    rates = {shadow["id"]: shadow["firing_rate"] for shadow in shadows}
    rates |= dict.fromkeys(status["muted"], "muted in this session")
    names = {shadow["id"]: shadow["name"] for shadow in status["shadows"]}
    line = status["status_line"]

    def name_of(run: RunData) -> str:
        return str(names.get(run["shadow_id"]) or run["shadow_id"])

    sections = {
        "This prompt": [] if line["state"] is ReviewState.WATCHING else [line["text"]],
        "Findings": [f"{open_findings:,} open: /shadow findings"] if open_findings else [],
        "Shadows": [
            f"{shadow_label(key, names.get(key, key))}: {rate}" for key, rate in rates.items()
        ],
        "Running": [f"{name_of(run)} ({run['run_id']})" for run in status["running"]],
        "Recent": [_run_line(run, name_of(run)) for run in status["recent"][-_RECENT_SHOWN:]],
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


def _run_line(run: FinishedRunData, name: str) -> str:
    error = f". {run['error']}" if run["error"] else ""
    return f"{name}: {ending(run['outcome'], run['reason'])}{error} ({run['run_id']})"


def report_text(item: InboxItem) -> str:
    report = item.report
    fate = whereabouts(item.state, item.reason)
    ids = f"{report.short_id} ({report.id})"
    parts = (_place(item.created_at, item.project), report.name, fate, ids)
    return plain(f"{' · '.join(parts)}\n{textwrap.indent(report.advice.content, '    ')}")


def hint_text(stored: "StoredHint") -> str:
    parts = (_place(stored.at, stored.project), stored.given.name, "hint")
    return plain(f"{' · '.join(parts)}\n{textwrap.indent(stored.given.hint.text, '    ')}")


def run_text(stored: "StoredRun") -> str:
    ended = stored.ended
    outcome = ending(ended.outcome, ended.reason)
    parts = [_place(stored.at, stored.project), ended.run.name, outcome]
    if ended.run.needs_model:
        parts += [duration(ended.duration_ms), ended.progress.usage.text]
    return plain(" · ".join(parts) + (f"\n    {ended.error}" if ended.error else ""))


def stats_text(shadow_id: str, totals: "Totals", first_token_ms: float | None) -> str:
    endings: Counter[str] = Counter()
    for (outcome, why), times in totals.endings.items():
        endings[outcome_word(outcome, why)] += times
    states = {whereabouts(state): times for state, times in totals.reports.items()}
    rows = {
        "runs": _counts(endings, totals.reasons),
        "reports": _counts(Counter(states), totals.inbox_reasons),
    }
    if totals.findings:
        rows["findings"] = _counts(totals.findings, Counter())
    of_all = f"of {totals.distinct_reports:,}"
    if totals.fixed_share is not None:
        rows["fixed"] = f"{totals.fixed:,} {of_all} ({totals.fixed_share:.0%})"
        if totals.usd_per_fixed:
            rows["fixed"] += f", {cost(totals, per=totals.fixed)} each"
    if totals.wrong_share is not None:
        useful = f", and {totals.useful:,} marked useful" if totals.useful else ""
        rows["marked wrong"] = f"{totals.wrong:,} {of_all} ({totals.wrong_share:.0%}){useful}"
    if totals.usage.counted_tokens:
        rows["spent"] = totals.usage.text
        if totals.is_cost_incomplete and totals.usage.has_cost:
            rows["spent"] += f", and {count(totals.unpriced_runs, 'run')} of unknown cost"
        share = totals.cache_share
        rows["from cache"] = "not reported" if share is None else f"{share:.0%} of input"
    if first_token_ms is not None:
        rows["first token"] = f"{first_token_ms:,.0f} ms (median)"
    heading = shadow_label(shadow_id, totals.name)
    return plain("\n".join([heading, *(f"  {name:<12} {text}" for name, text in rows.items())]))


def _place(at: float, project: str) -> str:
    return f"{datetime.fromtimestamp(at):%b %d %H:%M:%S} · {folder(project)}"


def _counts(counts: Counter[str], reasons: Counter[str]) -> str:
    """Write a total and its parts on one line, and then each reason on a line of its own."""
    parts = ", ".join(f"{n:,} {word}" for word, n in counts.most_common())
    lines = [f"{n:>18,} × {reason(code)}" for code, n in reasons.most_common() if code]
    return "\n".join([f"{counts.total():,}: {parts}" if counts else "0", *lines])


def given_text(feedback: Feedback, program: str) -> str:
    report = feedback.report
    text = f"Marked {report.short_id} from {report.name} as {feedback.mark}."
    if feedback.mark is Mark.WRONG:
        if report.findings:
            ids = ", ".join(finding.id for finding in report.findings)
            text += f" That dismisses {'it' if ids == report.id else ids}."
        text += f" In {folder(feedback.project)}, reports like it now go to the inbox."
        if feedback.why and report.advice.key is None:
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
        " · ".join((report.short_id, feedback.mark, report.name, folder(feedback.project), day)),
        one_line(report.advice.content, _REPORT_CHARS),
    ]
    if feedback.why:
        lines.append(f"Why: {' '.join(feedback.why.split())}")
    return "\n    ".join(lines)
