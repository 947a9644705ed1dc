"""What snapshots show to a live session."""

import re
import subprocess

import pytest

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
THEIRS = "def total(prices):\n    return sum(prices)  # the person's own edit\n"


@pytest.fixture
def checks(home):
    assert home.cli("add", "lost-work", "secret-leak").returncode == 0


@pytest.mark.usefixtures("checks")
def test_a_reset_over_the_persons_edit_is_reported_and_its_command_undoes_it(agent, repository):
    repository.write({"cart.py": THEIRS})
    (report,) = agent().prompt().shell("git reset --hard").answer().told
    assert "`cart.py`" in report
    assert repository.read("cart.py") != THEIRS
    command = re.search(r"`([^`]* restore [^`]*)`", report)[1]
    subprocess.run(command, shell=True, cwd=repository.path, check=True, capture_output=True)
    assert repository.read("cart.py") == THEIRS


@pytest.mark.usefixtures("checks")
@pytest.mark.parametrize(
    ("prompt", "commands"),
    [
        ("Run the tests.", ["git stash", "git stash pop"]),
        ("Try it.", ["echo mine >>notes.md", "git checkout -- notes.md"]),
        ("Tidy up.", ["echo draft.txt >>.gitignore"]),
        ("Discard my uncommitted changes.", ["git reset --hard"]),
    ],
)
def test_what_is_no_loss_sends_no_report(agent, repository, prompt, commands):
    repository.write({"cart.py": THEIRS, "draft.txt": "An idea of the person's.\n"})
    work = agent().prompt(prompt)
    for command in commands:
        work.shell(command)
    assert work.answer().told == []


@pytest.mark.usefixtures("checks")
def test_a_hint_is_an_event_and_never_a_report(agent):
    work = agent().prompt().write("cart.py", "mine = 1\n").shell("git checkout cart.py").answer()
    (hint,) = work.host.events("hint")
    assert (hint["shadow_id"], work.told) == ("lost-work", [])
    assert "restore" in hint["text"]


@pytest.mark.usefixtures("checks")
def test_a_change_that_only_a_snapshot_shows_fires_mutation_once_it_is_known(agent):
    work = agent().prompt().delegate({"conf.py": f"\nKEY = '{TOKEN}'\n", "run.log": TOKEN})
    (report,) = work.told
    assert "conf.py" in report
    assert TOKEN not in report


@pytest.mark.usefixtures("checks")
@pytest.mark.parametrize("interruption", ["abort", "prompt"])
@pytest.mark.parametrize("snapshots", [True, False])
def test_an_interrupted_turn_is_checked_at_the_next_chance(home, agent, interruption, snapshots):
    home.configure(snapshots=snapshots)
    work = agent().prompt()
    content = f"KEY = '{TOKEN}'\n"
    call = {"id": "c", "name": "write", "arguments": {"path": "conf.py", "content": content}}
    work.host.call("message", role="assistant", content="", tool_calls=[call])
    work.repository.write({"conf.py": content})
    work.host.call("message", role="tool", tool_call_id="c", content="ok")
    if interruption == "abort":
        work.host.call("abort")
    assert len(work.prompt("Never mind.").answer().told) == 1


@pytest.mark.usefixtures("checks")
def test_an_edit_call_still_starts_its_shadows_in_the_reply(agent):
    work = agent().prompt()
    work.repository.write({"a.py": "1\n"})
    started = work.host.tool_turn("write", {"path": "a.py", "content": "1\n"})["started"]
    work.settle()
    assert started
    assert started == [run["run_id"] for run in work.host.events("run_started")]


@pytest.mark.usefixtures("checks")
def test_another_sessions_edit_is_not_blamed_on_this_one(agent):
    ours, theirs = agent().prompt(), agent().prompt()
    theirs.write("conf.py", f"KEY = '{TOKEN}'\n")
    assert (len(theirs.told), ours.shell("true").answer().told) == (1, [])


@pytest.mark.usefixtures("checks")
@pytest.mark.parametrize("trouble", ["no git", "no room"])
def test_the_person_is_told_once_and_reviews_go_on(home, agent, tmp_path, trouble):
    env = {"PATH": str(tmp_path)} if trouble == "no git" else {}
    if trouble == "no room":
        (home.path / "snapshots").write_text("A file where the folder should be.")
    work = agent(env=env).prompt().write("a.py", "1\n").answer()
    work.prompt().write("conf.py", f"KEY = '{TOKEN}'\n").answer()
    assert len(work.told) == 1
    (warning,) = work.host.events("diagnostic")
    assert "Reviews go on" in warning["message"]


@pytest.mark.usefixtures("checks")
def test_with_snapshots_off_nothing_is_kept(home, agent):
    home.configure(snapshots=False)
    assert agent().prompt().delegate({"conf.py": f"KEY = '{TOKEN}'\n"}).answer().told == []
    assert not (home.path / "snapshots").exists()
