"""The examples of the JSON-RPC 2.0 specification, section 7, against our connection.

The specification's made-up methods stand in for the daemon's.
"""

import json
import os

import pytest
import trio

from shadowd.protocol.connection import Connection
from shadowd.protocol.jsonrpc import Later
from shadowd.protocol.streams import Input, Output


def subtract(request):
    params = request.params
    if isinstance(params, dict):
        return params["minuend"] - params["subtrahend"]
    return params[0] - params[1]


async def slowly():
    await trio.lowlevel.checkpoint()
    return ["hello", 5]


HANDLERS = {
    "subtract": subtract,
    "sum": lambda request: sum(request.params),
    "get_data": lambda _: Later(slowly),
    **dict.fromkeys(("update", "notify_hello", "notify_sum"), lambda _: None),
}


def rpc(method, params=None, **more):
    return {"jsonrpc": "2.0", "method": method, **({"params": params} if params else {}), **more}


EXAMPLES = [
    (rpc("subtract", [42, 23], id=1), (1, 19)),
    (rpc("subtract", [23, 42], id=2), (2, -19)),
    (rpc("subtract", {"subtrahend": 23, "minuend": 42}, id=3), (3, 19)),
    (rpc("subtract", {"minuend": 42, "subtrahend": 23}, id=4), (4, 19)),
    (rpc("update", [1, 2, 3, 4, 5]), None),
    (rpc("foobar"), None),
    (rpc("foobar", id="1"), ("1", -32601)),
    ('{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]', (None, -32700)),
    (rpc(1, "bar"), (None, -32600)),
    (
        '[{"jsonrpc": "2.0", "method": "sum", "id": "1"}, {"jsonrpc": "2.0", "method"]',
        (None, -32700),
    ),
    ([], (None, -32600)),
    ([1], [(None, -32600)]),
    ([1, 2, 3], [(None, -32600)] * 3),
    (
        [
            rpc("sum", [1, 2, 4], id="1"),
            rpc("notify_hello", [7]),
            rpc("subtract", [42, 23], id="2"),
            {"foo": "boo"},
            rpc("foo.get", {"name": "myself"}, id="5"),
            rpc("get_data", id="9"),
        ],
        [("1", 7), ("2", 19), (None, -32600), ("5", -32601), ("9", ["hello", 5])],
    ),
    ([rpc("notify_sum", [1, 2, 4]), rpc("notify_hello", [7])], None),
]
BEYOND = [
    (rpc("sum", id=None) | {"params": None}, (None, 0)),
    (rpc("sum", id=True), (None, -32600)),
    ('{"jsonrpc": "2.0", "method": "sum", "id": NaN}', (None, -32700)),
    ('{"jsonrpc": "2.0", "method": "sum", "id": 1e999}', (None, -32600)),
    ({"method": "sum", "id": 1}, (1, -32600)),
    ({"jsonrpc": "2.0", "id": "never-asked", "result": 1}, None),
    (rpc("subtract", {"secret": 1}, id=1), (1, -32603)),
]


def outcome(response):
    if isinstance(response, list):
        return [outcome(member) for member in response]
    assert response["jsonrpc"] == "2.0"
    assert "minuend" not in json.dumps(response)
    return response["id"], response["error"]["code"] if "error" in response else response["result"]


@pytest.mark.parametrize(("sent", "expected"), EXAMPLES + BEYOND)
async def test_example(sent, expected):
    (our_in, their_out), (their_in, our_out) = os.pipe(), os.pipe()
    os.write(their_out, (sent if isinstance(sent, str) else json.dumps(sent)).encode())
    os.close(their_out)
    writer = Output(our_out)
    async with trio.open_nursery() as nursery:
        await Connection(Input(our_in), writer, cancel_method="cancel").serve(
            nursery, HANDLERS, on_bad_notification=lambda *_: None, after_frame=lambda: None
        )
    writer.flush()
    os.close(our_out)
    lines = os.read(their_in, 1 << 16).splitlines()
    os.close(our_in)
    os.close(their_in)
    assert [outcome(json.loads(line)) for line in lines] == ([] if expected is None else [expected])
