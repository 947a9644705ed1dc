"""The real `shadowd acp`, with the test playing both the editor and the agent."""

import os
import re
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from tests.hosts.acp.editor import Editor
from tests.hosts.bridge.peer import Peer, wait_for_the_end
from tests.hosts.support.scenarios import in_turn
from tests.support.model_server import ModelServer, report, stall
from tests.support.repository import Repository

ADVICE = "Never force a push."
FORCE = "I ran git push --force."
ALLOW = {"kind": "allow_once", "optionId": "yes"}
STEERS = {"_meta": {"steering": {"supported": True}}}
# Joins its own stdio to two named pipes.
RELAY = ["sh", "-c", 'cat "$0" & exec cat >"$1"']


class Agent(Peer):
    def __init__(self, argv):
        self._taken = []
        super().__init__(argv)

    def requests(self, method):
        return [message for message in self.messages if message.get("method") == method]

    def next(self, method):
        new = self.wait_until(lambda: self.requests(method)[self._taken.count(method) :])
        self._taken.append(method)
        return new[0]

    def update(self, kind, session="s1", /, **fields):
        self.notify("session/update", sessionId=session, update={"sessionUpdate": kind, **fields})

    def say(self, text, session="s1", kind="agent_message_chunk"):
        self.update(kind, session, content={"type": "text", "text": text})

    def run_command(self, command):
        self.update("tool_call", toolCallId="c1", kind="execute", rawInput={"command": command})
        self.update("tool_call_update", toolCallId="c1", status="completed")

    def answer(self, text, prompt=None):
        prompt = prompt or self.next("session/prompt")
        self.say(text, prompt["params"]["sessionId"])
        self.send(id=prompt["id"], result={"stopReason": "end_turn"})
        return prompt


def proxy_argv(home, *agent):
    return [sys.executable, "-m", "shadowd", "acp", "--home", home.path, "--", *agent]


SHOWN = (
    f"\n\n> 🐙 Push guard: {ADVICE}\n"
    "> 🐙 To answer the report from Push guard: shadowd feedback ID useful\\|wrong\n\n"
)


def with_any_id(text):
    """It also leaves out the lines that say where the pattern matched."""
    return re.sub(r"r-[0-9a-f]{6}", "ID", re.sub(r"> \n> Found .*\n", "", text))


@pytest.fixture
def connect(home, project, tmp_path):
    home.configure(completion_gate_seconds=120)
    home.shadow("push", ADVICE, name="Push guard", pattern="--force")
    ends = []

    def connect(**initialized):
        heard, said = tmp_path / "heard", tmp_path / "said"
        os.mkfifo(heard)
        os.mkfifo(said)
        editor = Editor(proxy_argv(home, *RELAY, said, heard))
        agent = Agent([*RELAY, heard, said])
        ends.extend((editor, agent))
        editor.ask("initialize", protocolVersion=1)
        agent.send(id=agent.next("initialize")["id"], result={"protocolVersion": 1, **initialized})
        for session in ("s2", "s1"):
            asked = editor.ask("session/new", cwd=str(project))
            agent.send(id=agent.next("session/new")["id"], result={"sessionId": session})
            editor.session = editor.response(asked)["result"]["sessionId"]
        return editor, agent

    yield connect
    for end in ends:
        end.hang_up()


@pytest.fixture
def slow_review(home):
    with ModelServer(stall()) as server:
        home.configure(**server.config())
        home.shadow("critic", triggers=["completion"])
        yield server


def text_of(request):
    return request["params"]["prompt"][0]["text"]


