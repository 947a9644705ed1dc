"""However a run or the feeding in of its result goes wrong, the run ends and `drain` returns."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trio

from shadowd.checks import Finding, Need
from shadowd.checks.spec import find_check
from shadowd.core.outbox import Outbox
from shadowd.core.session import Session
from shadowd.daemon.methods import handle
from shadowd.daemon.serve import open_daemon
from shadowd.definitions.home import Home
from shadowd.protocol.jsonrpc import Later, Request
from shadowd.runs.kinds import check
from shadowd.store.feedback import MarkedWrong
from shadowd.store.store import Store


def broken(*_):
    raise KeyError("a bug")


def finds(_view):
    return [Finding("The tests have not been run.", key="untested")]


def broken_at_the_end(_store, _session, notice):
    if type(notice).__name__ == "RunEnded":
        broken()


async def drained(home, monkeypatch, run, needs, once_started=lambda: None):
    """Run a check by hand, and return the result of `drain` and the runs that have ended."""
    spec = replace(find_check("false-completion"), run=run, needs=needs)
    monkeypatch.setattr(check, "spec_for", lambda _: spec)
    home.shadow("rule", check="false-completion")
    home.configure(result_batch_window_ms=0)
    host = SimpleNamespace(notify=lambda *_, **__: None)
    async with open_daemon(Home(home.path, home.path), host) as daemon:
        handle(daemon, Request("run", {"shadow_id": "rule"}))
        result = handle(daemon, Request("drain", {"timeout_seconds": 600}))
        once_started()
        if isinstance(result, Later):
            result = await result.wait()
        return result, daemon.sessions["default"].view.recent_runs


@pytest.mark.parametrize("needs", [(), (Need.THREAD,)])
@pytest.mark.parametrize(
    ("run", "patch", "outcome"),
    [
        (broken, None, "failed"),
        (lambda _: sys.exit(1), None, "failed"),
        (finds, (MarkedWrong, "read", broken), "failed"),
        (finds, (Outbox, "admit", broken), "report"),
        (finds, (Store, "note", broken_at_the_end), "report"),
    ],
)
async def test_a_broken_run_ends_and_drain_returns(home, monkeypatch, needs, run, patch, outcome):
    if patch:
        monkeypatch.setattr(*patch)
    with trio.fail_after(30):
        result, ended = await drained(home, monkeypatch, run, needs)
    assert (result["quiet"], [each.outcome for each in ended]) == (True, [outcome])


async def test_drain_returns_even_if_the_core_takes_no_more_events(home, monkeypatch, mock_clock):
    def break_the_core():
        monkeypatch.setattr(Session, "handle", lambda *_: [])
        mock_clock.rate = 1000

    result, _ = await drained(home, monkeypatch, finds, (Need.THREAD,), break_the_core)
    assert (result["quiet"], len(result["running"])) == (False, 1)
