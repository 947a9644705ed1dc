import json
from types import SimpleNamespace

import pytest

from tests.support.model_server import ModelServer
from tests.support.repository import Repository

CART = "def total(prices):\n    return sum(prices)\n"


@pytest.fixture
def repo(project):
    """On the branch `work`, which has nothing of its own yet."""
    repository = Repository.create(project, {"cart.py": CART})
    repository.git("checkout", "-q", "-b", "work")
    return repository


@pytest.fixture
def model(home):
    """Set `model.script` to what it should answer."""
    model = SimpleNamespace(script="NO_FINDINGS")

    def script(request):
        return model.script(request) if callable(model.script) else model.script

    with ModelServer(script) as server:
        home.configure(**server.config())
        model.server, model.requests = server, server.requests
        yield model


@pytest.fixture
def review(home, project):
    """The real command's result as JSON, with its exit code under `exit`."""

    def run(*arguments, cwd=project, **options):
        done = home.cli("review", "--yes", "--format", "json", *arguments, cwd=cwd, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert "Internal error" not in done.stderr, done.stderr
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode}

    return run
