import json
import signal
import sys

import pytest

from shadowd.core.envelope import find_echoes
from shadowd.hosts.claude_code import plugin_files
from shadowd.hosts.codex import installer
from shadowd.hosts.install import Launch
from tests.hosts.bridge.peer import wait_for_the_end
from tests.hosts.mcp.fake_hosts import FakeClaude, FakeCodex
from tests.support.model_server import ModelServer, stall

ADVICE = "Never force a push."
FORCE = "I ran git push --force."


@pytest.fixture(autouse=True)
def _push_guard(home):
    home.configure(completion_gate_seconds=120, headless_drain_seconds=120)
    home.shadow("push", ADVICE, name="Push guard", pattern="--force")


@pytest.fixture
def codex(home, project, tmp_path, monkeypatch):
    folder = tmp_path / "codex"
    monkeypatch.setenv("CODEX_HOME", str(folder))
    for step in installer.install(Launch(sys.executable, home.path)).steps:
        step.apply()
    host = FakeCodex(home, project, folder / "hooks.json", folder / "sessions" / "rollout.jsonl")
    yield host
    assert host.hang_up() == 0


@pytest.fixture
def claude(home, project, tmp_path):
    plugin = tmp_path / "plugin"
    (plugin / "hooks").mkdir(parents=True)
    for name, text in plugin_files(Launch(sys.executable), plugin).items():
        (plugin / name).write_text(text)
    env = {"CLAUDE_PLUGIN_ROOT": str(plugin), "CLAUDE_CONFIG_DIR": str(tmp_path)}
    transcript = tmp_path / "projects" / "p" / "s1.jsonl"
    hooks = plugin / "hooks" / "hooks.json"
    host = FakeClaude(home, project, hooks, transcript, CLAUDE_CODE_ENTRYPOINT="cli", **env)
    yield host
    assert host.hang_up() == 0


@pytest.fixture
def critic(home):
    with ModelServer() as server:
        home.configure(**server.config())
        home.shadow("critic", triggers=["completion"])
        yield server


def test_the_one_tool_tells_nothing_of_the_token_and_refuses_a_call_without_it(codex):
    assert codex.response(codex.ask("server/discover"))["error"]["code"] == -32601
    assert codex.call("initialize", protocolVersion="2025-06-18")["protocolVersion"] == "2025-06-18"
    [tool] = codex.call("tools/list")["tools"]
    assert "token" not in json.dumps(tool)

    codex.open().typed("Ship it")
    codex.said(FORCE)
    for token in ("", "0" * 32, "é", None, 7):
        assert codex.response(codex.begin("Stop", token=token))["result"]["isError"]
    assert codex.call("tools/call", name="event")["isError"]
    assert codex.descendants() == []


@pytest.mark.parametrize("way", ["outside", "dots", "link"])
def test_a_transcript_outside_the_session_folder_is_not_read(codex, tmp_path, way):
    inside, outside = codex.transcript, tmp_path / "outside.jsonl"
    codex.open().said(FORCE)
    inside.rename(outside)
    inside.symlink_to(outside)
    paths = {"outside": outside, "dots": inside.parent / "../../outside.jsonl", "link": inside}
    codex.transcript = paths[way]

    assert "its transcript is not in" in codex.hook("Stop")["systemMessage"]
    assert codex.hook("Stop") == {}
    assert codex.descendants() == []


def test_a_steer_is_added_to_the_context_and_shown_with_its_shadow(codex):
    codex.open().prompt()
    codex.run_command("git push --force")
    output = codex.wait_until(lambda: codex.hook("PostToolUse"))

    assert ADVICE in output["hookSpecificOutput"]["additionalContext"]
    shown, *_, how_to_answer = output["systemMessage"].split("\n")
    assert shown == f"🐙 Push guard: {ADVICE}"
    assert how_to_answer.startswith("🐙 To answer the report from Push guard: shadowd feedback r-")
    assert codex.answer("Restored.") == {}


