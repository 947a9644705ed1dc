import json
import shlex

import pytest
from click.testing import CliRunner

from shadowd.cli.main import main
from shadowd.definitions.changes import ChangeProposals
from shadowd.definitions.consent import Consent
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "home"
    folder.mkdir()
    return folder


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "project"
    (folder / ".git").mkdir(parents=True)
    return folder


@pytest.fixture
def layer(project):
    folder = project / ".shadowd"
    folder.mkdir()
    return folder


@pytest.fixture
def library(home):
    return Library(Home.locate(home))


@pytest.fixture
def changes(library):
    return ChangeProposals(library)


@pytest.fixture
def trust(library):
    def record(layer):
        Consent.load(library.home).trusting(library.layer_snapshot(str(layer))).save(library.home)

    return record


@pytest.fixture
def define(home):
    def write(name, fields="", body="Look.", folder=home):
        path = folder / f"{name}.md"
        path.write_bytes(f"---\n{fields}\n---\n{body}\n".encode())
        return path

    return write


@pytest.fixture
def shadowd(home, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("SHADOWD_HOME", str(home))

    def run(line, exit_code=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return run
