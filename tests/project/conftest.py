import os

import pytest

from tests.support.repository import Repository
from tests.support.tracking import CODE, Session


@pytest.fixture(autouse=True)
def _no_settings_of_this_user(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def repo(project):
    return Repository.create(project, {"a.py": CODE, "b.py": "b = 1\n"})


@pytest.fixture
def track(home):
    """Opens a session on a folder, with its first prompt."""

    def start(folder, *, prompt=True):
        session = Session(folder, home.path)
        if prompt:
            session.prompt()
        return session

    return start
