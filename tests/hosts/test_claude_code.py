import pytest

from tests.hosts.support import features, scenarios
from tests.hosts.support.real_hosts import ClaudeCode

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(make_host):
    return make_host(ClaudeCode)


class TestHeadless(scenarios.Delivery, scenarios.Failures, scenarios.Restart):
    pass


class TestTerminal(scenarios.InTheTerminal, scenarios.PromptInMidRun):
    pass


class TestFeatures(features.Conversation, features.Extras):
    pass
