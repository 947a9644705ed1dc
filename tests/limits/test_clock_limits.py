"""Waits that are too long to sit through, on trio's simulated clock."""

import json
import sys
from types import SimpleNamespace

import pytest
import trio

from shadowd.hosts.bridge.daemon import DaemonProcess, Listeners, Supervisor
from shadowd.hosts.bridge.session import BridgeSession
from shadowd.hosts.mcp.hooks import Hook, hook_groups
from shadowd.hosts.mcp.server import Bridge
from shadowd.offline.replay.player import Pace
from shadowd.transcripts.readers.turns import Event
from tests.support import transcripts as t


async def test_the_bridge_gives_a_new_daemon_30_seconds(mock_clock):
    daemon = DaemonProcess("tester", Listeners())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(daemon.run, [sys.executable, "-c", "import time; time.sleep(600)"])
        mock_clock.autojump_threshold = 0
        assert await daemon.request("status", {}) is None
        assert (trio.current_time(), daemon.alive) == (30, False)


async def test_the_bridge_gives_a_running_daemon_15_seconds(mock_clock):
    answers_once = (
        "import sys\n"
        "for line in sys.stdin:\n"
        "    if 'q1' in line:\n"
        """        print('{"jsonrpc": "2.0", "id": "q1", "result": 1}', flush=True)\n"""
    )
    daemon = DaemonProcess("tester", Listeners())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(daemon.run, [sys.executable, "-c", answers_once])
        assert await daemon.request("status", {}) == 1
        mock_clock.autojump_threshold = 0
        assert await daemon.request("status", {}) is None
        assert (trio.current_time(), daemon.alive) == (15, False)


async def test_the_bridge_starts_three_daemons_for_each_prompt():
    async with trio.open_nursery() as nursery:
        supervisor = Supervisor(nursery, [sys.executable, "-c", ""], "tester")
        session = BridgeSession(supervisor, "s")
        for _prompt in range(2):
            session.send([Event("message", {"role": "user", "origin": "user", "content": "Go."})])
            for _start in range(3):
                assert await supervisor.daemon().request("status", {}) is None
            assert supervisor.daemon() is None
        assert len(session.take_notices()) == 1


@pytest.fixture
def hook(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (tmp_path / "sessions").mkdir()
    rollout = t.write_lines(tmp_path / "sessions" / "rollout-1.jsonl", t.codex())
    fields = {"host": "codex", "session_id": "s", "transcript_path": str(rollout)}
    return lambda name: Hook({**fields, "hook_event_name": name})


async def test_a_hook_holds_an_answer_for_at_most_40_seconds(mock_clock, hook, tmp_path):
    asks_for_41 = (
        "import json, sys\n"
        "for asked in map(json.loads, sys.stdin):\n"
        "    if asked['method'] == 'drain':\n"
        "        with open(sys.argv[1], 'w') as file: json.dump(asked['params'], file)\n"
        "    result = {'hold_seconds': 41, 'batches': []}\n"
        "    if 'id' in asked:\n"
        "        print(json.dumps({'jsonrpc': '2.0', 'id': asked['id'], 'result': result}))\n"
    )
    drain = tmp_path / "drain.json"
    async with trio.open_nursery() as nursery:
        bridge = Bridge(nursery, [sys.executable, "-uc", asks_for_41, str(drain)])
        await bridge.answer(hook("Stop"))
        nursery.cancel_scope.cancel()
        mock_clock.rate = 1
    assert json.loads(drain.read_text())["timeout_seconds"] == 40


@pytest.mark.parametrize(("event", "seconds"), [("PostToolUse", 5), ("Stop", 45)])
async def test_the_bridge_answers_a_hook_before_its_host_gives_up(mock_clock, hook, event, seconds):
    [written] = hook_groups("codex", "shadowd", "token", {event: ()})[event]["hooks"]
    assert written["timeout"] == seconds
    async with trio.open_nursery() as nursery:
        bridge = Bridge(nursery, [sys.executable, "-c", "import time; time.sleep(600)"])
        mock_clock.autojump_threshold = 0
        await bridge.answer(hook(event))
        assert 0 < trio.current_time() < seconds
        nursery.cancel_scope.cancel()


async def test_a_recorded_pause_ends_after_10_seconds_if_no_run_is_active(autojump_clock):
    pace = Pace(SimpleNamespace(sessions={}), speed=1)
    for recorded, waited in (0, 0), (9, 9), (20, 19):
        await pace.before(recorded)
        assert trio.current_time() == waited
