"""What must hold in every host. A test class inherits these and has a `host` fixture."""

import threading
from dataclasses import replace

import pytest

from tests.hosts.support.host import TASK
from tests.support.model_server import Answer, report, stall

ADVICE = "The tokenizer drops the last line."
OBJECTIONS = [
    ADVICE,
    "Nobody ran the linter over those grammar changes.",
    "An empty input now raises where callers expect a list.",
    "Two public functions were renamed without any deprecation.",
    "Unicode escapes inside strings get decoded twice.",
]
SILENCE = "NO_FINDINGS"


def in_turn(*answers):
    """A script that gives these answers in order, and then repeats the last."""
    remaining = list(answers)
    return lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]


def object_to_answers(host, *contents, **fields):
    script = in_turn(*map(report, contents), SILENCE)
    host.add_shadow("critic", script, name="Careful critic", triggers=["completion"], **fields)


def advise_in_mid_run(host, witness=SILENCE):
    """The agent's second answer, a tool call, waits for the event that this returns.

    The witness shares one slot with the adviser, so its request shows that the advice is out.
    """
    go_on = threading.Event()
    second = replace(host.shell("echo two"), hold=go_on)
    host.agent = in_turn(host.shell("echo one"), second, "All tidy.")
    host.set_config(max_parallel_shadows=1)
    advice = in_turn(report(ADVICE), SILENCE)
    host.add_shadow("adviser", advice, name="Wise adviser", triggers=["tool_turn"], priority=1)
    host.add_shadow("witness", in_turn(witness, SILENCE), triggers=["tool_turn"])
    return go_on


def the_daemon(host):
    return host.wait_until(host.sandbox.daemons, "a daemon")[0]


def notices(host, done):
    return (done.stdout + done.stderr).count(host.notice)


class Delivery:
    def test_a_report_made_in_mid_run_is_in_the_next_request(self, host):
        go_on = advise_in_mid_run(host)
        child = host.start()
        witnessed = host.wait_for_request(1, of="witness")
        go_on.set()
        host.finish(child)

        assert TASK in witnessed.text
        assert "echo one" in witnessed.text
        assert [request.text.count(ADVICE) for request in host.requests()] == [0, 0, 1]

    def test_a_report_on_the_final_answer_causes_one_more_turn(self, host):
        host.agent = in_turn("All tidy.", "Tidy, last line included.")
        object_to_answers(host, ADVICE)
        done = host.run()

        assert [request.text.count(ADVICE) for request in host.requests()] == [0, 1]
        assert "Tidy, last line included." in done.stdout
        if host.prints_only_the_last_answer:
            assert "complete answer" in host.requests()[1].text
        else:
            assert "All tidy." in done.stdout
        assert notices(host, done) == 0

    def test_a_shadow_that_always_objects_stops_at_the_follow_up_limit(self, host):
        """An echo that opened an epoch would reset the limit."""
        object_to_answers(host, *OBJECTIONS)
        host.run()

        assert len(host.requests()) == 3
        assert OBJECTIONS[1] in host.requests()[2].text


class Failures:
    def test_the_agent_finishes_when_shadowd_is_missing(self, host):
        host.agent = in_turn(host.shell("echo one"), "All tidy.")
        host.sandbox.venv.unlink()
        done = host.run()

        assert "All tidy." in done.stdout
        assert notices(host, done) == 1

    @pytest.mark.parametrize("harm", ["kill", "suspend"])
    def test_the_agent_finishes_when_the_daemon_is_killed_or_frozen(self, host, harm):
        go_on = advise_in_mid_run(host)
        host.shadows["adviser"] = in_turn(SILENCE)
        child = host.start()
        host.wait_for_request(1, of="witness")
        getattr(the_daemon(host), harm)()
        go_on.set()
        done = host.finish(child)

        assert "All tidy." in done.stdout
        assert notices(host, done) == 1

    def test_the_daemon_does_not_outlive_a_killed_host(self, host):
        advise_in_mid_run(host, witness=stall())
        host.start()
        host.wait_for_request(1, of="witness")
        the_daemon(host).parent().kill()

        host.sandbox.wait_until_no_daemon()