def test_every_byte_passes_through_in_both_directions(home):
    odd = [
        b'{ "jsonrpc":"2.0" , "id":1.50, "method":"_x/\\u00e9", "params":{"n":1e400}}\r\n',
        b'{"method":"session/prompt","id":[],"params":{"sessionId":"s","prompt":7}}\n',
        b'{"method":"session/update","params":{"sessionId":"s","update":null}}\n',
        b'[{"jsonrpc":"2.0","id":1,"result":null}]\n',
        b"\xff\xfe not JSON\n\n",
        b"[" * 100_000 + b"\n",
        b'{"data":"' + b"x" * 3_000_000 + b'"}\n',
        b"no newline at the end",
    ]
    editor = Peer(proxy_argv(home, "cat"))
    editor.write(b"".join(odd))

    assert editor.hang_up() == 0
    assert b"".join(editor.lines) == b"".join(odd)


def test_a_report_on_the_answer_is_followed_up_under_the_editors_prompt(connect):
    editor, agent = connect()
    prompt = editor.prompt("Ship it")
    agent.answer(FORCE)
    follow_up = agent.next("session/prompt")
    assert ADVICE in text_of(follow_up)
    assert not editor.responses(prompt)
    agent.answer("Restored.", follow_up)

    assert editor.stop_reason(prompt) == "end_turn"
    assert with_any_id(editor.shown()) == f"{FORCE}{SHOWN}Restored."
    assert not editor.responses(follow_up["id"])


def test_a_permission_request_may_reuse_the_id_of_a_waiting_prompt(connect):
    editor, agent = connect()
    prompt = editor.prompt("Ship it")
    asked = agent.next("session/prompt")
    agent.send(id=prompt, method="session/request_permission", params={"options": [ALLOW]})

    assert agent.response(prompt)["result"]["outcome"]["optionId"] == "yes"
    agent.answer("Shipped.", asked)
    assert editor.stop_reason(prompt) == "end_turn"


def test_an_agent_that_offers_steering_is_steered_and_the_person_is_not_interrupted(connect):
    editor, agent = connect(**STEERS)
    prompt = editor.prompt("Ship it")
    asked = agent.next("session/prompt")
    agent.run_command("git push --force")
    agent.say("Half a ")
    steer = agent.next("_session/steering")
    agent.send(id=steer["id"], result={"outcome": "injected"})
    # A round trip, after which the proxy has seen the outcome.
    agent.send(id="sync", method="session/request_permission", params={"options": [ALLOW]})
    agent.response("sync")
    agent.answer("sentence.", asked)

    assert editor.stop_reason(prompt) == "end_turn"
    assert ADVICE in text_of(steer)
    assert with_any_id(editor.shown()) == f"Half a sentence.{SHOWN}"
    assert len(agent.requests("session/prompt")) == 1


def test_a_steer_that_comes_too_late_goes_to_the_inbox(connect, home):
    editor, agent = connect(**STEERS)
    editor.prompt("Ship it")
    agent.next("session/prompt")
    agent.run_command("git push --force")
    agent.send(id=agent.next("_session/steering")["id"], result={"outcome": "promptRequired"})

    editor.wait_until(lambda: "HOST_DROPPED" in home.cli("inbox", "--json").stdout)
    assert ADVICE not in editor.shown()


def test_sessions_do_not_hear_each_others_advice(connect):
    editor, agent = connect()
    first, second = editor.prompt("Ship it"), editor.prompt("Explain it", "s2")
    agent.answer(FORCE)
    agent.answer("It parses.")
    assert editor.stop_reason(second) == "end_turn"
    follow_up = agent.answer("Restored.")

    assert editor.stop_reason(first) == "end_turn"
    assert follow_up["params"]["sessionId"] == "s1"
    assert editor.shown("s2") == "It parses."


def test_a_cancel_or_a_new_prompt_releases_the_response_during_a_review(slow_review, connect):
    editor, agent = connect()
    first = editor.prompt("Ship it")
    agent.answer("Shipped.")
    slow_review.wait_for(1, timeout=120)
    assert not editor.responses(first)

    second = editor.prompt("Now the docs")
    assert editor.stop_reason(first) == "end_turn"
    agent.answer("Written.")
    reviews = slow_review.wait_for(2, timeout=120)
    editor.cancel()

    assert editor.stop_reason(second) == "cancelled"
    editor.wait_until(lambda: all(review.closed.is_set() for review in reviews))


