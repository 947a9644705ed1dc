import threading
from dataclasses import replace

import pytest

from tests.hosts.codex.real_codex import Codex
from tests.hosts.mcp.hook_scenarios import Hooks
from tests.hosts.support import findings, reviews
from tests.hosts.support.host import TASK
from tests.hosts.support.scenarios import ADVICE, SILENCE, in_turn, object_to_answers
from tests.support.model_server import report

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(make_host):
    return make_host(Codex)


class TestCodex(Hooks):
    def test_a_new_prompt_cancels_the_review_of_the_last_answer(self, host):
        """Codex keeps a prompt to itself while a hook runs, until Esc sends it."""
        host.agent = in_turn("All tidy.", "Lexer done.")
        late = replace(report(ADVICE), hold=threading.Event())
        host.add_shadow("critic", in_turn(late, SILENCE), triggers=["completion"])
        terminal = host.open_terminal()
        terminal.submit(TASK)
        review = host.wait_for_request(1, of="critic")
        terminal.submit("Now the lexer")
        terminal.wait_for("Messages to be submitted")
        host.interrupt(terminal)
        host.wait_until(review.closed.is_set, "the review's cancellation")

        terminal.wait_for("Lexer done.")
        assert [ADVICE in request.text for request in host.requests()] == [False, False]

    def test_the_agent_sees_neither_tool_nor_token_and_shadows_see_its_instructions(self, host):
        object_to_answers(host)
        host.run()

        [request] = host.requests()
        token = host.config_file.with_name("shadowd-token").read_bytes()
        assert b"mcp__shadowd" not in request.raw
        assert token not in request.raw
        assert request.text[:60] in host.requests("critic")[0].text

    def test_a_providers_key_reaches_the_daemon(self, host):
        host.set_config(**host.server.config(api_key_env="REVIEWER_KEY"))
        host.sandbox.env["REVIEWER_KEY"] = key = "made-up-" + "reviewer-key"
        host.sandbox.shadowd("install", "codex", "--yes")
        object_to_answers(host)
        host.run()

        assert host.requests("critic")[0].headers["authorization"] == f"Bearer {key}"


class TestReviews(reviews.Starter, reviews.NamedModel):
    pass


class TestFindings(findings.Findings):
    shadow = "shadow"

    @pytest.fixture
    def host(self, make_host):
        """Codex sends a question that is typed during a review once the hold has run out."""
        host = make_host(Codex)
        host.set_config(completion_gate_seconds=15)
        return host


class UnreviewedCodex(Codex):
    def install(self):
        self.told = self.sandbox.shadowd("install", "codex", "--yes").stdout


def test_install_asks_for_the_hook_review_until_it_is_done(make_host):
    host = make_host(UnreviewedCodex)
    assert "hooks need review" in host.told
    host.ready = "Hooks need review"
    terminal = host.open_terminal()
    terminal.press_until("2", lambda screen: "› 2. Trust all" in screen)
    terminal.press("Enter")
    host.wait_until(lambda: "trusted_hash" in host.config_file.read_text(), "the review")
    host.install()

    assert "review" not in host.told
    assert {hook["trustStatus"] for hook in host.hooks()} == {"trusted"}
