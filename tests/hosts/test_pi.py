import json

import pytest

from tests.hosts.support import features, findings, guarding, reviews, scenarios
from tests.hosts.support.real_hosts import Pi
from tests.support.model_server import call

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(make_host):
    return make_host(Pi)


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


def test_shadows_see_the_calls_that_a_codemode_script_makes(host):
    script = 'await tools.bash({command: ["exit", "7"].join(" ")}); return "ran";'
    host.agent = scenarios.in_turn(call("codemode", code=script), "All tidy.")
    features.watch_answers(host)
    host.finish(host.sandbox.start(*host.headless_argv("Try it"), "--tools", "+codemode"))

    [review] = host.requests("critic")
    assert review.text.count('"exit 7"') == 1
    assert "failed, exit 7" in review.text


def test_the_blocks_that_shadows_share_are_marked_for_anthropics_cache(host):
    path = host.sandbox.home / ".pi" / "agent" / "models.json"
    models = json.loads(path.read_text())
    models["providers"]["scripted"] |= {"api": "anthropic-messages", "baseUrl": host.server.url}
    host.sandbox.write(path, models)
    host.set_config(providers=None, default_shadow_model=None)
    features.watch_answers(host)
    host.run()

    *_, shared, own = host.requests("critic")[0].messages[0]["content"]
    assert "All tidy." in shared["text"]
    assert ("cache_control" in shared, "cache_control" in own) == (True, False)