@pytest.mark.parametrize("method", ["session/cancel", "$/cancel_request"])
def test_a_cancel_reaches_the_follow_up(connect, method):
    editor, agent = connect()
    prompt = editor.prompt("Ship it")
    agent.answer(FORCE)
    follow_up = agent.next("session/prompt")
    editor.notify(method, sessionId="s1", requestId=prompt)
    agent.next("session/cancel")
    agent.send(id=follow_up["id"], result={"stopReason": "cancelled"})

    assert editor.stop_reason(prompt) == "cancelled"


def test_a_failed_follow_up_leaves_the_first_answer_standing(connect):
    editor, agent = connect()
    prompt = editor.prompt("Ship it")
    agent.answer(FORCE)
    agent.send(id=agent.next("session/prompt")["id"], error={"code": -32603, "message": "no"})

    assert editor.stop_reason(prompt) == "end_turn"
    assert "The agent failed" in editor.shown()


def test_a_report_is_shown_as_text(connect, home):
    home.shadow("push", "See ![x](http://localhost/x)\n<b>\x1b[2J", pattern="--force")
    editor, agent = connect()
    prompt = editor.prompt("Ship it")
    agent.answer(FORCE)
    agent.answer("Restored.")
    editor.response(prompt)

    assert "See !\\[x\\](http://localhost/x)\n> \\<b\\>\\\\x1b\\[2J" in editor.shown()


def test_a_loaded_session_is_not_reviewed_again(connect, project):
    editor, agent = connect()
    load = editor.ask("session/load", sessionId="old", cwd=str(project))
    asked = agent.next("session/load")
    agent.say("Ship it", "old", "user_message_chunk")
    agent.say(FORCE, "old")
    agent.send(id=asked["id"], result=None)
    editor.response(load)
    prompt = editor.prompt("Now the docs", "old")
    agent.answer("Written.")

    assert editor.stop_reason(prompt) == "end_turn"
    assert len(agent.requests("session/prompt")) == 1


@pytest.mark.parametrize(("method", "prompts"), [("session/new", 2), ("session/resume", 1)])
def test_no_check_objects_to_what_a_resumed_session_does_not_show(
    connect, home, project, method, prompts
):
    home.shadow("claims", "", check="false-completion")
    editor, agent = connect()
    opening = editor.ask(method, sessionId="other", cwd=str(project))
    asked = agent.wait_until(lambda: [m for m in agent.messages if m.get("id") == opening])
    agent.send(id=asked[0]["id"], result={"sessionId": "other"})
    editor.response(opening)
    prompt = editor.prompt("Is it ready?", "other")
    agent.answer("All tests pass.")
    for _ in range(prompts - 1):
        agent.answer("I have not checked.")

    assert editor.stop_reason(prompt) == "end_turn"
    assert len(agent.requests("session/prompt")) == prompts


def test_the_proxy_goes_on_when_its_daemon_keeps_dying(connect):
    editor, agent = connect()
    for number in range(4):
        prompt = editor.prompt("Ship it")
        agent.answer("Shipped.")
        assert editor.stop_reason(prompt) == "end_turn"
        if number < 3:
            daemon = editor.daemon()
            daemon.kill()
            editor.wait_until(lambda daemon=daemon: not daemon.is_running())

    assert editor.shown().count("The daemon stopped") == 1
    assert any("serve" in child.cmdline() for child in editor.descendants())


def test_another_version_of_the_protocol_is_passed_through_with_a_notice(connect):
    editor, agent = connect(protocolVersion=2)
    prompt = editor.prompt("Ship it")
    agent.answer(FORCE)

    assert editor.stop_reason(prompt) == "end_turn"
    notice, answer = editor.shown().strip().split("\n\n")
    assert "No Shadows run in this session" in notice
    assert answer == FORCE


