import pytest

from shadowd.domain.host import AgentEnvironment
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def project(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/calc.py").write_text("def add(a, b):\n    return a - b\nx = 1\n")
    return AgentEnvironment(
        cwd=str(tmp_path), system_prompt="Always run the linter before you answer."
    )
