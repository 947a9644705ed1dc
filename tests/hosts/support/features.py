"""Scenarios for the adapters that hold the daemon and follow their host's conversation."""

import json
import re
import threading
from dataclasses import replace

from tests.hosts.support.host import TASK
from tests.hosts.support.reviews import after_a_thought, make_project
from tests.hosts.support.scenarios import ADVICE, SILENCE, in_turn, object_to_answers, the_daemon
from tests.support.model_server import HttpError, call, report, stall

NEW_SHADOW = {
    "action": "create_shadow",
    "id": "typos",
    "fields": {"triggers": ["completion"]},
    "body": "Look for typos.",
}
PREPARATION = {"suggestions": ["skill:grammar"], "actions": [{"tool": "read", "path": "parser.py"}]}


def watch_answers(host):
    host.add_shadow("critic", in_turn(SILENCE), triggers=["completion"])


def ask(host, prompt, answer):
    """One exchange in the terminal. Returns the request of its review."""
    number = len(host.requests("critic")) + 1
    host.agent = in_turn(answer)
    host.terminal.submit(prompt)
    host.terminal.wait_for(answer)
    return host.wait_for_request(number, of="critic")


class Conversation:
    def test_a_resumed_session_is_reviewed_with_its_past(self, host):
        host.agent = in_turn(host.shell("echo one"), "All tidy.", "Tidier.", "Lexer done.")
        object_to_answers(host, ADVICE)
        host.run()
        host.finish(host.sandbox.start(*host.headless_argv("Now the lexer"), "--continue"))

        review = host.requests("critic")[-1].text
        for text in (TASK, "echo one", "All tidy.", ADVICE, "Now the lexer", "Lexer done."):
            assert review.count(text) == 1, text

    def test_a_compaction_replaces_the_past_with_its_summary(self, host):
        host.add_shadow(
            "critic", in_turn(SILENCE), triggers=["completion"], capture="since-compaction"
        )
        terminal = host.open_terminal()
        ask(host, TASK, "All tidy.")
        ask(host, "Now the lexer", "Lexer done.")
        host.side = lambda request: "<summary>Parser and lexer are finished.</summary>"
        terminal.submit("/compact")
        host.wait_for_compaction()
        review = ask(host, "Now the docs", "Docs done.").text

        assert "Parser and lexer are finished." in review
        assert "All tidy." not in review

    def test_a_branch_leaves_the_abandoned_turns_out(self, host):
        watch_answers(host)
        host.open_terminal()
        ask(host, TASK, "All tidy.")
        ask(host, "Now the lexer", "Lexer done.")
        host.undo_last_prompt("Now the lexer")
        review = ask(host, " and the docs", "Docs done.").text

        assert "All tidy." in review
        assert "Lexer done." not in review

    def test_a_new_session_starts_with_a_clean_record(self, host):
        watch_answers(host)
        terminal = host.open_terminal()
        ask(host, TASK, "All tidy.")
        terminal.submit(host.new_session)
        host.wait_until(lambda: "All tidy." not in terminal.screen(), "a clear screen")
        terminal.wait_for(host.ready)

        assert "All tidy." not in ask(host, "Now the lexer", "Lexer done.").text
        assert len(host.sandbox.daemons()) == 1

    def test_the_shadow_command_pauses_and_a_broken_definition_is_told_of(self, host):
        watch_answers(host)
        host.sandbox.write(host.sandbox.shadowd_home / "broken.md", "---\ntriggers: [\n---\nHi")
        terminal = host.open_terminal()
        ask(host, TASK, "All tidy.")
        terminal.wait_for("YAML")
        terminal.submit("/shadow pause")

        host.wait_until(lambda: "paused" in terminal.screen().lower(), "the command's answer")
        assert len(host.requests()) == 1


