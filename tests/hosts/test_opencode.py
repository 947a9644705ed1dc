import contextlib
import sqlite3
import time

import pytest

from tests.hosts.support import features, guarding, reviews, scenarios
from tests.hosts.support.real_hosts import Opencode
from tests.support.model_server import HttpError, stall

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(make_host):
    return make_host(Opencode)


class TestHeadless(scenarios.Delivery, scenarios.Failures, scenarios.Restart):
    pass


class TestTerminal(scenarios.InTheTerminal, scenarios.PromptInMidRun):
    pass


class TestGuard(guarding.Guarding):
    pass


class TestReviews(reviews.Starter, reviews.NamedModel):
    pass


class TestFeatures(features.Conversation):
    pass


def test_a_reviews_line_does_not_replace_a_warning(host):
    host.sandbox.write(host.sandbox.shadowd_home / "broken.md", "---\ntriggers: [\n---\nHi")
    host.add_shadow("critic", lambda request: HttpError(400), triggers=["completion"])
    terminal = host.open_terminal()
    features.ask(host, "Tidy the parser", "All tidy.")

    assert "YAML" in terminal.wait_for("not reviewed")


def test_a_headless_follow_up_refuses_what_would_need_permission(host):
    host.sandbox.write(host.sandbox.project / "opencode.json", {"permission": {"bash": "ask"}})
    host.agent = scenarios.in_turn("All tidy.", host.shell("touch refused"), "Tidier.")
    scenarios.object_to_answers(host, scenarios.ADVICE)
    host.run()

    assert scenarios.ADVICE in host.requests()[1].text
    assert not (host.sandbox.project / "refused").exists()


def test_a_new_prompt_withdraws_the_model_call_and_no_child_session_stays(host):
    host.set_config(providers=None, default_shadow_model=None)
    host.add_shadow("critic", scenarios.in_turn(stall()), triggers=["completion"])
    host.open_terminal()
    review = features.ask(host, "Tidy the parser", "All tidy.")
    host.agent = scenarios.in_turn(stall())
    host.terminal.submit("Now the lexer")
    host.wait_until(review.closed.is_set, "the model call's cancellation")

    def sessions():
        path = host.sandbox.home / ".local/share/opencode/opencode.db"
        with contextlib.closing(sqlite3.connect(path)) as db:
            return db.execute("SELECT count(*) FROM session").fetchone()[0]

    host.wait_until(lambda: sessions() == 1, "the child's deletion")
    assert review.tools == ["StructuredOutput"]


def test_a_review_that_is_under_way_when_a_headless_run_ends_still_arrives(host):
    def agent(request):
        if not request.tool_results:
            return host.shell("echo one")
        host.wait_for_request(1, of="critic")
        return "All tidy."

    def slowly(request):
        time.sleep(2)
        return reviews.use_tool(request, "report_to_main", content=scenarios.ADVICE)

    host.agent = agent
    host.set_config(providers=None, default_shadow_model=None)
    host.add_shadow("critic", slowly, triggers=["tool_turn"], delivery="wake")
    host.run()

    assert scenarios.ADVICE in host.requests()[2].text


def test_a_model_that_refuses_a_forced_tool_call_is_asked_for_json_in_words(host):
    def script(request):
        if request.body.get("tool_choice") == "required":
            return HttpError(400, "tool_choice is not supported.", "invalid_request_error")
        return reviews.use_tool(request, "report_to_main", content=scenarios.ADVICE)

    host.set_config(providers=None, default_shadow_model=None)
    host.add_shadow("critic", script, triggers=["completion"], final_response_rounds=1)
    host.run()

    assert [request.tools for request in host.requests("critic")] == [["StructuredOutput"], []]
    assert scenarios.ADVICE in host.requests()[1].text
