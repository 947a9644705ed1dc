import os
import subprocess
import sys

import pytest

from shadowd.definitions.gallery import STARTERS, install_starters


def test_init_never_overwrites_and_its_proposals_work(shadowd, library, define, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k" * 20)
    mine = define("mine", "id: stuck-loop")
    output = shadowd("init")
    assert "$" in output
    for line in output.splitlines():
        if line.startswith("  shadowd config"):
            shadowd(line.removeprefix("  shadowd "))
    catalog = library.catalog(None)
    assert ({shadow.id for shadow in catalog.shadows}, catalog.problems) == (set(STARTERS), ())
    assert catalog.origins["stuck-loop"].path == str(mine)
    assert (catalog.config.daily_budget_usd, catalog.config.default_shadow_model) == (
        2,
        "anthropic/claude-haiku-4-5",
    )
    assert not any(entry["added"] for entry in shadowd("init --json")["shadows"])


def test_starters_go_only_into_an_empty_home(library, home):
    assert install_starters(library.home) == list(STARTERS)
    (home / "change-review.md").unlink()
    assert install_starters(library.home) == []
    assert not (home / "change-review.md").exists()


def test_add_lists_the_gallery_and_a_wrong_name_adds_nothing(shadowd, home):
    assert "principles" in shadowd("add principles nonsense", 2)
    assert list(home.iterdir()) == []
    shadowd("add principles")
    assert [entry["id"] for entry in shadowd("add --json")["gallery"] if entry["installed"]] == [
        "principles"
    ]


def test_a_shadow_is_managed_from_the_command_line(shadowd, home):
    shadowd("add mine --body Look.")
    shadowd("config set --shadow mine triggers completion,failure")
    assert shadowd("config get --shadow mine triggers --json") == ["completion", "failure"]
    shadowd("disable mine typo", 1)
    assert "each final answer" in shadowd("list")
    shadowd("disable mine")
    assert "never (disabled)" in shadowd("list")
    shadowd("enable mine --project")
    (row,) = shadowd("list --json")["shadows"]
    assert (row["enabled"], row["sources"]["enabled"]) == (True, "project")
    shadowd("disable mine --delete")
    assert not (home / "mine.md").exists()


def test_config_is_set_read_and_unset(shadowd):
    shadowd("config set discovery.max_suggested_actions 5")
    assert shadowd("config get discovery.max_suggested_actions") == "5\n"
    shadowd("config unset discovery.max_suggested_actions")
    assert shadowd("config --json")["discovery"]["max_suggested_actions"] == 3
    assert "daily_budget_usd" in shadowd("config set daily_budget 2", 2)
    assert "yourself" in shadowd("config set providers.openai.base_url http://127.0.0.1:1", 2)


def test_disable_here_covers_one_project_and_writes_nothing_in_it(shadowd, library, project):
    shadowd("disable --here")
    assert not library.catalog(project / "sub").config.enabled
    assert library.catalog(project.with_name("project-2")).config.enabled
    assert [path.name for path in project.iterdir()] == [".git"]
    shadowd("enable --here")
    assert library.catalog(project).config.enabled


def test_validate_tells_errors_from_warnings_and_missing_files(shadowd, define, layer):
    good = define("a", "colour: red")
    assert "a.md:2" in shadowd("validate")
    overlay = define("a", "priority: 1", body="", folder=layer)
    assert shadowd(f"validate '{good}' '{overlay}' --json")["valid"]
    bad = define("b", "name: B\ndelivery: loud", folder=layer)
    for line in ("validate", f"validate '{bad}'", f"validate '{layer}'"):
        assert "b.md:3" in shadowd(line, 1)
    shadowd("validate missing.md", 2)


def test_list_keeps_a_strangers_text_out_of_the_terminals_controls(shadowd, define, layer):
    define("a", 'name: "\\e[2Jgone"\nhidden: true', folder=layer)
    assert "\\x1b[2Jgone" in shadowd("list")


def test_trust_refuses_without_a_terminal(shadowd, library, define, layer):
    define("a", folder=layer)
    assert "terminal" in shadowd("trust", 2)
    assert library.catalog(layer.parent).shadows == ()


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("answer", "edited", "trusted"), [("y", False, True), ("", False, False), ("y", True, False)]
)
def test_trust_covers_exactly_what_the_person_saw(
    shadowd, library, define, layer, answer, edited, trusted
):
    define("a", "tools: [bash]", body="Look.\x1b[8m\u200b\U000e0041", folder=layer)
    terminal, child_end = os.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), child_end)
    with subprocess.Popen([sys.executable, "-m", "shadowd", "trust"], **ends) as process:
        os.close(child_end)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(terminal, 4096)
        if edited:
            define("a", body="Something else.", folder=layer)
        os.write(terminal, f"{answer}\n".encode())
    os.close(terminal)
    assert rb"Look.\x1b[8m\u200b\U000e0041" in shown
    assert b"a may use: bash" in shown
    assert (process.returncode == 0) == bool(library.catalog(layer.parent).shadows) == trusted
    shadowd("trust --revoke")
    assert library.catalog(layer.parent).shadows == ()
