import pytest

from tests.support.repository import Repository
from tests.support.working import FILES, Working


@pytest.fixture
def repository(project):
    return Repository.create(project, FILES)


@pytest.fixture
def agent(spawn, repository):
    """Starts a daemon, once the test has written its Shadows."""
    return lambda *arguments, **options: Working(spawn(*arguments, **options), repository)
