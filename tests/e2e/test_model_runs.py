"""Model Shadows in the real process, through the real SDKs."""

import json

import pytest

from tests.support.model_server import APIS, Answer, ModelServer, call, report, stall

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


def read_then_report(request):
    if not request.tool_results:
        return call("read", path="calc.py")
    quote = request.tool_results[0].splitlines()[-1]
    return report("calc.py:2 subtracts.", evidence=[{"path": "calc.py", "quote": quote}])


@pytest.fixture
def host(home, project, spawn, server, api):
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    home.configure(**server.config(api))
    home.shadow("critic", triggers=["mutation", "completion"], max_turns=3)
    return spawn()


def edit(host):
    host.tool_turn("write", {"path": "calc.py", "content": "..."}, "written")


@pytest.mark.parametrize("api", APIS)
class TestEachApi:
    def test_a_shadow_reads_a_file_and_steers_or_follows_up(self, host, server, project):
        server.script = read_then_report
        for act, delivery, fault in (
            (edit, "steer", "return a - b - 1"),
            (type(host).answer, "follow_up", "return b - a"),
        ):
            # Each round has a fault of its own, since an open finding is not sent again.
            with (project / "calc.py").open("a") as file:
                file.write(f"def {delivery}(a, b):\n    {fault}\n")
            host.prompt()
            act(host)
            batch = host.report()
            assert batch["delivery"] == delivery
            assert batch["reports"][0]["evidence"][0]["quote"].strip() == fault
            finished = host.event("run_finished")
            assert (finished["tools"], finished["usage"]["input"]) == ({"read": 1}, 200)

    def test_a_new_prompt_closes_the_socket_and_nothing_stale_arrives(self, host, server):
        held = stall().hold
        server.script = Answer(calls=report("Stale.").calls, hold=held)
        host.prompt()
        host.answer()
        (request,) = server.wait_for(1)

        host.prompt("Something else.")

        assert request.closed.wait(10)
        held.set()
        assert host.event("run_finished")["reason"] == "USER_MESSAGE_RECEIVED"
        assert host.call("drain")["quiet"]
        assert host.reports() == []

    def test_no_thinking_result_body_or_key_reaches_the_provider(self, host, server):
        host.prompt()
        command = f"curl -H 'Authorization: token {TOKEN}' localhost"
        use = {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": command}}
        thought = {"type": "thinking", "thinking": "private thought"}
        host.call("message", role="assistant", content=[thought, use])
        host.call("message", role="tool", tool_call_id="c", content="the result body")
        host.answer()
        raw = server.wait_for(1)[0].raw.decode()
        assert "curl" in raw
        assert [text for text in (TOKEN, "private thought", "result body") if text in raw] == []

    def test_a_model_that_never_stops_is_stopped(self, host, server):
        endless = {
            "TURN_LIMIT": lambda request: call("ls"),
            "DEGENERATE_OUTPUT": Answer("Let me check that again. ", forever=True),
        }
        for reason, server.script in endless.items():
            host.prompt()
            host.answer()
            assert host.event("run_finished")["reason"] == reason
        assert len(server.requests) == 3 + 1
        assert server.requests[-1].closed.wait(10)


def test_a_missing_key_gives_one_diagnostic_and_imports_no_sdk(home, spawn):
    for name in "first", "second":
        home.shadow(name, triggers=["completion"], run_with_model="claude-haiku-4-5")
    host = spawn(env={"PYTHONPROFILEIMPORTTIME": "1"})
    for _ in range(2):
        host.prompt()
        host.answer()
        host.call("drain")
    assert {event["reason"] for event in host.events("run_finished")} == {"MODEL_UNAVAILABLE"}
    (diagnostic,) = host.events("diagnostic")
    assert "ANTHROPIC_API_KEY" in diagnostic["message"]
    assert host.finish() == 0
    imported = {line.rpartition("|")[2].strip() for line in host.stderr.splitlines()}
    assert "trio" in imported
    assert not {"anthropic", "openai"} & imported


def test_the_first_reply_does_not_wait_for_an_sdk(home, spawn, server, tmp_path):
    (tmp_path / "anthropic.py").write_text("import threading\nthreading.Event().wait()\n")
    home.configure(**server.config("anthropic"))
    home.shadow("critic", triggers=["completion"])
    host = spawn(env={"PYTHONPATH": str(tmp_path)})
    host.prompt()
    assert host.answer()["started"]
    assert host.call("abort")["cancelled"]


@pytest.mark.parametrize("api", ["openai-chat"])
def test_replay_reads_a_debug_log_as_a_pi_session(host, home, server):
    home.shadow("critic", triggers=["completion"], debug=True)
    server.script = read_then_report
    host.prompt()
    host.answer()
    host.report()
    assert host.finish() == 0
    (log,) = home.path.glob("**/logs/critic/*.jsonl")
    (home.path / "critic.md").unlink()

    replayed = home.cli("replay", log, "--json")

    summary = json.loads(replayed.stdout.splitlines()[-1])["summary"]
    counts = "format", "prompts", "model_calls", "tool_calls", "tool_results", "skipped_lines"
    assert [summary[key] for key in counts] == ["pi", 1, 2, 2, 2, 0]
    assert json.loads(log.read_text().splitlines()[-1])["data"]["outcome"] == "report"


def test_only_a_header_that_carries_a_credential_is_hidden_in_code(home, spawn):
    beta, key = "prompt-caching-2024-07-31", "plain-words-for-a-key"
    with ModelServer("NO_FINDINGS") as server:
        provider = server.provider() | {"headers": {"anthropic-beta": beta, "x-api-key": key}}
        home.configure(providers={"mock": provider}, default_shadow_model="mock/scripted")
        home.shadow("critic", triggers=["completion"])
        home.shadow("leak", check="secret-leak")
        host = spawn()
        host.prompt(f"Send {key} too.")
        host.tool_turn("write", {"path": "client.py", "content": f'BETA = "{beta}"'}, "ok")
        host.answer()
        host.call("drain")
    shown = str(server.requests[0].body)
    assert (beta in shown, key in shown, host.reports()) == (True, False, [])
