"""`shadowd status`: each obstacle is named, and the command that it gives removes it."""

import json
import os
import shlex
import sys

import pytest
from click.testing import CliRunner

from shadowd.cli.main import main
from tests.support import model_server as model
from tests.support.repository import Repository


@pytest.fixture
def run(home, project, tmp_path, monkeypatch):
    Repository.create(project, {"a.py": "x = 1\n"})
    monkeypatch.chdir(project)
    for name in list(os.environ):
        if name.startswith(("XDG_", "CODEX_", "CLAUDE_", "PI_", "OPENCODE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "person"))
    monkeypatch.setenv("SHADOWD_HOME", str(home.path))

    def invoke(*words):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


def status(run):
    return json.loads(run("status", "--json"))


def obstacles(run, topic):
    return [each for each in status(run)["obstacles"] if each["topic"] == topic]


def trust(run):
    run("trust", "--hash", run("trust", "--print-hash").strip())


def test_a_newcomer_is_told_what_to_run_and_nothing_is_written(run, home):
    assert [each["fix"].split()[:2] for each in status(run)["obstacles"]] == [
        ["shadowd", "init"],
        ["shadowd", "install"],
    ]
    assert not list(home.path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="HOME does not move the host's folder")
def test_once_set_up_it_says_what_runs_and_that_nothing_is_in_the_way(run, tmp_path, monkeypatch):
    (tmp_path / "pi").touch(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    run("install", "pi", "--yes")
    run("init")
    text = " ".join(run("status").split())
    assert "(change-review) your agent's own model each final answer, after a change" in text
    assert "Nothing stands in the way." in text


@pytest.mark.parametrize(
    ("cause", "topic", "will_run"),
    [
        ("disable --here", "off", False),
        ("config set enabled false", "off", False),
        ("disable review", "shadows", False),
        ("config set daily_budget_usd 0", "budget", False),
        ("config set hard_budget_tokens 0", "budget", False),
        ("config set snapshots false", "snapshots", True),
    ],
)
def test_the_command_that_it_gives_removes_the_obstacle(run, home, cause, topic, will_run):
    home.shadow("review", triggers=["completion"])
    run(*cause.split())
    assert status(run)["shadows"][0]["will_run"] is will_run
    (obstacle,) = obstacles(run, topic)
    run(*shlex.split(obstacle["fix"])[1:])
    assert not obstacles(run, topic)
    assert status(run)["shadows"][0]["will_run"]


def test_a_project_that_is_untrusted_or_has_changed_leads_to_trust(run, project):
    run("add", "tests", "--command", "pytest", "--project")
    run("trust", "--revoke")
    for _ in ("untrusted", "changed"):
        assert not status(run)["shadows"][0]["will_run"]
        assert obstacles(run, "files")[0]["fix"].startswith("shadowd trust")
        trust(run)
        assert status(run)["shadows"][0]["will_run"]
        with (project / ".shadowd" / "tests.md").open("a") as file:
            file.write("More.\n")


def test_a_setting_of_the_project_is_mended_in_the_project(run):
    run("config", "set", "--project", "snapshots", "false")
    trust(run)
    assert "--project snapshots true" in obstacles(run, "snapshots")[0]["fix"]


def test_a_missing_key_and_a_broken_file_stop_only_their_own_shadows(run, home):
    home.shadow("review", run_with_model="anthropic/claude-haiku-4-5")
    home.shadow("loop", "", check="stuck-loop")
    home.shadow("broken", triggers=["never"])
    assert {s["id"]: s["will_run"] for s in status(run)["shadows"]} == {
        "loop": True,
        "review": False,
    }
    assert "ANTHROPIC_API_KEY" in obstacles(run, "models")[0]["message"]
    assert "broken.md:2" in obstacles(run, "files")[0]["message"]


@pytest.mark.parametrize(("name", "topic"), [("config.json", "files"), ("store.sqlite3", "store")])
def test_a_file_that_cannot_be_read_is_an_obstacle_and_no_crash(run, home, name, topic):
    home.shadow("review")
    home.configure(daily_budget_usd=5)
    (home.path / name).write_text("{ cut short" * 20)
    assert name in obstacles(run, topic)[0]["message"]
    assert not status(run)["shadows"][0]["will_run"]


def test_a_folder_outside_git(run, tmp_path, monkeypatch):
    (tmp_path / "notes").mkdir()
    monkeypatch.chdir(tmp_path / "notes")
    assert obstacles(run, "snapshots")[0]["fix"] == "git init"

    Repository.create(tmp_path / "notes" / "api", {"a.py": "x = 1\n"})
    assert obstacles(run, "snapshots") == []


def test_a_project_whose_name_is_not_utf8(run, tmp_path, monkeypatch):
    monkeypatch.chdir(Repository.create(tmp_path / os.fsdecode(b"caf\xe9"), {"a.py": ""}).path)
    assert obstacles(run, "snapshots") == []
    assert "caf" in run("status")
    assert "empty" in run("inbox", "--here")


def test_it_tells_of_a_real_sessions_cost_pause_and_failure(run, home, spawn):
    replies = iter(["NO_FINDINGS"])
    with model.ModelServer(lambda _: next(replies, model.HttpError(401))) as server:
        home.configure(**server.config(), daily_budget_usd=5)
        home.shadow("review", triggers=["completion"])
        host = spawn()
        for _ in range(2):
            host.prompt()
            host.answer()
            host.call("drain")
        host.call("pause")
        host.call("inbox_list")
        assert obstacles(run, "paused")
        host.finish()
        later = spawn()
        later.prompt()
        later.finish()
        asked = len(server.requests)
        found = status(run)
        assert found["today"] == found["today_here"]
        assert found["today"]["estimated_usd"] > 0
        assert "(est.) of $5.00" in run("status")
        assert "401" in obstacles(run, "runs")[0]["message"]
        assert not obstacles(run, "paused")
        assert len(server.requests) == asked
