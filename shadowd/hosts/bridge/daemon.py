"""Runs `shadowd serve` as a child of the bridge, and restarts it when it fails.

The daemon has its own process so that a crash or a freeze cannot break the host's connection.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import trio

from shadowd import __version__
from shadowd.domain.types import JsonObject
from shadowd.hosts import LIMITS, WORDING
from shadowd.protocol.connection import Connection
from shadowd.protocol.jsonrpc import Request
from shadowd.protocol.streams import Input, Output

_TRAITS = {"delivery": "pull", "can_wake": False, "confirms_reports": True}


class DaemonProcess:
    """One daemon process. Messages can be sent before it has started."""

    def __init__(self, greeting: JsonObject, listeners: "Listeners") -> None:
        self._stdin, to_daemon = os.pipe()
        from_daemon, self._stdout = os.pipe()
        self._our_ends = (to_daemon, from_daemon)
        self._output = Output(to_daemon)
        self._connection = Connection(Input(from_daemon), self._output, cancel_method="$/cancel")
        self._listeners = listeners
        self._scope = trio.CancelScope()
        self._started_by = trio.current_time() + LIMITS["start_seconds"]
        self._held_calls: set[trio.CancelScope] = set()
        self.alive = True
        self.has_answered = False
        self.notify("initialize", greeting)

    def notify(self, method: str, params: JsonObject) -> None:
        self._connection.notify(method, params)

    async def request(self, method: str, params: JsonObject, wait: float = 0) -> Any:
        """Return the result, or None on failure. `wait` is the time that the method may need."""
        return await self._request(method, params, self._allow(wait + LIMITS["silence_seconds"]))

    async def before_tool(self, params: JsonObject) -> Any:
        """Ask whether a call may run. The timeout is short, but restarts at each daemon event."""
        patience = self._allow(LIMITS["call_silence_seconds"])
        self._held_calls.add(patience)
        try:
            return await self._request("before_tool", params, patience)
        finally:
            self._held_calls.remove(patience)

    def _allow(self, seconds: float) -> trio.CancelScope:
        started_by = 0 if self.has_answered else self._started_by
        return trio.move_on_at(max(trio.current_time(), started_by) + seconds)

    async def _request(self, method: str, params: JsonObject, patience: trio.CancelScope) -> Any:
        with patience:
            try:
                result = await self._connection.request(method, params)
            except ConnectionError:
                return None
            self.has_answered = True
            return result
        self._fail(WORDING["frozen"])
        return None

    async def run(self, argv: Sequence[str]) -> None:
        process = None
        try:
            try:
                with contextlib.suppress(OSError):
                    process = await trio.lowlevel.open_process(
                        argv, stdin=self._stdin, stdout=self._stdout
                    )
            finally:
                os.close(self._stdin)
                os.close(self._stdout)
            with self._scope:
                await self._listen()
        finally:
            if process:
                await self._stop(process)
            for end in self._our_ends:
                os.close(end)

    async def _listen(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._output.pump)
            await self._connection.serve(
                nursery,
                {"shadow-event": self._on_event},
                on_bad_notification=lambda request, error: None,
                after_frame=lambda: None,
            )
            self._fail("it exited")

    def _on_event(self, event: Request) -> None:
        for patience in self._held_calls:
            patience.deadline = trio.current_time() + LIMITS["call_silence_seconds"]
        if isinstance(event.params, dict):
            self._listeners.dispatch(event.params)

    def _fail(self, cause: str) -> None:
        if self.alive:
            self.alive = False
            self._scope.cancel()
            self._listeners.dispatch(_stopped(cause))

    async def _stop(self, process: trio.Process) -> None:
        with trio.CancelScope(shield=True):
            if self.alive:
                self.alive = False
                self.notify("shutdown", {})
                with trio.move_on_after(LIMITS["exit_seconds"]):
                    async with trio.open_nursery() as nursery:
                        nursery.start_soon(self._output.pump)
                        await process.wait()
                        nursery.cancel_scope.cancel()
            process.kill()
            await process.wait()


def _stopped(cause: str) -> JsonObject:
    return {"kind": "daemon_stopped", "message": WORDING["stopped"].format(cause=cause)}


class Listeners(dict[str, Callable[[JsonObject], None]]):
    """Event handlers by session id. An event without a known session goes to all of them."""

    def dispatch(self, event: JsonObject) -> None:
        own = self.get(event.get("session_id", ""))
        for listener in [own] if own else list(self.values()):
            listener(event)


class Supervisor:
    """Starts a daemon when one is needed, a limited number of times for each prompt."""

    def __init__(
        self,
        nursery: trio.Nursery,
        argv: Sequence[str],
        client: str,
        model_program: str | None = None,
        *,
        can_ask: bool = False,
    ) -> None:
        self.listeners = Listeners()
        self.failed_to_start = False
        """True if the last daemon that ended had never answered."""
        self._nursery = nursery
        self._argv = argv
        self._greeting = {
            "protocol_version": 1,
            "client": {"name": client, "version": __version__},
            "model_program": model_program,
            "can_ask": can_ask,
            **_TRAITS,
        }
        self._daemon: DaemonProcess | None = None
        self.allow_restarts()

    def allow_restarts(self) -> None:
        self._starts_left = LIMITS["starts_per_prompt"]

    def daemon(self) -> DaemonProcess | None:
        if self._daemon and self._daemon.alive:
            return self._daemon
        if self._starts_left == 0:
            self.listeners.dispatch(_stopped("it keeps failing"))
            return None
        self._starts_left -= 1
        self.failed_to_start = self._daemon is not None and not self._daemon.has_answered
        self._daemon = DaemonProcess(self._greeting, self.listeners)
        self._nursery.start_soon(self._daemon.run, self._argv)
        return self._daemon


async def cancel_on_signal(scope: trio.CancelScope) -> None:
    signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32":
        signals.append(signal.SIGHUP)
    # Hosts often send a second signal, which must not interrupt our clean-up. The receiver restores
    # the previous handlers when it closes, so install handlers that do nothing first.
    for number in signals:
        signal.signal(number, lambda *_: None)
    with trio.open_signal_receiver(*signals) as received:
        await anext(received)
        scope.cancel()
