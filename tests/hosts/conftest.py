import pytest

from tests.hosts.support.sandbox import Sandbox, install_wheel
from tests.support.model_server import ModelServer

pytest.register_assert_rewrite(
    "tests.hosts.support.scenarios",
    "tests.hosts.support.features",
    "tests.hosts.support.reviews",
    "tests.hosts.support.findings",
    "tests.hosts.support.guarding",
)


@pytest.fixture(scope="session")
def wheel_venv(tmp_path_factory):
    return install_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def make_host(tmp_path_factory, wheel_venv):
    """Call it with a subclass of `Host`: the result is configured and has shadowd installed."""
    sandbox = Sandbox(tmp_path_factory.mktemp("host"), wheel_venv)
    with ModelServer() as server:
        yield lambda kind: kind(sandbox, server)
        sandbox.close()