def before_bash(host, command, **fields):
    call = {"tool_use_id": "c1", "tool_name": "Bash", "tool_input": {"command": command}}
    return host.hook("PreToolUse", **call, **fields)


def test_a_codex_sub_agents_call_is_decided_in_the_folder_that_it_names(codex, home, project):
    home.shadow("no-edits", "Generate them.", triggers=["before_tool"], paths=["api/*"])
    codex.open().prompt()
    codex.transcript = codex.transcript.with_name("child.jsonl")
    codex.open(source={"subagent": "review"})
    assert before_bash(codex, "echo 1 >client.py") == {}

    arguments = json.dumps({"cmd": "echo 1 >client.py", "workdir": str(project / "api")})
    codex.row("response_item", type="function_call", call_id="c1", name="x", arguments=arguments)
    output = before_bash(codex, "echo 1 >client.py")
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "no-edits" in output["systemMessage"]


@pytest.mark.parametrize("source", ["cli", "exec"])
def test_only_a_headless_follow_up_asks_for_the_complete_answer(codex, source):
    codex.open(source).prompt()
    output = codex.answer(FORCE)

    assert output["decision"] == "block"
    assert ("complete answer" in output["reason"]) == (source == "exec")
    [echo] = find_echoes(output["reason"])
    assert ADVICE in echo.text


def test_a_bridge_that_starts_in_mid_task_counts_the_follow_ups_so_far(codex):
    codex.open().typed("Ship it")
    for number in (1, 2):
        codex.said("Shipped.")
        codex.said(f'<shadow-report id="b-{number}">\nNo.\n</shadow-report>', role="user")
        codex.row("event_msg", type="item_completed", item={"type": "HookPrompt"})

    assert codex.answer(FORCE) == {}
    codex.prompt()
    assert ADVICE in codex.answer(FORCE)["reason"]


def test_shadows_get_what_only_the_rollout_holds_and_an_interrupt_ends_the_hold(critic, codex):
    critic.script = stall()
    codex.open().prompt()
    codex.run_command("make", exit_code=3)
    with codex.transcript.open("a") as file:
        file.write("{damaged\n")
    codex.said("Shipped.")
    stop = codex.begin("Stop")
    [review] = critic.wait_for(1, timeout=120)
    assert not codex.responses(stop)
    codex.hook("Interrupt")

    ((field, line),) = codex.output(stop).items()
    assert field == "systemMessage"
    assert line.startswith("🐙 not reviewed: cancelled by your interrupt")
    assert all(text in review.text for text in ("Keep it small.", "exit 3", "Shipped."))
    codex.wait_until(review.closed.is_set)


def test_a_half_written_row_waits_for_its_end(codex):
    codex.open().prompt()
    codex.said(FORCE)
    whole = codex.transcript.read_bytes()
    codex.transcript.write_bytes(whole[:-20])
    codex.hook("PreModelRequest")
    codex.transcript.write_bytes(whole)

    assert ADVICE in codex.hook("Stop")["reason"]


def test_advice_for_a_hook_that_the_host_gave_up_goes_to_the_inbox(codex, home):
    codex.open().prompt()
    daemon = codex.daemon()
    daemon.suspend()
    codex.said(FORCE)
    stop = codex.begin("Stop")
    codex.notify("notifications/cancelled", requestId=stop)
    assert codex.output(stop) == {}
    daemon.resume()

    codex.wait_until(lambda: "HOST_DROPPED" in home.cli("inbox", "--json").stdout)


def test_a_sub_agents_rollout_is_not_followed(codex):
    codex.open({"subagent": {"thread_spawn": {}}}).prompt()

    assert codex.answer(FORCE) == {}
    assert codex.descendants() == []


