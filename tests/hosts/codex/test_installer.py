import json
import tomllib

import pytest

from shadowd.domain.errors import InvalidInputError
from shadowd.hosts.codex import installer
from shadowd.hosts.install import Launch

CONFIG = """\
# My settings
model = "gpt-5.5"  # the good one

[mcp_servers.docs]
command = "docs"

[tui]
theme = "dark"
"""
THEIR_HOOK = {"hooks": [{"type": "command", "command": "notify"}]}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "codex").mkdir()
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    return tmp_path / "codex"


@pytest.fixture
def launch(home):
    return Launch("/opt/my env/bin/python", home.path)


def carry_out(plan):
    for step in plan.steps:
        step.apply()
    return plan


def config_in(folder):
    return tomllib.loads((folder / "config.toml").read_text("utf-8-sig"))


def asks_for_review(plan):
    return any("hooks need review" in line for line in plan.left_to_do)


def test_installing_twice_changes_nothing_and_uninstalling_leaves_nothing(folder, launch):
    assert installer.installed() is None
    assert asks_for_review(carry_out(installer.install(launch)))
    assert installer.installed() == launch
    assert installer.install(launch).steps == ()

    carry_out(installer.uninstall())
    assert list(folder.iterdir()) == []
    assert installer.uninstall().steps == ()


@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        'mcp_servers = { docs = { command = "docs" } }\n',
        'mcp_servers.docs.command = "docs"\nmodel = "m"\n',
        '[mcp_servers.docs]\ncommand = "docs"\n\n[tui]\n\n[mcp_servers.more]\ncommand = "m"\n',
    ],
    ids=["plain", "windows", "inline", "dotted", "scattered"],
)
def test_the_persons_config_survives(folder, launch, text):
    (folder / "config.toml").write_bytes(text.encode())
    before = config_in(folder)
    carry_out(installer.install(launch))
    after = config_in(folder)
    assert after["mcp_servers"].pop("shadowd")["command"] == launch.python
    assert after == before
    assert installer.install(launch).steps == ()

    carry_out(installer.uninstall())
    assert (folder / "config.toml").read_bytes().split() == text.encode().split()


def test_the_persons_hooks_keep_their_places(folder, launch):
    theirs = {"description": "mine", "hooks": {"Stop": [THEIR_HOOK], "PreToolUse": [THEIR_HOOK]}}
    path = folder / "hooks.json"
    path.write_text(json.dumps(theirs))
    carry_out(installer.install(launch))
    assert json.loads(path.read_text())["hooks"]["Stop"][0] == THEIR_HOOK

    carry_out(installer.uninstall())
    assert json.loads(path.read_text()) == theirs


def test_only_the_owner_can_read_the_token(folder, launch):
    (folder / "hooks.json").write_text("{}")
    plan = carry_out(installer.install(launch))
    token = (folder / "shadowd-token").read_text()

    holders = [path for path in folder.iterdir() if token in path.read_text()]
    assert [path.stat().st_mode & 0o077 for path in holders] == [0, 0]
    assert not any(token in str(step) for step in plan.steps)


def test_key_variables_are_passed_on_beside_the_persons_own(folder, launch, home):
    (folder / "config.toml").write_text(
        '[mcp_servers.shadowd]\nenv_vars = ["MINE"]\nrequired = true'
    )
    provider = {"api": "openai-chat", "base_url": "http://localhost:1", "api_key_env": "LAB_KEY"}
    home.configure(providers={"lab": provider})
    carry_out(installer.install(launch))

    server = config_in(folder)["mcp_servers"]["shadowd"]
    assert {"MINE", "LAB_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"} <= set(server["env_vars"])
    assert "OPENAI_ADMIN_KEY" not in server["env_vars"]
    assert server["required"] is True


def test_the_review_is_asked_for_again_when_the_hooks_change(folder, launch):
    carry_out(installer.install(launch))
    with (folder / "config.toml").open("a") as config:
        for event in (
            "user_prompt_submit",
            "pre_model_request",
            "pre_tool_use",
            "post_tool_use",
            "stop",
            "interrupt",
        ):
            print(
                f'[hooks.state."{folder}/hooks.json:{event}:0:0"]\ntrusted_hash = "x"', file=config
            )
    assert not asks_for_review(installer.install(launch))

    (folder / "shadowd-token").unlink()
    carry_out(installer.install(launch))
    assert asks_for_review(installer.install(launch))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.toml", "model = "),
        ("config.toml", "mcp_servers = 3"),
        ("hooks.json", "{"),
        ("hooks.json", '{"hooks": {"Stop": {}}}'),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(folder, launch, name, text):
    (folder / name).write_text(text)

    with pytest.raises(InvalidInputError, match=f"{name}.*Repair it first"):
        installer.install(launch)


def test_a_hook_that_the_person_put_beside_ours_stays_and_ours_is_still_found(folder, launch):
    carry_out(installer.install(launch))
    settings = json.loads((folder / "hooks.json").read_text())
    settings["hooks"]["Stop"][0]["hooks"][:0] = THEIR_HOOK["hooks"]
    (folder / "hooks.json").write_text(json.dumps(settings))
    assert not installer.install(launch).steps
    carry_out(installer.uninstall())
    assert json.loads((folder / "hooks.json").read_text()) == {"hooks": {"Stop": [THEIR_HOOK]}}
