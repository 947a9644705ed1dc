import shlex
import sys
import threading
from dataclasses import replace

import pytest

from tests.hosts.support import features, findings, guarding, reviews, scenarios
from tests.hosts.support.host import TASK
from tests.hosts.support.real_hosts import ClaudeCode
from tests.hosts.support.scenarios import ADVICE, SILENCE, in_turn
from tests.support.model_server import Answer, Call, call, report, stall

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(make_host):
    return make_host(ClaudeCode)


class TestHeadless(scenarios.Delivery, scenarios.Failures, scenarios.Restart):
    pass


class TestTerminal(scenarios.InTheTerminal, scenarios.PromptInMidRun):
    pass


class TestGuard(guarding.Guarding, guarding.Pushing):
    pass


class TestReviews(reviews.Starter, reviews.NamedModel, reviews.Command):
    pass


class TestFindings(findings.Findings):
    pass


class TestFeatures(features.Conversation, features.Extras):
    pass


def test_the_tests_run_in_the_work_tree_that_the_agent_entered(host):
    reviews.make_project(host)
    host.add_shadow("tests", None, command=shlex.join([sys.executable, "-B", "check_stats.py"]))
    work = call("EnterWorktree", name="fix"), host.shell("sh simplify.sh")
    host.agent = in_turn(*work, "Finished.", "I see.")
    host.run()

    assert "ZeroDivisionError" in host.requests()[-1].text
    assert (host.sandbox.project / "stats.py").read_text() == reviews.BEFORE


def test_a_shadows_host_tool_passes_the_persons_permission_rules(host):
    calls = [Call("Bash", {"command": command}) for command in ("echo granted", "touch refused")]
    script = in_turn(Answer(calls=calls), SILENCE)
    host.add_shadow("critic", script, triggers=["completion"], tools=["Bash"])
    host.run()

    allowed, refused = host.requests("critic")[1].tool_results
    assert "granted" in allowed
    assert "Not allowed" in refused
    assert not (host.sandbox.project / "refused").exists()
    assert len(host.requests()) == 1


def test_a_rule_of_the_persons_still_governs_shadowds_own_tools(host):
    tool = host.own_tool("manage_shadows")
    host.agent = in_turn(call(tool, action="get_config"), "No luck.")
    rule = f'{{"permissions": {{"ask": ["{tool}"]}}}}'
    host.finish(host.sandbox.start(*host.headless_argv("Look"), "--settings", rule))

    assert "max_follow_ups" not in host.requests()[1].tool_results[0]


def test_a_review_may_outlast_the_time_that_claude_code_gives_a_hook(host):
    """That is ten seconds, or forty on some builds."""
    slow = replace(report(ADVICE), hold=threading.Event())
    host.add_shadow("critic", in_turn(slow, SILENCE), triggers=["completion"])
    child = host.start()
    review = host.wait_for_request(1, of="critic")
    assert not review.closed.wait(42)
    slow.hold.set()
    host.finish(child)

    assert ADVICE in host.requests()[1].text


def test_a_prompt_queued_before_an_interrupt_is_still_reviewed(host):
    features.watch_answers(host)
    host.agent = in_turn(stall(), "Lexer done.")
    terminal = host.open_terminal()
    terminal.submit(TASK)
    host.wait_for_request(1)
    terminal.submit("Now the lexer")
    terminal.wait_for("queued")
    host.interrupt(terminal)

    assert "Lexer done." in host.wait_for_request(1, of="critic").text


def test_a_call_is_judged_in_the_folder_that_the_agents_shell_has_moved_to(host):
    host.sandbox.write(host.sandbox.project / "api" / "client.py", "generated")
    host.add_shadow("generated", None, triggers=["before_tool"], paths=["api/*"])
    host.stop_asking()
    host.agent = in_turn(host.shell("cd api"), host.shell("echo 1 >client.py"), "No luck.")
    host.run()

    assert (host.sandbox.project / "api" / "client.py").read_text() == "generated"
