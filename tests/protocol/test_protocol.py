"""protocol/ is the contract, and these tests hold the daemon to it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from shadowd.daemon.methods import HANDLERS
from shadowd.domain.codes import Decision, Reason
from shadowd.protocol.methods import CALLBACKS, METHODS, json_schema, openrpc
from tests.support.daemon import SERVE

ROOT = Path(__file__).parents[2]
PROTOCOL = ROOT / "protocol"


def validate(name, value):
    Draft202012Validator({**json_schema(), "$ref": f"#/$defs/{name}"}).validate(value)


def matches(expected, actual, bound):
    if isinstance(expected, str) and expected.startswith("$"):
        return bound.setdefault(expected, actual) == actual
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and matches(value, actual[key], bound) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(
            matches(*pair, bound) for pair in zip(expected, actual, strict=True)
        )
    return expected == actual


def filled(message, bound):
    return json.loads(re.sub(r'"(\$\w+)"', lambda m: json.dumps(bound[m[1]]), json.dumps(message)))


@pytest.mark.parametrize(("name", "build"), [("openrpc", openrpc), ("schema", json_schema)])
def test_the_generated_files_match_the_wire_models(name, build):
    stored = json.loads((PROTOCOL / f"{name}.json").read_text("utf-8"))
    assert stored == build(), "run scripts/generate-protocol"


def test_every_method_has_a_handler_and_a_place_in_the_specification():
    specification = (PROTOCOL / "README.md").read_text("utf-8")
    assert set(HANDLERS) == set(METHODS)
    assert [name for name in (*METHODS, *CALLBACKS) if f"`{name}`" not in specification] == []


def test_every_reason_and_decision_is_explained():
    page = (ROOT / "docs" / "reasons.md").read_text("utf-8")
    assert [code for code in (*Reason, *Decision) if f"`{code}`" not in page] == []


@pytest.mark.parametrize("file", sorted(PROTOCOL.glob("conformance/*.jsonl")), ids=lambda f: f.stem)
def test_conformance(file, home, spawn):
    steps = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    for step in steps:
        if "file" in step:
            (home.path / step["file"]).write_text(step["text"])
    host, bound, asked = spawn(), {}, {}
    for step in steps:
        if "send" in step:
            host.send(filled(step["send"], bound))
            asked[step["send"].get("id")] = step["send"].get("method")
        elif "expect" in step:
            while not matches(step["expect"], message := host.take(lambda _: True), dict(bound)):
                assert message.get("method") == "shadow-event", f"{step} but got {message}"
            matches(step["expect"], message, bound)
    assert host.finish() == 0
    for message in host.received:
        if "method" in message:
            validate(f"{message['method']}.params", message["params"])
        elif "result" in message:
            validate(f"{asked[message['id']]}.result", message["result"])


def test_results_match_their_schemas(home, spawn):
    home.shadow("check", check="false-completion")
    host = spawn()
    host.prompt()
    host.answer("All tests pass.")
    calls = {
        "run": {"shadow_id": "check"},
        "history": {"messages": [], "reason": "compaction"},
        "update_config": {"fields": {"max_queued": 3}},
        "prepare": {"prompt": "Hi."},
        "tool_search": {"query": "*"},
    }
    plain = ("pause", "resume", "abort", "status", "get_config", "command", "management_tools")
    for method, params in (calls | {name: {} for name in (*plain, "session_end")}).items():
        validate(f"{method}.params", params)
        validate(f"{method}.result", host.call(method, **params))
    assert host.call("rpc.discover") == openrpc()


@pytest.mark.parametrize(
    "client",
    [
        pytest.param([sys.executable, "-S", PROTOCOL / "clients" / "client.py"], id="python"),
        pytest.param(
            ["node", PROTOCOL / "clients" / "client.mjs"], id="js", marks=pytest.mark.node
        ),
        pytest.param(
            ["node", Path(__file__).with_name("vscode_client.cjs"), ROOT / ".cache" / "hosts"],
            id="vscode-jsonrpc",
            marks=pytest.mark.node,
        ),
    ],
)
def test_a_client_gets_the_report(client, home):
    home.shadow("check", check="false-completion")
    command = [*client, *SERVE, "--home", home.path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("follow_up:\n<shadow-report id=")
