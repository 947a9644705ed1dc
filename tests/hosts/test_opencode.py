import pytest

from tests.hosts.support import features, scenarios
from tests.hosts.support.real_hosts import Opencode

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(make_host):
    return make_host(Opencode)


class TestHeadless(scenarios.Delivery, scenarios.Failures, scenarios.Restart):
    pass


class TestTerminal(scenarios.InTheTerminal, scenarios.PromptInMidRun):
    pass


class TestFeatures(features.Conversation):
    pass


def test_a_headless_follow_up_refuses_what_would_need_permission(host):
    host.sandbox.write(host.sandbox.project / "opencode.json", {"permission": {"bash": "ask"}})
    host.agent = scenarios.in_turn("All tidy.", host.shell("touch refused"), "Tidier.")
    scenarios.object_to_answers(host, scenarios.ADVICE)
    host.run()

    assert scenarios.ADVICE in host.requests()[1].text
    assert not (host.sandbox.project / "refused").exists()
