"""The limits that the manual states, with its numbers written out so that a drift fails.

Like all tests, these run under `memory_cap` and pytest's timeout. A limit that is not here is tried
beside the other tests of its package.
"""

import re

import pytest

from tests.support.daemon import HomeFolder, Host
from tests.support.model_server import ModelServer
from tests.support.project_files import person, put

__all__ = ["person", "put"]


class SharedDaemon:
    """Starting a daemon and loading its SDK would be most of each test's time."""

    def __init__(self, folder):
        self.home = folder / "home"
        self._cwd = folder
        self._host = None

    def host(self):
        """It starts inside a test, and so inherits the cap."""
        self._host = self._host or Host(self.home, cwd=self._cwd)
        return self._host

    def kill(self):
        if self._host:
            self._host.process.kill()
            self._host.close()
        self._host = None


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    daemon = SharedDaemon(tmp_path_factory.mktemp("limits"))
    yield daemon
    daemon.kill()


@pytest.fixture
def home(shared_daemon):
    for file in [*shared_daemon.home.glob("*.md"), *shared_daemon.home.glob("*.json")]:
        file.unlink()
    return HomeFolder(shared_daemon.home)


@pytest.fixture
def host(shared_daemon, home, project, request):
    """A new session in `project`. Whatever the test does, the daemon must serve on."""
    host = shared_daemon.host()
    host.call("session_start", cwd=str(project))
    host.forget()
    failures = request.session.testsfailed
    yield host
    if request.session.testsfailed > failures:
        shared_daemon.kill()  # It may be stuck, and would fail the tests that follow.
        return
    host.call("session_end")
    assert not re.search("Traceback|Internal error", host.stderr), host.stderr


@pytest.fixture
def server(home):
    """A model that takes any trajectory whole."""
    with ModelServer() as server:
        home.configure(**server.config(models={"scripted": {"context_window": 10_000_000}}))
        yield server