class Extras:
    """What Pi and Claude Code offer beyond the other hosts."""

    def test_an_inherited_model_is_asked_over_the_hosts_connection(self, host):
        host.set_config(providers=None, default_shadow_model=None)
        host.sandbox.write(host.sandbox.project / "parser.py", "lines.pop()\n")
        look = replace(call("read", path="parser.py"), thinking="Let me look.")
        host.add_shadow("critic", in_turn(look, report(ADVICE), SILENCE), triggers=["completion"])
        host.run()

        first, second = host.requests("critic")[:2]
        main = host.requests()[0]
        assert (first.model, first.headers["user-agent"]) == (
            main.model,
            main.headers["user-agent"],
        )
        assert "lines.pop()" in second.tool_results[0]
        marks = [request.raw.count(b"cache_control") for request in (first, second)]
        assert marks == ([2, 3] if first.api == "anthropic" else [0, 0])
        assert "Let me look." in json.dumps(second.messages)
        assert ADVICE in host.requests()[1].text

    def test_the_indicator_counts_and_a_new_prompt_withdraws_the_model_call(self, host):
        host.set_config(providers=None, default_shadow_model=None)
        late = replace(report(ADVICE), hold=threading.Event())
        host.add_shadow("critic", in_turn(late, SILENCE), triggers=["completion"])
        terminal = host.open_terminal()
        review = ask(host, TASK, "All tidy.")
        terminal.wait_for("🐙 1")
        terminal.submit("Now the lexer")

        host.wait_until(review.closed.is_set, "the model call's cancellation")

    def test_a_clean_review_and_a_failed_one_each_leave_their_line(self, host):
        host.sandbox.write(host.sandbox.project / "mend.sh", "sleep 1; echo pass >>stats.py\n")
        make_project(host)
        priced = host.server.provider(models={"m": {"price": {"input": 10, "output": 10}}})
        host.set_config(providers={"mock": priced}, default_shadow_model="mock/m")
        fields = {"triggers": ["completion"], "sees": ["changes"], "when_changed": ["*.py"]}
        host.add_shadow("critic", in_turn(SILENCE), **fields)
        host.agent = after_a_thought(host.shell("sh simplify.sh"), "Simplified.")
        terminal = host.open_terminal()
        terminal.submit(TASK)
        clean = terminal.wait_for("🐙 reviewed stats.py · no findings · $0.0011")

        host.shadows["critic"] = lambda request: HttpError(400)
        host.agent = in_turn(host.shell("sh mend.sh"), "Extended.")
        terminal.submit("Now extend it")
        failed = terminal.wait_for("not reviewed: critic failed (provider error)")

        assert "⚠ shadowd" not in clean + failed
        assert not any("no findings" in request.text for request in host.requests())

    def test_a_report_is_answered_by_the_id_on_the_screen(self, host):
        host.add_shadow(
            "critic",
            lambda request: report(ADVICE),
            triggers=["completion"],
            final_response_rounds=1,
        )
        host.agent = in_turn("All tidy.", "It is meant so.", "Lexer done.")
        terminal = host.open_terminal()
        terminal.submit(TASK)
        terminal.wait_for("It is meant so.")
        short_id = re.search(r"feedback (r-\w+) useful", terminal.wait_for("useful|wrong"))[1]
        terminal.submit(f"/shadow feedback {short_id} wrong --why It is by design")
        terminal.wait_for("now go to the inbox")
        terminal.submit("Now the lexer")
        terminal.wait_for("in the inbox")

        assert "It is by design" in host.requests("critic")[1].text
        assert len(host.requests()) == 3

    def test_an_interrupt_cuts_a_gate_short(self, host):
        host.set_config(completion_gate_seconds=60)
        late = replace(report(ADVICE), hold=threading.Event())
        script = in_turn(late, SILENCE)
        host.add_shadow("critic", script, triggers=["completion"], completion_gate=True)
        terminal = host.open_terminal()
        review = ask(host, TASK, "All tidy.")
        host.interrupt(terminal)
        host.wait_until(review.closed.is_set, "the review's cancellation")
        ask(host, "Now the lexer", "Lexer done.")

        assert [ADVICE in request.text for request in host.requests()] == [False, False]

    def test_a_restarted_daemon_survives_an_interrupt(self, host):
        watch_answers(host)
        terminal = host.open_terminal()
        ask(host, TASK, "All tidy.")
        the_daemon(host).kill()
        terminal.wait_for(host.notice)
        host.agent = in_turn(stall())
        terminal.submit("Now the lexer")
        interrupted = host.wait_for_request(2)
        restarted = the_daemon(host)
        host.interrupt(terminal)
        host.wait_until(interrupted.closed.is_set, "the interrupt")

        assert "All tidy." in ask(host, " and the docs", "Docs done.").text
        assert host.sandbox.daemons() == [restarted]

    def test_a_report_in_the_inbox_reaches_the_agent_when_the_person_sends_it(self, host):
        object_to_answers(host, ADVICE, delivery="notify")
        terminal = host.open_terminal()
        ask(host, TASK, "All tidy.")
        terminal.wait_for("✉")
        terminal.submit("/shadow inbox")
        report_id = re.search(r"\br-[0-9a-f]{8,}", terminal.wait_for(ADVICE))[0]
        assert len(host.requests()) == 1
        terminal.submit(f"/shadow send {report_id}")

        assert ADVICE in host.wait_for_request(2).text

    def test_a_change_is_refused_when_no_person_is_present(self, host):
        host.agent = in_turn(call(host.own_tool("manage_shadows"), **NEW_SHADOW), "No luck.")
        host.run()

        assert "none is present" in host.requests()[1].tool_results[0]
        assert not (host.sandbox.shadowd_home / "typos.md").exists()

    def test_a_change_is_written_once_the_person_has_seen_its_diff(self, host):
        path = host.sandbox.shadowd_home / "typos.md"
        host.agent = in_turn(call(host.own_tool("manage_shadows"), **NEW_SHADOW), "Created it.")
        terminal = host.open_terminal()
        terminal.submit("/shadow add one that finds misspellings")
        terminal.wait_for("+Look for typos.")
        assert "finds misspellings" in host.requests()[0].text
        assert not path.exists()
        host.approve()

        terminal.wait_for("Created it.")
        assert "Look for typos." in path.read_text()

    def test_a_prepared_file_and_a_suggested_skill_are_in_the_first_request_once(self, host):
        add_skill(host)
        host.sandbox.write(host.sandbox.project / "parser.py", "lines.pop()  # the culprit\n")
        host.set_config(discovery={"capability_prediction": True, "action_prediction": True})
        host.side = lambda request: json.dumps(PREPARATION)
        host.agent = in_turn(host.shell("echo one"), "All tidy.")
        host.run()

        for request in host.requests():
            assert request.text.count("# the culprit") == 1
            assert request.text.count("skill:grammar") == 1

    def test_the_agent_can_search_its_skills(self, host):
        add_skill(host)
        host.agent = in_turn(call(host.own_tool("tool_search"), query="skill:grammar"), "Found.")
        host.run()

        assert "Rewrites ambiguous productions" in host.requests()[1].tool_results[0]


def add_skill(host):
    text = "---\nname: grammar\ndescription: Rewrites ambiguous productions\n---\nBe careful.\n"
    host.sandbox.write(host.skills / "grammar" / "SKILL.md", text)
