"""How long the Python bridge holds a call. The daemon is a script, since no decision is so slow."""

import sys

import trio

from shadowd.hosts.bridge.daemon import Supervisor
from shadowd.hosts.bridge.session import BridgeSession

SLOW_DAEMON = """
import json, sys, time
def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for request in map(json.loads, sys.stdin):
    if request["method"] == "drain":
        say(id=request["id"], result={"batches": []})
    elif request["method"] == "before_tool":
        for _ in range(10):
            time.sleep(0.5)
            say(method="shadow-event", params={"kind": "still_deciding", "text": "A review."})
        say(id=request["id"], result={"decision": "deny", "reason": "A finding."})
    elif request["method"] == "shutdown":
        break
"""


async def test_a_call_waits_past_the_limit_on_silence_while_the_daemon_shows_life():
    async with trio.open_nursery() as nursery:
        supervisor = Supervisor(nursery, [sys.executable, "-S", "-c", SLOW_DAEMON], "test")
        session, shown = BridgeSession(supervisor, "s"), []
        session.on_wait = shown.append
        await session.take()
        answer = await session.before_tool({"name": "bash"}, 60)
        nursery.cancel_scope.cancel()

    assert answer == ("deny", "A finding.")
    assert set(shown) == {"🐙 A review."}
    assert session.take_notices() == []
