"""`install`, `uninstall` and `doctor`, without any real host."""

import json
import os
import shlex
import sys

import pytest
from click.testing import CliRunner

from shadowd.cli.main import main
from shadowd.domain.errors import InvalidInputError
from shadowd.hosts import registry
from shadowd.hosts.install import Launch, WriteFile, read_host_json, write_host_json
from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for claude is a script")

# Keeps the three records that the installer reads, as the real command does.
CLAUDE = """\
import json, os, pathlib, sys
folder = pathlib.Path.home() / ".claude"
def edit(name, key, entry, value):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    data = json.loads(path.read_text()) if path.exists() else {}
    table = data.setdefault(key, {}) if key else data
    table.update({entry: value}) if value else table.pop(entry)
    path.write_text(json.dumps(data))
match sys.argv[1:]:
    case ["--version"]:
        print(os.environ.get("STAND_IN_VERSION", "2.1.358"), "(Claude Code)")
    case ["login", "status"]:
        sys.exit(not (folder.parent / "signed-in").exists())
    case ["plugin", "marketplace", verb, _]:
        edit("plugins/known_marketplaces.json", None, "shadowd", verb == "add")
    case ["plugin", verb, plugin]:
        edit("plugins/installed_plugins.json", "plugins", plugin, verb != "uninstall")
        edit("settings.json", "enabledPlugins", plugin, verb != "uninstall")
"""
HOSTS = ["pi", "claude-code", "opencode"]


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A person's home folder, with the hosts' commands on PATH."""
    commands, home = tmp_path / "bin", tmp_path / "user"
    commands.mkdir()
    home.mkdir()
    Repository.create(tmp_path / "work", {"a.py": ""})
    for name in ("claude", "pi", "opencode", "codex", "git"):
        (commands / name).write_text(f"#!{sys.executable} -S\n{CLAUDE}")
        (commands / name).chmod(0o755)
    for name in ("PI_CODING_AGENT_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(commands))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SHADOWD_HOME", str(home / "my 'shadows' é"))
    monkeypatch.chdir(tmp_path / "work")
    return home


@pytest.fixture
def shadows(user):
    return user / "my 'shadows' é"


def shadowd(*arguments, exits=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def problems(exits):
    findings = json.loads(shadowd("doctor", "--json", exits=exits))["findings"]
    return [finding for finding in findings if finding["health"] != "ok"]


@pytest.mark.parametrize("host", HOSTS)
def test_install_is_safe_to_repeat_and_uninstall_undoes_it(user, shadows, host):
    shadowd("install", host, "--yes")
    installed = files(user)

    assert registry.HOSTS[host].installed() == Launch(sys.executable, shadows)
    assert problems(exits=0) == []
    assert "already installed" in shadowd("install", host)
    assert files(user) == installed

    shadowd("uninstall", host, "--yes")
    assert not list(user.rglob("*.js"))
    assert (shadows / "change-review.md").exists()
    assert "not installed" in shadowd("uninstall", host)


@pytest.mark.parametrize("host", HOSTS)
def test_a_dry_run_names_the_files_and_writes_none(user, host):
    assert "installed.js" in shadowd("install", host, "--dry-run", "--yes")
    assert files(user) == {}


def test_with_no_one_to_ask_nothing_is_written(user):
    assert "--yes" in shadowd("install", "pi", exits=2)
    assert files(user) == {}


def test_a_home_that_has_a_shadow_gets_no_starters(user, shadows):
    shadows.mkdir()
    (shadows / "mine.md").write_text("---\nname: Mine\n---\nLook.")
    shadowd("install", "pi", "--yes")

    assert [path.name for path in shadows.glob("*.md")] == ["mine.md"]


def test_the_default_home_is_not_written_into_the_adapter(user, monkeypatch):
    monkeypatch.delenv("SHADOWD_HOME")
    shadowd("install", "pi", "--yes")

    assert registry.HOSTS["pi"].installed() == Launch(sys.executable, None)


def test_an_upgrade_removes_the_files_of_the_last_version(user):
    shadowd("install", "pi", "--yes")
    old = user / ".pi" / "agent" / "extensions" / "shadowd" / "old.js"
    old.touch()
    shadowd("install", "pi", "--yes")

    assert not old.exists()


def test_claude_code_moves_from_hooks_to_the_module_when_it_is_upgraded(user, monkeypatch):
    plugin = user / ".claude" / "shadowd" / "plugin"
    monkeypatch.setenv("STAND_IN_VERSION", "2.1.286")
    shadowd("install", "claude-code", "--yes")
    assert list(read_host_json(plugin / "hooks" / "hooks.json")) == ["hooks"]
    assert "already installed" in shadowd("install", "claude-code")

    monkeypatch.setenv("STAND_IN_VERSION", "2.1.287")
    shadowd("install", "claude-code", "--yes")
    assert list(read_host_json(plugin / "hooks" / "hooks.json")) == ["modules"]
    assert not (plugin / ".mcp.json").exists()


def test_a_missing_host_is_named(user, monkeypatch):
    monkeypatch.setenv("PATH", str(user))

    assert "`claude` is not on PATH" in shadowd("install", "claude-code", "--yes", exits=1)
    assert "Left to do" in shadowd("install", "pi", "--yes")


def test_a_folder_that_cannot_be_made_gives_a_clear_error(user):
    (user / ".pi").write_text("a file")

    assert "Could not write" in shadowd("install", "pi", "--yes", exits=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_that_already_mean_the_same_are_left_alone(tmp_path, encoding):
    path = tmp_path / "settings.json"
    path.write_bytes('{"é":\r\n 1}\r\n\r\n'.encode(encoding))

    assert write_host_json(path, {"é": 1}) == []


@pytest.mark.parametrize("text", ['{"a": ', "[]"])
def test_unreadable_settings_are_never_written_over(tmp_path, text):
    path = tmp_path / "settings.json"
    path.write_text(text)

    with pytest.raises(InvalidInputError, match="Repair it"):
        write_host_json(path, {})


def test_writing_keeps_a_link_and_its_files_mode(tmp_path):
    real, link = tmp_path / "dotfiles.json", tmp_path / "settings.json"
    real.touch(mode=0o600)
    link.symlink_to(real)
    WriteFile(link, "{}").apply()

    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("{}", 0o600)


def test_a_private_file_that_others_can_read_is_written_again(tmp_path):
    step = WriteFile(tmp_path / "token", "same", private=True)
    step.path.write_text("same")
    step.path.chmod(0o644)
    assert step.pending

    step.apply()
    assert (step.path.stat().st_mode & 0o777, step.pending) == (0o600, False)


def test_doctor_tells_a_new_user_what_to_run(user):
    output = shadowd("doctor")

    assert "shadowd init" in output
    assert "shadowd install" in output
    assert files(user) == {}


def test_doctor_names_a_missing_key_and_never_shows_one(user, shadows, monkeypatch):
    shadowd("install", "pi", "--yes")
    (shadows / "config.json").write_text('{"default_shadow_model": "claude-haiku-4-5"}')
    [problem] = problems(exits=1)
    assert "ANTHROPIC_API_KEY" in problem["message"]

    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-" + "value")
    assert "made-up-" not in shadowd("doctor")


def test_install_says_how_the_host_reviews_and_what_is_sent_and_changes_no_other_host(
    user, shadows
):
    (user / "signed-in").touch()
    told = shadowd("install", "codex", "--yes")

    assert "through cli/codex" in told
    assert "cannot run" not in told
    assert told.index("diff") < told.index("Added")
    assert "cli/" not in (shadows / "config.json").read_text()
    assert "over pi's own connection" in shadowd("install", "pi", "--yes")


def test_a_codex_with_no_login_or_key_is_warned_of_by_name(user, monkeypatch):
    def warnings():
        return [each["message"] for each in problems(exits=0) if each["topic"] == "models"]

    assert "codex login" in shadowd("install", "codex", "--yes")
    [warning] = warnings()
    assert "change-review" in warning
    assert "OPENAI_API_KEY" in warning

    config = user / ".codex" / "config.toml"
    own = 'model_provider = "own"\nmodel_providers.own.env_key = "OWN_KEY"\n'
    config.write_text(own + config.read_text())
    shadowd("install", "codex", "--yes")
    assert config.read_text().count("OWN_KEY") == 2
    assert "Set OWN_KEY" in warnings()[0]

    monkeypatch.setenv("OWN_KEY", "made-up")
    assert warnings() == []


def test_claudes_program_is_never_picked_and_comes_with_a_note_when_named(user, monkeypatch):
    monkeypatch.setenv("STAND_IN_VERSION", "2.1.286")
    told = shadowd("install", "claude-code", "--yes")
    assert "ANTHROPIC_API_KEY" in told
    assert "cli/claude" not in told

    shadowd("config", "set", "default_shadow_model", "cli/claude")
    assert "terms" in shadowd("install", "claude-code")
    assert "terms" in shadowd("doctor")


def test_doctor_names_the_starters_that_a_home_lacks_without_warning(user):
    def missing():
        findings = json.loads(shadowd("doctor", "--json"))["findings"]
        return [each for each in findings if each["topic"] == "starters"]

    shadowd("add", "completion")
    assert {each["health"] for each in missing()} == {"ok"}
    for each in missing():
        shadowd(*shlex.split(each["fix"])[1:])
    assert missing() == []


def test_status_and_doctor_name_the_same_obstacles(user):
    shadowd("init")
    shadowd("config", "set", "daily_budget_usd", "0")
    obstacles = json.loads(shadowd("status", "--json"))["obstacles"]

    assert [each["topic"] for each in obstacles] == ["hosts", "budget"]
    assert [each["message"] for each in obstacles] == [each["message"] for each in problems(0)]


def test_a_registered_host_is_diagnosed_with_no_other_change(user, monkeypatch):
    class Newcomer(type(registry.HOSTS["pi"])):
        name = program = "newcomer"

    shadowd("install", "pi", "--yes")
    monkeypatch.setitem(registry.HOSTS, "newcomer", Newcomer())

    assert "over newcomer's own connection" in shadowd("doctor")
    assert "`newcomer` is not on PATH" in shadowd("status")


def test_doctor_warns_of_an_unknown_price_and_of_a_missing_git(user, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    shadowd("install", "pi", "--yes")
    shadowd("config", "set", "default_shadow_model", "openai/unheard-of")
    (tmp_path / "bin" / "git").unlink()

    price, git = problems(exits=0)
    assert "git is not on PATH" in git["message"]
    assert "price of openai/unheard-of is unknown" in price["message"]


def test_doctor_points_to_a_broken_definition(user, shadows):
    shadowd("install", "pi", "--yes")
    (shadows / "broken.md").write_text("---\ntriggers: [sometimes]\n---\nLook.")

    [problem] = problems(exits=1)
    assert "broken.md:2" in problem["message"]


@pytest.mark.parametrize("damaged", ["index.js", "shared/installed.js"])
def test_doctor_finds_a_damaged_adapter_and_install_mends_it(user, damaged):
    shadowd("install", "pi", "--yes")
    (user / ".pi" / "agent" / "extensions" / "shadowd" / damaged).write_text("")
    [problem] = problems(exits=1)
    assert problem["fix"].startswith("shadowd install pi")

    shadowd("install", "pi", "--yes")
    assert problems(exits=0) == []


def test_doctor_finds_a_disabled_plugin(user):
    shadowd("install", "claude-code", "--yes")
    (user / ".claude" / "settings.json").write_text("{}")

    [problem] = problems(exits=1)
    assert "claude plugin enable" in problem["message"]


def test_doctor_finds_an_adapter_whose_python_is_gone(user, shadows):
    shadowd("init")
    for step in registry.HOSTS["opencode"].install(Launch(str(user / "python"), shadows)).steps:
        step.apply()

    [problem] = problems(exits=1)
    assert "which is gone" in problem["message"]


def test_uninstall_says_where_the_copies_of_files_stay(user, shadows):
    shadowd("install", "pi", "--yes")
    (shadows / "snapshots").mkdir()
    assert f"still in {shadows / 'snapshots'}" in shadowd("uninstall", "pi", "--yes")


@pytest.mark.parametrize(
    ("host", "model"), [("claude-code", "host/claude-haiku-4-5"), ("pi", "host/MODEL")]
)
def test_the_tip_for_a_cheaper_model_needs_no_key(user, host, model):
    assert f"default_shadow_model {model}\n" in shadowd("install", host, "--yes")
