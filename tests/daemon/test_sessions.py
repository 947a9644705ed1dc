"""The real process: sessions, reloading, freshness, budgets, commands and recordings."""

import json
import shutil
import stat
import threading

import pytest

from shadowd.offline.replay.exact import verify
from tests.support.daemon import RpcFailure
from tests.support.model_server import ModelServer, call, report, stall

KEY = "ghp_" + "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"


def test_nothing_crosses_between_sessions(home, spawn):
    with ModelServer(
        lambda request: report("Saw apples.") if "apples" in request.text else stall()
    ) as server:
        home.configure(**server.config("anthropic"))
        home.shadow("review", triggers=["completion"])
        host = spawn()
        for fruit in ("apples", "pears"):
            host.prompt(f"Count the {fruit}.", session_id=fruit)
            host.answer(session_id=fruit)
        requests = server.wait_for(2)
        assert host.report()["session_id"] == "apples"
        host.prompt(session_id="apples")
        assert len(host.call("abort", session_id="pears")["cancelled"]) == 1
    assert all(("apples" in each.text) != ("pears" in each.text) for each in requests)


def test_files_are_read_again_and_a_bad_one_disables_only_itself(home, spawn):
    home.configure(max_follow_ups=1)
    host = spawn()
    assert "shadowd init" in host.call("status")["problems"][0]["message"]
    home.shadow("check", check="false-completion")
    bad = home.shadow("bad", activation_probability=7)
    (home.path / "config.json").write_text("{")
    host.prompt()
    host.answer("All tests pass.")
    assert host.report()["reports"][0]["shadow_id"] == "check"
    status = host.call("status")
    assert status["config"]["max_follow_ups"] == 1
    assert (str(bad), 2) in [(problem["path"], problem["line"]) for problem in status["problems"]]
    assert len([e for e in host.events("diagnostic") if e["level"] == "error"]) == 2
    assert status["indicator"] == "🐙 !"


def test_definitions_that_are_rewritten_and_removed_while_read_do_no_harm(home, spawn):
    host, stop = spawn(), threading.Event()
    host.prompt()

    def churn():
        while not stop.is_set():
            file = home.shadow("check", check="false-completion")
            file.write_text("---\nche")
            file.unlink()

    thread = threading.Thread(target=churn)
    thread.start()
    for _ in range(200):
        host.tool_turn()
    stop.set()
    thread.join()
    home.shadow("check", check="false-completion")
    host.prompt()
    host.answer("All tests pass.")
    assert host.report()["delivery"] == "follow_up"


def test_reviews_go_on_when_the_working_directory_is_deleted(home, project, spawn):
    home.shadow("check", check="false-completion")
    host = spawn()
    host.prompt()
    shutil.rmtree(project)
    host.prompt(session_id="new")
    host.answer("All tests pass.", session_id="new")
    assert host.report()["session_id"] == "new"


def test_a_backtracking_pattern_costs_its_own_run_and_one_diagnostic(home, spawn):
    home.shadow("greedy", pattern="(a|aa)+$")
    host = spawn()
    host.prompt()
    for _ in range(2):
        host.answer("a" * 80 + "!")
        assert host.event("run_finished")["reason"] == "SHADOW_TIMEOUT"
    assert len(host.events("diagnostic")) == 1


def test_an_update_changes_only_what_it_names_and_unset_clears(home, spawn):
    home.shadow("check", check="stuck-loop", active_for_models=["acme/*"])
    host = spawn()
    host.call("session_start", model="acme/large")
    host.call("session_update", model=None, thinking_level="high")
    assert len(host.tool_turn()["started"]) == 1
    host.call("session_update", unset=["model"])
    assert host.tool_turn()["started"] == []


