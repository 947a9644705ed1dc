"""Waits that are too long to sit through, on trio's simulated clock."""

import sys
from types import SimpleNamespace

import trio

from shadowd.hosts.bridge.daemon import Daemon, Listeners, Supervisor
from shadowd.replay.pace import Pace


async def test_the_bridge_gives_a_new_daemon_30_seconds(mock_clock):
    daemon = Daemon("tester", Listeners())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(daemon.run, [sys.executable, "-c", "import time; time.sleep(600)"])
        mock_clock.autojump_threshold = 0
        assert await daemon.request("status", {}) is None
        assert (trio.current_time(), daemon.alive) == (30, False)


async def test_the_bridge_gives_a_running_daemon_10_seconds(mock_clock):
    answers_once = (
        "import sys\n"
        "for line in sys.stdin:\n"
        "    if 'q1' in line:\n"
        """        print('{"jsonrpc": "2.0", "id": "q1", "result": 1}', flush=True)\n"""
    )
    daemon = Daemon("tester", Listeners())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(daemon.run, [sys.executable, "-c", answers_once])
        assert await daemon.request("status", {}) == 1
        mock_clock.autojump_threshold = 0
        assert await daemon.request("status", {}) is None
        assert (trio.current_time(), daemon.alive) == (10, False)


async def test_the_bridge_starts_three_daemons_in_five_minutes(mock_clock):
    async with trio.open_nursery() as nursery:
        supervisor = Supervisor(nursery, [sys.executable, "-c", ""], "tester")
        for wait, starts in (0, True), (0, True), (0, True), (299, False), (2, True):
            mock_clock.jump(wait)
            daemon = supervisor.daemon()
            assert (daemon is not None) == starts
            if daemon:
                assert await daemon.request("status", {}) is None


async def test_a_recorded_pause_ends_after_10_seconds_if_no_run_is_active(autojump_clock):
    pace = Pace(SimpleNamespace(sessions={}), speed=1)
    for recorded, waited in (0, 0), (9, 9), (20, 19):
        await pace.before(recorded)
        assert trio.current_time() == waited
