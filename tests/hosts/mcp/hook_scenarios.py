"""What must hold in both hosts whose hooks call `shadowd mcp`."""

import threading
from dataclasses import replace

import pytest

from tests.hosts.bridge.peer import wait_for_the_end
from tests.hosts.support import guarding, scenarios
from tests.hosts.support.host import TASK
from tests.hosts.support.scenarios import (
    ADVICE,
    OBJECTIONS,
    SILENCE,
    advise_in_mid_run,
    in_turn,
    object_to_answers,
)
from tests.support.model_server import Answer, report, stall

NOTICE = "The daemon stopped"


class WithHooks:
    """For a `Host`."""

    def set_config(self, **keys):
        # A review that misses the hold goes to the inbox, and a busy machine is slow to make one.
        super().set_config(**{"completion_gate_seconds": 90} | keys)

    def process(self, command):
        def find():
            return next((p for p in self.sandbox.daemons() if command in p.info["cmdline"]), None)

        return self.wait_until(find, f"shadowd {command}")


class Hooks(scenarios.Delivery, scenarios.InTheTerminal, guarding.Guarding):
    def test_a_resumed_session_is_reviewed_with_its_past(self, host):
        host.agent = in_turn(host.shell("echo one; exit 3"), "All tidy.", "Tidier.", "Lexer done.")
        object_to_answers(host, ADVICE)
        host.run()
        host.finish(host.sandbox.start(*host.resume_argv("Now the lexer")))

        first, *_, last = (request.text for request in host.requests("critic"))
        assert "failed, exit 3" in first
        assert "failed, exit 3" in last
        for text in (TASK, "echo one", "All tidy.", ADVICE, "Now the lexer", "Lexer done."):
            assert last.count(text) == 1, text

    def test_a_late_report_goes_to_the_agent_with_the_next_prompt(self, host):
        host.agent = in_turn("All tidy.", "Lexer done.")
        late = replace(report(ADVICE), hold=threading.Event())
        fields = {"triggers": ["completion"], "delivery": "carry"}
        host.add_shadow("critic", in_turn(late, SILENCE), priority=1, **fields)
        host.set_config(completion_gate_seconds=0, max_parallel_shadows=1)
        host.add_shadow("witness", in_turn(SILENCE), **fields)
        terminal = host.open_terminal()
        terminal.submit(TASK)
        host.wait_for_request(1, of="critic")
        terminal.wait_for("All tidy.")
        late.hold.set()
        host.wait_for_request(1, of="witness")
        terminal.submit("Now the lexer")

        assert host.wait_for_request(2).text.count(ADVICE) == 1
        terminal.wait_for(ADVICE)
        review = host.wait_for_request(2, of="critic").text
        assert (review.count("Now the lexer"), review.count(ADVICE)) == (1, 1)

    def test_the_agent_finishes_when_shadowd_is_missing(self, host):
        host.agent = in_turn(host.shell("echo one"), "All tidy.")
        host.sandbox.venv.unlink()

        assert "All tidy." in host.run().stdout

    @pytest.mark.parametrize("harm", ["kill", "suspend"])
    def test_the_person_is_told_once_of_a_killed_or_frozen_daemon(self, host, harm):
        go_on = advise_in_mid_run(host)
        host.shadows["adviser"] = in_turn(SILENCE)
        terminal = host.open_terminal()
        terminal.submit(TASK)
        host.wait_for_request(1, of="witness")
        daemon = host.process("serve")
        getattr(daemon, harm)()
        go_on.set()

        terminal.wait_for("All tidy.")
        assert terminal.wait_for(NOTICE).count(NOTICE) == 1
        wait_for_the_end(daemon)

    @pytest.mark.parametrize("harm", ["kill", "suspend"])
    def test_the_agent_finishes_when_the_bridge_is_killed_or_frozen(self, host, harm):
        go_on = advise_in_mid_run(host)
        if harm == "suspend":
            # One more call would wait out its hook's 70 seconds.
            host.agent = in_turn(host.shell("echo one"), Answer("All tidy.", hold=go_on))
        child = host.start()
        host.wait_for_request(1, of="witness")
        getattr(host.process("mcp"), harm)()
        go_on.set()

        assert "All tidy." in host.finish(child).stdout

    def test_a_new_daemon_gets_the_history_and_takes_no_echo_for_a_prompt(self, host):
        go_on = threading.Event()
        host.agent = in_turn("All tidy.", Answer("Tidier.", hold=go_on), "Tidiest.")
        object_to_answers(host, *OBJECTIONS)
        child = host.start()
        host.wait_for_request(2)
        daemon = host.process("serve")
        daemon.kill()
        host.wait_until(lambda: not daemon.is_running(), "the daemon's end")
        go_on.set()
        host.finish(child)

        assert len(host.requests()) == 3
        review = host.requests("critic")[1].text
        assert all(text in review for text in (TASK, "All tidy.", ADVICE, "Tidier."))

    def test_nothing_outlives_a_killed_host(self, host):
        advise_in_mid_run(host, witness=stall())
        host.start()
        host.wait_for_request(1, of="witness")
        host.process("mcp").parent().kill()

        host.sandbox.wait_until_no_daemon()