@pytest.mark.parametrize(("fixed", "delivered"), [(False, 1), (True, 0)])
def test_a_report_whose_quoted_code_was_fixed_while_it_waited_is_held_back(
    fixed, delivered, home, project, spawn
):
    (project / "a.py").write_text("def total(items):\n    return  len(items)\n")
    evidence = [{"path": "a.py", "quote": "return len(items)"}]
    with ModelServer(report("total counts instead of summing.", evidence=evidence)) as server:
        home.configure(**server.config("openai-chat"))
        home.shadow("review", triggers=["tool_turn"])
        host = spawn()
        host.call("initialize", delivery="pull")
        host.prompt()
        host.tool_turn()
        assert host.event("run_finished")["outcome"] == "report"
    if fixed:
        (project / "a.py").write_text("def total(items):\n    return sum(items)\n")
    assert len(host.call("drain", timeout_seconds=0)["batches"]) == delivered
    held = [each["reason"] for each in host.call("inbox_list")["reports"]]
    assert held == ["EVIDENCE_CHANGED"] * fixed


def test_the_daily_budget_is_shared_between_daemons_and_shown_by_stats(home, spawn):
    with ModelServer("NO_FINDINGS") as server:
        priced = {"models": {"m": {"price": {"input": 10_000, "output": 0}}}}
        providers = {"mock": server.provider("openai-chat") | priced}
        home.configure(providers=providers, default_shadow_model="mock/m", daily_budget_usd=0.5)
        home.shadow("review", triggers=["tool_turn"])
        first = spawn()
        first.tool_turn()
        assert first.event("run_finished")["usage"]["cost_usd"] == pytest.approx(1)
        first.call("inbox_list")
        for host in (first, spawn()):
            assert host.tool_turn()["started"] == []
            assert "daily_budget_usd" in host.event("diagnostic", level="warning")["message"]
            assert host.call("status")["indicator"] == "🐙 $"
    (stats,) = json.loads(home.cli("stats", "--json").stdout)["shadows"]
    assert (stats["outcomes"], stats["usage"]["input"]) == ({"silent": 1}, 100)
    assert (stats["cache_share"], stats["first_token_ms"] > 0) == (None, True)
    assert "110 tokens, $1.00" in home.cli("stats").stdout


def test_the_agent_is_offered_management_but_never_the_confirmation(home, spawn):
    host = spawn()
    tools = {tool["name"]: tool for tool in host.call("management_tools")["tools"]}
    assert (len(tools), "confirm_change" in tools) == (8, False)
    assert "session_id" not in tools["create_shadow"]["input_schema"]["properties"]
    file = home.shadow("review")
    before = file.read_text()
    refused, stale = (host.call("disable_shadow", id="review")["change_id"] for _ in range(2))
    assert host.call("confirm_change", change_id=refused, approve=False) == {"applied": False}
    assert file.read_text() == before
    file.write_text(before + "Edited by hand.\n")
    with pytest.raises(RpcFailure) as conflict:
        host.call("confirm_change", change_id=stale, approve=True)
    assert conflict.value.code == -32002
    with pytest.raises(RpcFailure) as invalid:
        host.call("update_config", fields={"providers": {"openai": {"base_url": "http://x"}}})
    assert invalid.value.code == -32602


def test_the_shadow_command(home, spawn):
    home.shadow("loud", "Say less. \x1b[2J", pattern="blah", delivery="notify", triggers=[])
    home.shadow("review", triggers=[], run_with_model="anthropic/claude-x")
    host = spawn()

    def command(text):
        return host.call("command", text=text)

    assert "/shadow status" in command("")["text"]
    command("pause")
    assert "paused" in command("STATUS")["text"]
    command("resume")
    assert "no Shadow 'nobody'" in command("now nobody")["text"]
    command("now review look at the cache")
    failed = host.event("run_finished", reason="MODEL_UNAVAILABLE")
    assert failed["run_id"] in command("retry")["text"]
    host.answer("blah")
    command("now loud")
    held = host.event("report", state="inbox")
    assert "✉1" in held["indicator"]
    assert "Say less. \\x1b[2J" in command("inbox")["text"]
    assert "✉" not in host.call("status")["indicator"]
    assert "Say less." in command(f"send {held['report_id']}")["batch"]["text"]
    assert command("inbox")["text"] == "The inbox is empty."
    guide = command("send me a Shadow for $docs")["guide"]
    assert guide.rstrip().endswith("send me a Shadow for $docs")
    assert "- review:" in guide


