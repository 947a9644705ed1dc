"""Models that need no key of ours, through the real daemon, with a stand-in for `codex`."""

import json
import os
import sys

import pytest

from shadowd.domain.conversation import ModelRequest, Reply, ToolSpec
from shadowd.providers.structured import reply_schema, with_calls
from shadowd.runs.model.prompt_text import REPORT_TOOL
from tests.support.model_server import ModelServer

ADVICE = "The tokenizer drops the last line."
# Notes how it was started, and prints what the test put beside it.
CODEX = """\
import json, os, pathlib, sys
here = pathlib.Path(sys.argv[0]).parent
(here / "started").write_text(json.dumps([sys.argv[1:], dict(os.environ), sys.stdin.read()]))
print((here / "output").read_text())
sys.exit("Error: the config is broken")
"""
posix_only = pytest.mark.skipif(os.name == "nt", reason="the stand-in for codex is a script")


class Codex:
    def __init__(self, folder):
        self.folder = folder
        (folder / "codex").write_text(f"#!{sys.executable} -S\n{CODEX}")
        (folder / "codex").chmod(0o755)
        self.env = {"PATH": str(folder), "CODEX_HOME": str(folder)}

    def prints(self, *lines):
        (self.folder / "output").write_text("\n".join(map(json.dumps, lines)))

    def started(self):
        return json.loads((self.folder / "started").read_text())


@pytest.fixture
def codex(tmp_path):
    (tmp_path / "bin").mkdir()
    return Codex(tmp_path / "bin")


def review(host, **traits):
    host.call("initialize", **traits)
    host.call("session_start", model="openai/gpt-5")
    host.prompt()
    host.answer()
    return host


@posix_only
def test_an_inherited_model_goes_through_the_hosts_program_without_other_keys(home, spawn, codex):
    home.shadow("critic", triggers=["completion"])
    said = {"type": "agent_message", "text": json.dumps({"report_to_main": [{"content": ADVICE}]})}
    usage = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 5}
    codex.prints(
        {"type": "item.completed", "item": said}, {"type": "turn.completed", "usage": usage}
    )
    host = review(spawn(env=codex.env | {"ANTHROPIC_API_KEY": "made-up"}), model_program="codex")

    assert ADVICE in host.report()["text"]
    usage = host.event("run_finished")["usage"]
    assert (usage["input"], usage["cache_read"], usage["output"]) == (40, 60, 5)
    assert usage["cost_usd"] > 0
    arguments, env, prompt = codex.started()
    assert {"--model=gpt-5", 'model_provider="openai"'} <= set(arguments)
    assert "Fix the parser." in prompt
    assert "ANTHROPIC_API_KEY" not in env


@posix_only
def test_the_key_of_codexs_own_provider_reaches_codex_and_no_shadows_tool(home, spawn, codex):
    (codex.folder / "config.toml").write_text('model_providers.own.env_key = "OWN_KEY"')
    home.shadow("critic", triggers=["completion"], run_with_model="cli/codex", tools=["bash"])
    calls = {"bash": [{"command": "echo length-${#OWN_KEY}"}]}
    said = {"type": "agent_message", "text": json.dumps(calls)}
    codex.prints({"type": "item.completed", "item": said}, {"type": "turn.completed", "usage": {}})
    home.configure(default_max_turns=2)
    path = f"{codex.folder}{os.pathsep}{os.defpath}"
    review(spawn(env=codex.env | {"PATH": path, "OWN_KEY": "made-up"})).event("run_finished")

    _, env, prompt = codex.started()
    assert env["OWN_KEY"] == "made-up"
    assert "length-0" in prompt


@posix_only
@pytest.mark.parametrize("program", ["claude", "codex"])
def test_claudes_login_reaches_only_claude(home, spawn, codex, program):
    (codex.folder / "codex").rename(codex.folder / program)
    codex.prints()
    home.shadow("critic", triggers=["completion"], run_with_model=f"cli/{program}")
    keys = {"CLAUDE_CODE_OAUTH_TOKEN": "made-up", "GROQ_API_KEY": "made-up"}
    review(spawn(env=codex.env | keys)).event("run_finished")

    _, env, _ = codex.started()
    assert set(keys) & set(env) == ({"CLAUDE_CODE_OAUTH_TOKEN"} if program == "claude" else set())


@posix_only
def test_another_host_does_not_send_its_sessions_to_codex(home, spawn, codex):
    home.shadow("critic", triggers=["completion"])
    host = review(spawn(env=codex.env))

    assert "OPENAI_API_KEY" in host.event("run_finished")["error"]
    assert not (codex.folder / "started").exists()


@posix_only
@pytest.mark.parametrize(
    ("name", "lines", "words"),
    [
        ("cli/codex", [], "the config is broken"),
        (
            "cli/codex",
            [{"type": "turn.failed", "error": {"message": "401 Unauthorized"}}],
            "sign in",
        ),
        ("cli/claude", [], "not on the PATH"),
        ("cli/gemini", [], "cli/codex[/MODEL]"),
        ("host/small", [], "there is none here"),
    ],
)
def test_the_person_is_told_why_a_login_cannot_be_used(home, spawn, codex, name, lines, words):
    home.shadow("critic", triggers=["completion"], run_with_model=name)
    codex.prints(*lines)
    host = review(spawn(env=codex.env))

    assert host.event("run_finished")["reason"] == "MODEL_UNAVAILABLE"
    assert words in host.event("diagnostic", level="error")["message"]