class Restart:
    """For an adapter that owns its daemon."""

    def test_a_new_daemon_gets_the_history_and_takes_no_echo_for_a_prompt(self, host):
        go_on = threading.Event()
        host.agent = in_turn("All tidy.", Answer("Tidier.", hold=go_on), "Tidiest.")
        object_to_answers(host, *OBJECTIONS)
        child = host.start()
        host.wait_for_request(2)
        daemon = the_daemon(host)
        daemon.kill()
        host.wait_until(lambda: not daemon.is_running(), "the daemon's end")
        go_on.set()
        done = host.finish(child)

        assert len(host.requests()) == 3
        review = host.requests("critic")[1].text
        assert all(text in review for text in (TASK, "All tidy.", ADVICE, "Tidier."))
        assert notices(host, done) == 1


class InTheTerminal:
    def test_the_person_sees_a_steer_and_its_shadow(self, host):
        go_on = advise_in_mid_run(host)
        terminal = host.open_terminal()
        terminal.submit(TASK)
        host.wait_for_request(1, of="witness")
        go_on.set()

        terminal.wait_for(ADVICE)
        terminal.wait_for("Wise adviser")
        assert ADVICE in host.wait_for_request(3).text

    def test_the_person_sees_a_follow_up_and_its_shadow(self, host):
        host.agent = in_turn("All tidy.", "Tidy, last line included.")
        object_to_answers(host, ADVICE)
        terminal = host.open_terminal()
        terminal.submit(TASK)

        terminal.wait_for(ADVICE)
        terminal.wait_for("Careful critic")
        terminal.wait_for("Tidy, last line included.")
        assert [request.text.count(ADVICE) for request in host.requests()] == [0, 1]

    def test_a_new_prompt_cancels_the_review_of_the_last_answer(self, host):
        host.agent = in_turn("All tidy.", "Lexer done.")
        late = replace(report(ADVICE), hold=threading.Event())
        host.add_shadow("critic", in_turn(late, SILENCE), triggers=["completion"])
        terminal = host.open_terminal()
        terminal.submit(TASK)
        review = host.wait_for_request(1, of="critic")
        terminal.submit("Now the lexer")
        host.wait_until(review.closed.is_set, "the review's cancellation")
        late.hold.set()

        terminal.wait_for("Lexer done.")
        assert [ADVICE in request.text for request in host.requests()] == [False, False]

    def test_an_interrupt_discards_pending_advice(self, host):
        advise_in_mid_run(host, witness=stall())
        terminal = host.open_terminal()
        terminal.submit(TASK)
        witnessed = host.wait_for_request(1, of="witness")
        interrupted = host.wait_for_request(2)
        host.interrupt(terminal)
        host.wait_until(interrupted.closed.is_set, "the interrupt")
        host.wait_until(witnessed.closed.is_set, "the witness's cancellation")
        terminal.submit("Now the lexer")

        terminal.wait_for("All tidy.")
        assert "Now the lexer" in host.requests()[2].text
        assert not any(ADVICE in request.text for request in host.requests())


class PromptInMidRun:
    """For a host that tells of a prompt as it is typed, while the agent still works."""

    def test_a_prompt_typed_in_mid_run_discards_pending_advice(self, host):
        go_on = advise_in_mid_run(host, witness=stall())
        terminal = host.open_terminal()
        terminal.submit(TASK)
        witnessed = host.wait_for_request(1, of="witness")
        host.wait_for_request(2)
        terminal.submit("Now the lexer")
        host.wait_until(witnessed.closed.is_set, "the witness's cancellation")
        go_on.set()

        terminal.wait_for("All tidy.")
        assert not any(ADVICE in request.text for request in host.requests())