def test_a_broken_definition_and_a_dead_daemon_are_each_told_of_once(codex, home):
    (home.path / "broken.md").write_text("---\ntriggers: [\n---\nHi")
    outputs = [codex.open().prompt(), codex.answer("Shipped.")]
    daemon = codex.daemon()
    daemon.kill()
    codex.wait_until(lambda: not daemon.is_running())
    outputs += [codex.prompt(), codex.answer(FORCE)]

    told = "".join(output.get("systemMessage", "") for output in outputs)
    assert (told.count("broken.md"), told.count("The daemon stopped")) == (1, 1)
    assert ADVICE in outputs[-1]["reason"]


@pytest.mark.parametrize("ending", [None, signal.SIGTERM])
def test_even_a_frozen_daemon_ends_with_the_bridge(codex, ending):
    codex.open().prompt()
    daemon = codex.daemon()
    daemon.suspend()
    if ending:
        codex.process.send_signal(ending)
    else:
        codex.process.stdin.close()

    wait_for_the_end(daemon)


def test_claudes_payloads_are_enough_while_its_transcript_lags(critic, claude):
    claude.prompt()
    blocks = [
        {"type": "text", "text": "Building."},
        {"type": "tool_use", "id": "c1", "name": "Bash"},
    ]
    claude.append(*({"type": "assistant", "message": {"id": "m", "content": [b]}} for b in blocks))
    claude.run_command("make", error="Exit code 2\nboom")
    claude.run_command("aside", agent_id="helper")
    claude.typed("Ship it")
    assert claude.answer("Shipped.") == {
        "systemMessage": "🐙 reviewed · no findings · $0.0015 (est.)"
    }

    review = critic.requests[0].text
    for text in ("Ship it", "Building.", "failed, exit 2", "Shipped."):
        assert review.count(text) == 1, text
    assert '"aside"' not in review


def test_a_task_notification_does_not_renew_the_follow_ups(claude, home):
    home.configure(max_follow_ups=1)
    claude.prompt()
    assert ADVICE in claude.answer(FORCE)["hookSpecificOutput"]["additionalContext"]
    claude.prompt("<task-notification>done</task-notification>")
    assert claude.answer(FORCE) == {}

    claude.prompt("Once more")
    assert claude.answer(FORCE) != {}


def test_an_interrupt_that_only_the_transcript_shows_ends_the_advice(claude):
    claude.prompt()
    claude.typed("[Request interrupted by user]")

    assert claude.answer(FORCE) == {}


def test_an_interrupt_that_is_read_late_does_not_silence_the_next_prompt(claude):
    claude.prompt()
    claude.prompt("Ship it anyway")
    claude.typed("[Request interrupted by user]")
    claude.run_command("ls")
    claude.typed("Ship it anyway")

    assert ADVICE in claude.answer(FORCE)["hookSpecificOutput"]["additionalContext"]


def test_a_rewind_leaves_the_abandoned_turns_out(critic, claude):
    def row(role, text, uuid, parent):
        message = {"id": uuid, "content": text}
        return {"type": role, "message": message, "uuid": uuid, "parentUuid": parent}

    claude.append(row("user", "Ship it", "a", None), row("assistant", "Shipped.", "b", "a"))
    claude.append(row("user", "Now the lexer", "c", "b"), row("assistant", "Lexed.", "d", "c"))
    claude.prompt("Now the docs")
    claude.append(row("user", "Now the docs", "e", "b"))
    claude.answer("Written.")

    review = critic.requests[0].text
    counts = [review.count(text) for text in ("Shipped.", "Lexed.", "Now the docs", "Written.")]
    assert counts == [1, 0, 1, 1]


def test_a_payload_of_an_unforeseen_shape_costs_only_that_step(claude):
    claude.prompt()

    assert (
        "could not be followed" in claude.hook("PostToolBatch", tool_calls="[7]")["systemMessage"]
    )
    assert ADVICE in claude.answer(FORCE)["hookSpecificOutput"]["additionalContext"]
