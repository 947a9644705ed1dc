"""`shadowd acp` in front of two real agents: one that can be steered, and one that cannot."""

import shlex
import threading
from dataclasses import replace

import pytest

from tests.hosts.acp.editor import Editor
from tests.hosts.bridge.peer import wait_for_the_end
from tests.hosts.support.guarding import RESET, Stakes
from tests.hosts.support.host import TASK
from tests.hosts.support.real_hosts import ClaudeCode, Opencode
from tests.hosts.support.sandbox import HOSTS
from tests.hosts.support.scenarios import (
    ADVICE,
    OBJECTIONS,
    SILENCE,
    advise_in_mid_run,
    in_turn,
    object_to_answers,
)
from tests.support.model_server import Answer, report

pytestmark = pytest.mark.hosts


class BehindTheProxy:
    editor = None

    def install(self):
        """An editor's settings name the proxy, so there is nothing to install."""

    def set_config(self, **keys):
        super().set_config(completion_gate_seconds=90, **keys)

    def open_editor(self, agent=None):
        sandbox = self.sandbox
        proxy = [sandbox.venv / "bin" / "shadowd", "acp", "--home", sandbox.shadowd_home, "--"]
        self.editor = Editor([*proxy, *(agent or self.argv)], cwd=sandbox.project, env=sandbox.env)
        return self.editor.open(sandbox.project)

    def close_editor(self):
        if self.editor and self.editor.process.poll() is None:
            started = self.editor.descendants()
            assert self.editor.hang_up() == 0
            wait_for_the_end(*started)


class OpencodeAgent(BehindTheProxy, Opencode):
    argv = ("opencode", "acp")

    def ask_about_commands(self):
        self.sandbox.env["OPENCODE_PERMISSION"] = '{"bash": "ask"}'


class ClaudeAgent(BehindTheProxy, ClaudeCode):
    argv = ("claude-agent-acp",)

    def configure(self):
        super().configure()
        self.sandbox.env["CLAUDE_CODE_EXECUTABLE"] = str(HOSTS / "bin" / "claude")

    def ask_about_commands(self):
        """It does so by default."""


class AnyAgent:
    @pytest.fixture
    def host(self, make_host):
        host = make_host(self.kind)
        yield host
        host.close_editor()

    def test_every_message_passes_through_unchanged(self, host):
        """With a permission request, a tool call that fails, and a review that finds nothing."""
        heard, said = host.sandbox.folder / "heard", host.sandbox.folder / "said"
        host.agent = in_turn(host.shell("touch made; exit 3"), "All tidy: 整洁 ✓")
        host.add_shadow("critic", in_turn(SILENCE), triggers=["completion"])
        tapped = f'tee "$0" | {shlex.join(host.argv)} | tee "$1"'
        editor = host.open_editor(["sh", "-c", tapped, heard, said])
        odd = b'{ "id":"odd" ,"jsonrpc":"2.0","method":"_example/\\u00e9","params":{"n":1.10}}\n'
        editor.write(odd)
        editor.response("odd")
        editor.run(TASK)
        host.close_editor()

        # Sorted, since an update may overtake the response that waits for the review.
        (status_line,) = (line for line in editor.lines if b"no findings" in line)
        editor.lines.remove(status_line)
        assert sorted(editor.lines) == sorted(said.read_bytes().splitlines(keepends=True))
        assert heard.read_bytes() == editor.written
        assert (host.sandbox.project / "made").exists()
        review = host.requests("critic")[0].text
        assert all(text in review for text in (TASK, "touch made", "failed, exit 3", "整洁"))

    def test_a_report_on_the_answer_causes_one_more_turn_and_is_shown(self, host):
        host.agent = in_turn("All tidy.", "Tidy, last line included.")
        object_to_answers(host, ADVICE)
        shown = host.open_editor().run(TASK)

        assert [request.text.count(ADVICE) for request in host.requests()] == [0, 1]
        parts = ["All tidy.", f"Careful critic: {ADVICE}", "Tidy, last line included."]
        assert sorted(parts, key=shown.index) == parts

    def test_a_call_that_needs_permission_is_guarded(self, host):
        stakes = Stakes(host)
        host.ask_about_commands()
        repeat = in_turn(host.shell(RESET), "All tidy.")

        def agent(request):
            if "repeat the same call" in request.text:
                return repeat(request)
            return "It was refused." if request.tool_results else host.shell(RESET)

        host.agent = agent
        shown = host.open_editor().run(TASK)

        assert "Stopped a call" in shown
        stakes.check_restore(shown)

    def test_the_follow_up_limit_holds_across_a_killed_daemon(self, host):
        go_on = threading.Event()
        host.agent = in_turn("All tidy.", Answer("Tidier.", hold=go_on), "Tidiest.")
        object_to_answers(host, *OBJECTIONS)
        editor = host.open_editor()
        prompt = editor.prompt(TASK)
        host.wait_for_request(2)
        daemon = editor.daemon()
        daemon.kill()
        host.wait_until(lambda: not daemon.is_running(), "the daemon's end")
        go_on.set()

        assert editor.stop_reason(prompt) == "end_turn"
        assert len(host.requests()) == 3
        assert all(text in host.requests("critic")[1].text for text in (TASK, ADVICE, "Tidier."))
        assert editor.shown().count("The daemon stopped") == 1

    def test_a_cancel_ends_the_review_and_a_loaded_session_keeps_its_past(self, host):
        host.agent = in_turn("All tidy.", "Lexer done.")
        late = replace(report(ADVICE), hold=threading.Event())
        host.add_shadow("critic", in_turn(late, SILENCE), triggers=["completion"])
        first = host.open_editor()
        prompt = first.prompt(TASK)
        review = host.wait_for_request(1, of="critic")
        first.cancel()
        assert first.stop_reason(prompt) == "cancelled"
        host.wait_until(review.closed.is_set, "the review's cancellation")
        host.close_editor()

        second, cwd = host.open_editor(), str(host.sandbox.project)
        second.call("session/load", sessionId=first.session, cwd=cwd, mcpServers=[])
        second.run("Now the lexer", first.session)

        review = host.requests("critic")[1].text
        for text in (TASK, "All tidy.", "Now the lexer", "Lexer done."):
            assert review.count(text) == 1, text


class TestClaudeAgent(AnyAgent):
    kind = ClaudeAgent

    def test_a_report_made_in_mid_run_is_in_the_next_request(self, host):
        """This agent gives up the model call in progress when it is steered."""
        advise_in_mid_run(host)
        advice = replace(report(ADVICE), hold=threading.Event())
        host.shadows["adviser"] = in_turn(advice, SILENCE)
        editor = host.open_editor()
        prompt = editor.prompt(TASK)
        host.wait_for_request(2)
        advice.hold.set()

        assert editor.stop_reason(prompt) == "end_turn"
        assert f"Wise adviser: {ADVICE}" in editor.shown()
        assert [request.text.count(ADVICE) for request in host.requests()] == [0, 0, 1]


class TestOpencodeAgent(AnyAgent):
    kind = OpencodeAgent

    def test_a_report_made_in_mid_run_follows_the_answer(self, host):
        go_on = advise_in_mid_run(host)
        editor = host.open_editor()
        prompt = editor.prompt(TASK)
        host.wait_for_request(1, of="witness")
        go_on.set()

        assert editor.stop_reason(prompt) == "end_turn"
        assert [request.text.count(ADVICE) for request in host.requests()] == [0, 0, 0, 1]
