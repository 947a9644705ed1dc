"""The two ends of the proxy, for the few messages that are its own."""

import itertools
import secrets
from dataclasses import dataclass, field

import trio

from shadowd.domain.types import JsonObject
from shadowd.protocol import framing
from shadowd.protocol.streams import Output


@dataclass(slots=True)
class _Asked:
    done: trio.Event = field(default_factory=trio.Event)
    response: JsonObject = field(default_factory=dict)


class Peer:
    def __init__(self, output: Output) -> None:
        self.output = output
        # No editor can guess these, so its own ids never need rewriting.
        prefix = f"shadowd-{secrets.token_hex(8)}"
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))
        self._asked: dict[object, _Asked] = {}

    def send(self, message: JsonObject) -> None:
        self.output.write(framing.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def request(self, method: str, params: JsonObject) -> JsonObject:
        """The whole response, with its `result` or its `error`."""
        request_id = next(self._ids)
        asked = self._asked[request_id] = _Asked()
        self.send({"id": request_id, "method": method, "params": params})
        await asked.done.wait()
        return asked.response

    def claim(self, response: JsonObject) -> bool:
        """Whether it answers a request of ours."""
        if asked := self._asked.pop(response["id"], None):
            asked.response = response
            asked.done.set()
        return asked is not None
