import gc
import weakref
from types import SimpleNamespace

import trio

from shadowd.daemon.methods import handle
from shadowd.daemon.serve import open_daemon
from shadowd.definitions.home import Home
from shadowd.protocol.jsonrpc import Request
from tests.support import transcripts as t
from tests.support.daemon import PATIENCE


async def test_an_ended_session_is_freed_without_waiting_for_a_collection(home):
    home.shadow("rule", check="false-completion")
    host = SimpleNamespace(notify=lambda *_, **__: None)
    async with open_daemon(Home(home.path, home.path), host) as daemon:
        gc.disable()
        try:
            for event in t.events():
                handle(daemon, Request(event["method"], event["params"]))
                daemon.services.background.run_deferred()
            trajectory = weakref.ref(daemon.sessions["default"].view._context.trajectory)
            handle(daemon, Request("session_end", {}))
            # A query to the store, such as the count of findings, may still be under way.
            with trio.move_on_after(PATIENCE):
                while trajectory() is not None:  # noqa: ASYNC110
                    await trio.sleep(0.01)
            assert trajectory() is None
        finally:
            gc.enable()
