"""What `/shadow` shows: short plain text that fits any host's UI."""

from collections.abc import Sequence

from shadowd.domain.codes import ReviewState
from shadowd.domain.text import plain
from shadowd.domain.usage import Usage
from shadowd.protocol.events import FinishedRunData
from shadowd.protocol.reports import InboxData
from shadowd.protocol.results import StatusResult
from shadowd.views.words import ending, whereabouts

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