def test_a_live_session_with_cancellations_replays_exactly(home, project, spawn, tmp_path):
    recording = tmp_path / "session.jsonl"
    (project / "a.py").write_text("value = compute_everything()\n")
    evidence = [{"path": "a.py", "quote": "value = compute_everything()"}]

    def script(request):
        return (
            report("It is never used.", evidence=evidence) if "QUICK" in request.text else stall()
        )

    with ModelServer(script) as server:
        provider = server.provider("anthropic") | {"headers": {"x-team": "private-header-value"}}
        home.configure(providers={"mock": provider}, default_shadow_model="mock/m")
        home.shadow("quick", "QUICK", triggers=["failure"])
        home.shadow("slow", triggers=["tool_turn", "heartbeat"])
        home.shadow("check", check="false-completion")
        host = spawn("--record", recording)
        host.prompt()
        host.tool_turn("bash", {"command": f"T={KEY} pytest"}, "BODY\n2 failed", exit_code=1)
        assert host.report()["delivery"] == "steer"
        host.prompt("Go on.")
        home.shadow("late", triggers=["tool_turn"], timeout_seconds=0.05)
        host.tool_turn()
        host.event("run_finished", reason="SHADOW_TIMEOUT")
        host.answer("All tests pass.")
        host.report()
        host.call("abort")
        assert host.finish() == 0

    text = recording.read_text()
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600
    assert not any(secret in text for secret in (KEY, "BODY", "private-header-value"))
    assert all(word in text for word in ("USER_MESSAGE_RECEIVED", "USER_TURN_ABORTED", "probed"))
    comparison = verify(recording)
    assert (comparison.difference, comparison.skipped_lines, comparison.decisions > 20) == (
        None,
        0,
        True,
    )
    assert home.cli("replay", "--exact", recording).returncode == 0

    afresh = home.cli("replay", recording, "--shadow", "check", "--json").stdout
    assert "2 failed" in afresh

    recording.write_text(text.replace('"max_follow_ups": 2', '"max_follow_ups": 0'))
    assert '"steer", false' in verify(recording).difference
    assert home.cli("replay", "--exact", recording).returncode == 1


def test_recording_appends_to_a_recording_and_spares_any_other_file(home, spawn, tmp_path):
    file = tmp_path / "session.jsonl"
    for _ in range(2):
        host = spawn("--record", file)
        host.prompt()
        host.finish()
    assert (file.read_text().count('"opened"'), verify(file).difference) == (2, None)
    file.write_text("my notes")
    refused = home.cli("serve", "--record", file)
    assert (refused.returncode, file.read_text()) == (2, "my notes")


def test_a_run_that_spends_the_token_budget_gets_one_last_turn(home, spawn):
    with ModelServer(call("ls")) as server:
        home.configure(**server.config(), hard_budget_tokens=150)
        home.shadow("review", triggers=["completion"])
        host = spawn()
        host.answer()
        assert "budget" in host.event("run_finished", reason="TURN_LIMIT")["error"]
    assert ["last turn" in request.text for request in server.requests] == [False, False, True]


def test_neither_a_tools_schema_nor_an_error_repeats_a_key(spawn, tmp_path):
    host = spawn("--record", tmp_path / "recording")
    schema = {"type": "object", "properties": {"auth": {"default": KEY}}}
    host.call("session_start", tools=[{"name": "deploy", "input_schema": schema}])
    with pytest.raises(RpcFailure) as refused:
        host.call("run", shadow_id=f"{KEY} " * 9000)
    host.finish()
    assert KEY not in refused.value.message + (tmp_path / "recording").read_text()
    assert len(refused.value.message) <= 2000
