"""Fixtures for a project on disk, and a home folder with no git settings or skills in it."""

import pytest


@pytest.fixture(autouse=True)
def person(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "person"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return tmp_path / "person"


@pytest.fixture
def put(project):
    def put(files):
        for name, content in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return put
