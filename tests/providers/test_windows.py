"""A model's context window, and servers that cut a prompt without an error."""

import json

import pytest

from shadowd.domain.config import Config
from shadowd.offline.replay.models import context_window
from shadowd.providers.host import HostModel
from tests.support.model_server import Answer, Tokens
from tests.support.repository import Repository


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("cli/claude/claude-sonnet-4-6", 1_000_000),
        ("cli/codex/gpt-5.6-sol", 272_000),
        ("cli/codex", 272_000),
        ("host/openai-codex/gpt-5.6-sol", 272_000),
        ("google/gemini-2.5-pro", 1_048_576),
    ],
)
def test_a_window_is_known_however_the_model_is_reached(name, window, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert context_window(name, Config()) == window


def test_the_hosts_model_has_its_listed_window():
    model = HostModel(None, "s", "run-1", "anthropic/claude-sonnet-4-6", Config())
    assert model.context_window == 1_000_000


@pytest.mark.parametrize(
    ("provider", "read", "status"),
    [
        ("ollama", 4096, "incomplete"),
        ("ollama", 2500, "incomplete"),
        ("ollama", None, "incomplete"),
        ("lab", 2050, "incomplete"),
        ("lab", 3072, "incomplete"),
        ("ollama", 15_000, "clean"),
    ],
)
def test_a_cut_prompt_never_passes_as_clean(home, project, server, provider, read, status):
    repo = Repository.create(project, {"a.py": ""})
    repo.write({"a.py": "".join(f"value_{n} = compute({n}, limit)\n" for n in range(600))})
    server.script = Answer("NO_FINDINGS", usage=read and Tokens(read))
    home.configure(providers={provider: server.provider()})
    options = ("--yes", "--format", "json", "--model", f"{provider}/small")
    result = json.loads(home.cli("review", *options, cwd=project).stdout)

    assert result["status"] == status
    assert ("context_window" in str(result["unreviewed"])) == (status == "incomplete")


def test_a_shorter_second_request_does_not_hide_the_cut(home, project, server):
    repo = Repository.create(project, {"a.py": ""})
    repo.write({"a.py": "".join(f"value_{n} = compute({n}, limit)\n" for n in range(600))})
    server.script = lambda request: Answer(
        "NO_FINDINGS", usage=Tokens(min(len(request.raw) // 3, 8192))
    )
    home.configure(providers={"ollama": server.provider()})
    done = home.cli("review", "--yes", "--model", "ollama/small", cwd=project)

    assert len(server.requests[0].raw) // 3 > 8192
    assert done.returncode == 3
