"""A shadowd host in Python, with no dependency. Copy it, or run it:

python client.py [COMMAND...]        the command defaults to `shadowd serve`
"""

import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any


class ShadowdError(Exception):
    """An error reply, or a daemon that has gone."""


class Shadowd:
    def __init__(
        self, command: Sequence[str], on_notification: Callable[[str, dict[str, Any]], None]
    ) -> None:
        """`on_notification` is called on another thread, and must not wait for a `request`."""
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._on_notification = on_notification
        self._pending: dict[int, Future[Any]] = {}
        self._ids = itertools.count(1)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def notify(self, method: str, **params: Any) -> None:
        self._send({"method": method, "params": params})

    def request(self, method: str, *, wait_seconds: float = 60, **params: Any) -> Any:
        request_id = next(self._ids)
        reply = self._pending[request_id] = Future()
        self._send({"id": request_id, "method": method, "params": params})
        return reply.result(wait_seconds)

    def close(self) -> int:
        """The daemon finishes its reviews at the end of its input, and then exits."""
        assert self._process.stdin
        self._process.stdin.close()
        self._reader.join()
        return self._process.wait()

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()

    def _read(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            message = json.loads(line)
            if "method" in message:
                self._on_notification(message["method"], message["params"])
            elif reply := self._pending.pop(message["id"], None):
                if "error" in message:
                    reply.set_exception(ShadowdError(message["error"]["message"]))
                else:
                    reply.set_result(message["result"])
        while self._pending:
            self._pending.popitem()[1].set_exception(ShadowdError("shadowd has exited"))


def main() -> int:
    def show(method: str, params: dict[str, Any]) -> None:
        if method == "shadow-report":
            print(f"{params['delivery']}:\n{params['text']}")

    shadowd = Shadowd(sys.argv[1:] or ["shadowd", "serve"], show)
    shadowd.notify("message", role="user", content="Fix the parser.")
    shadowd.notify("message", role="assistant", content="Done. All tests pass.")
    shadowd.notify("turn_end")
    shadowd.request("drain")
    return shadowd.close()


if __name__ == "__main__":
    sys.exit(main())