@pytest.mark.parametrize("provider", ["host", "cli"])
def test_a_configured_provider_of_the_same_name_keeps_its_meaning(home, spawn, provider):
    with ModelServer() as server:
        home.configure(providers={provider: server.provider()})
        home.shadow("critic", triggers=["completion"], run_with_model=f"{provider}/codex")
        review(spawn(), serves_models=True)

        assert server.wait_for(1)[0].model == "codex"


def test_the_host_is_asked_for_the_named_model_and_told_what_to_cache(home, spawn):
    home.shadow("critic", "Mind the commas.", triggers=["completion"], run_with_model="host/a/b")
    params = review(spawn(), serves_models=True).request("shadow-model-call")["params"]

    [message] = params["messages"]
    *_, shared, own = message["blocks"]
    assert params["model"] == "a/b"
    assert "".join(block["text"] for block in message["blocks"]) == message["content"]
    assert (shared["cache"], own["cache"]) == (True, False)
    assert "Mind the commas." in own["text"]


def test_the_person_is_told_of_a_model_that_the_host_lacks(home, spawn):
    home.shadow("critic", triggers=["completion"], run_with_model="host/typo")
    host = review(spawn(), serves_models=True)
    error = {"code": -32004, "message": "Pi has no such model."}
    host.send({"jsonrpc": "2.0", "id": host.request("shadow-model-call")["id"], "error": error})

    assert "typo: Pi has no such model" in host.event("diagnostic", level="error")["message"]


def test_a_structured_reply_reaches_the_file_tools(home, project, spawn):
    (project / "parser.py").write_text("lines.pop()\n")
    home.shadow("critic", triggers=["completion"])
    host = review(spawn(), serves_models=True, structured_replies=True)
    first = host.request("shadow-model-call")
    fenced = 'Let me look.\n```json\n{"read": [{"path": "parser.py", "limit": null}]}\n```'
    host.reply(first, {"message": {"content": fenced}})
    [message] = host.request("shadow-model-call")["params"]["messages"]

    assert first["params"]["tools"] == []
    assert {"read", "report_to_main"} <= first["params"]["output_schema"]["properties"].keys()
    assert message["content"].startswith(first["params"]["messages"][0]["content"])
    assert "lines.pop()" in message["content"]


def test_a_strict_schema_closes_every_object_and_an_open_value_survives_it():
    def objects(schema):
        if isinstance(schema, dict):
            yield from [schema] * (schema.get("type") == "object")
        for each in schema.values() if isinstance(schema, dict) else schema:
            yield from objects(each) if isinstance(each, dict | list) else ()

    tools = (REPORT_TOOL, ToolSpec("Bash", "", {"type": "object"}))
    found = list(objects(reply_schema(tools, strict=True)))
    assert len(found) > 2
    for each in found:
        assert (each["required"], each["additionalProperties"]) == (list(each["properties"]), False)

    text = json.dumps({"Bash": ['{"command": "ls"}'], "report_to_main": [], "text": ""})
    [use] = with_calls(Reply(text=text), ModelRequest(tools=tools, task="")).tool_uses
    assert (use.name, json.loads(use.arguments)) == ("Bash", {"command": "ls"})


@posix_only
def test_a_failed_claude_is_counted_at_what_it_reported(home, spawn, codex):
    (codex.folder / "codex").rename(codex.folder / "claude")
    home.shadow("critic", triggers=["completion"], run_with_model="cli/claude")
    failed = {"type": "result", "is_error": True, "subtype": "error_max_turns"}
    codex.prints(
        failed | {"usage": {"input_tokens": 900, "output_tokens": 7000}, "total_cost_usd": 0.75}
    )
    finished = review(spawn(env=codex.env)).event("run_finished")

    usage = finished["usage"]
    assert finished["reason"] == "PROVIDER_ERROR"
    assert (usage["input"], usage["output"], usage["cost_usd"]) == (900, 7000, 0.75)
    assert not usage.get("estimated_tokens")


def failed_turn(message):
    return {"type": "turn.failed", "error": {"message": message}}


@posix_only
@pytest.mark.parametrize(
    ("message", "reason", "words"),
    [
        ("Please run /login · API Error: 403 No access to it", "PROVIDER_ERROR", "No access to it"),
        ("Please log out and sign in again.", "MODEL_UNAVAILABLE", "is not signed in"),
        ("Input exceeds the maximum length of 1048576 characters", "CONTEXT_OVERFLOW", "1048576"),
    ],
)
def test_a_programs_failure_keeps_its_cause(home, spawn, codex, message, reason, words):
    home.shadow("critic", triggers=["completion"], run_with_model="cli/codex")
    codex.prints(failed_turn(message))
    finished = review(spawn(env=codex.env)).event("run_finished")

    assert finished["reason"] == reason
    assert words in finished["error"]


@posix_only
def test_a_program_at_its_usage_limit_is_given_a_rest(home, spawn, codex):
    home.shadow("critic", triggers=["completion"], run_with_model="cli/codex")
    codex.prints(failed_turn("You have hit your usage limit."))
    host = review(spawn(env=codex.env))
    for _ in range(3):
        host.event("run_finished")
        (codex.folder / "started").unlink()
        host.prompt()
        host.answer()

    assert "usage limit" in host.event("run_finished")["error"]
    assert not (codex.folder / "started").exists()