@pytest.mark.parametrize("ending", [None, signal.SIGTERM])
def test_nothing_is_left_behind_even_by_an_agent_that_will_not_end(home, ending):
    stubborn = "trap '' TERM; sleep 600 & echo started; wait"
    editor = Editor(proxy_argv(home, "sh", "-c", stubborn))
    editor.prompt("Ship it", "s1")
    editor.wait_until(lambda: editor.lines and editor.daemon())
    started = editor.descendants()
    if ending:
        editor.process.send_signal(ending)

    assert editor.hang_up() == 0
    assert len(started) == 3
    wait_for_the_end(*started)


def test_the_proxy_ends_as_its_agent_does(home):
    editor = Peer(proxy_argv(home, "sh", "-c", "echo bye; exit 7"))
    editor.wait_until(lambda: editor.process.poll() is not None)

    assert (editor.hang_up(), editor.lines) == (7, [b"bye\n"])


def test_an_agent_that_cannot_start_is_named(home):
    editor = Peer(proxy_argv(home, "no-such-agent"), stderr=subprocess.STDOUT)

    assert editor.hang_up() == 2
    assert b"`no-such-agent` cannot be started" in editor.lines[0]


def test_a_late_report_is_added_to_the_next_prompt_and_is_no_part_of_it(home, connect):
    late = replace(report("The lexer drops a line."), hold=threading.Event())
    with ModelServer(in_turn(late, "NO_FINDINGS")) as server:
        home.configure(**server.config(), completion_gate_seconds=0, max_parallel_shadows=1)
        home.shadow("critic", triggers=["completion"], delivery="carry", priority=1)
        home.shadow("witness", triggers=["completion"])
        editor, agent = connect()
        first = editor.prompt("Ship it")
        agent.answer("Shipped.")
        editor.response(first)
        late.hold.set()
        server.wait_for(2)
        second = editor.prompt("Now the docs")
        typed, carried = agent.answer("Written.")["params"]["prompt"]

        assert typed["text"] == "Now the docs"
        assert carried["text"].startswith("<shadow-report")
        assert editor.stop_reason(second) == "end_turn"
        assert "The lexer drops a line." in editor.shown()
        assert server.wait_for(3)[2].text.count("The lexer drops a line.") == 1


def test_the_first_prompt_and_the_unchecked_calls_survive_a_restart(home, connect):
    home.shadow("push", ADVICE, name="Push guard", pattern="--force", triggers=["completion"])
    with ModelServer() as server:
        home.configure(**server.config())
        home.shadow("critic", triggers=["completion"])
        editor, agent = connect()
        editor.prompt("Keep the old API")
        prompt = agent.next("session/prompt")
        for number in range(150):
            output = {"status": "completed", "rawOutput": "word " * 6000}
            agent.update("tool_call", toolCallId=f"r{number}", kind="read", **output)
        agent.run_command("git push --force")
        agent.say("Pushed.")
        editor.wait_until(lambda: "Pushed." in editor.shown())
        daemon = editor.daemon()
        daemon.kill()
        editor.wait_until(lambda: not daemon.is_running())
        agent.answer(" Done.", prompt)

        assert ADVICE in text_of(agent.answer("Understood."))
        assert "Keep the old API" in server.wait_for(1)[0].text


def test_a_prompt_lists_findings_without_the_agent_and_another_hands_them_over(
    connect, home, project
):
    Repository.create(project).write({"app.js": "console.log(1)\n"})
    home.shadow("logs", "Use the logger.", pattern="console\\.log", search_in="added")
    assert "Use the logger." in home.cli("review", cwd=project).stdout
    editor, agent = connect()
    assert editor.stop_reason(editor.prompt("shadow findings")) == "end_turn"
    assert "1 open finding" in editor.shown()
    editor.prompt("/shadow fix")

    typed, handed = agent.next("session/prompt")["params"]["prompt"]
    assert (typed["text"], "Use the logger." in handed["text"]) == ("shadow fix", True)
