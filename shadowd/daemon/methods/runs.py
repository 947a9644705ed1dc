"""The methods that start, stop and list runs."""

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.daemon.methods.conversation import answer_in, with_fresh_spending
from shadowd.intake.intake import clean_text
from shadowd.protocol.events import estimate_data, finished_run_data, run_data, usage_data
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.management import problem_data
from shadowd.protocol.params import RunIdParams, RunParams, SessionParams
from shadowd.protocol.results import PausedResult, RunIdResult, StatusResult


def pause(daemon: Daemon, params: SessionParams) -> PausedResult:
    daemon.session(params.session_id).feed(events.PauseSet(paused=True))
    return {"paused": True}


def resume(daemon: Daemon, params: SessionParams) -> PausedResult:
    daemon.session(params.session_id).feed(events.PauseSet(paused=False))
    return {"paused": False}


def run(daemon: Daemon, params: RunParams) -> RunIdResult | Later:
    note = clean_text(params.note) if params.note else None
    return _start(daemon, params.session_id, events.RunRequested(params.shadow_id, note))


def retry(daemon: Daemon, params: RunIdParams) -> RunIdResult | Later:
    return _start(daemon, params.session_id, events.RetryRequested(params.run_id))


def cancel(daemon: Daemon, params: RunIdParams) -> RunIdResult:
    daemon.session(params.session_id).feed(events.CancelRequested(params.run_id))
    return {"run_id": params.run_id}


def status(daemon: Daemon, params: SessionParams) -> StatusResult:
    live = daemon.session(params.session_id)
    live.reload()
    view = live.view
    return {
        "epoch": live.view.epoch,
        "paused": view.paused,
        "running": [run_data(run) for run in view.running],
        "queued": [
            {"shadow_id": q.shadow_id, "triggers": list(q.triggers), "run_id": q.run_id}
            for q in view.queued
        ],
        "recent": [finished_run_data(ended) for ended in view.recent_runs],
        "shadows": [dict(row) for row in live.catalog.listing()],
        "problems": problem_data([*live.announcer.problems, *daemon.problems.values()]),
        "config": dict(live.catalog.shown_config()),
        "usage": usage_data(view.usage),
        "estimate": estimate_data(view.usage),
        "indicator": live.announcer.indicator,
        "status_line": live.announcer.status_line_data,
        "muted": sorted(view.muted),
        "dropped_events": daemon.resources.dropped_events(),
    }


def _start(daemon: Daemon, session_id: str, event: events.Event) -> RunIdResult | Later:
    live = daemon.session(session_id)
    live.reload()

    def start() -> RunIdResult:
        return {"run_id": answer_in(live.feed(event), str) or ""}

    return with_fresh_spending(daemon, live, start)
