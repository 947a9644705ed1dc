"""Commands that know what was failing before, with the real daemon and real test runners."""

import json
import sys
import time

import pytest

from shadowd.store.database import reading
from shadowd.store.findings import ProjectFindings

UNITTEST = f"{sys.executable} -B -S -m unittest"
LINT = "! grep -Hn BAD {files}"
CASE = """import unittest, {0}
class Test(unittest.TestCase):
    def test_{0}(self):
        self.assertTrue({0}.WORKS)
"""
GOOD, BROKEN = "WORKS = True\n", "WORKS = False\n"


@pytest.fixture
def suite(home, repository):
    """Three modules with a test each. That of `legacy` fails."""
    home.shadow("tests", "Fix the tests.", command=UNITTEST)
    for name in ("legacy", "price", "stock"):
        code = BROKEN if name == "legacy" else GOOD
        repository.write({f"{name}.py": code, f"test_{name}.py": CASE.format(name)})


def change(work, files):
    return work.prompt().delegate(files).answer()


def warnings(work):
    return "\n".join(it["message"] for it in work.host.events("diagnostic"))


def sent(work):
    return "\n".join(batch["text"] for batch in work.host.reports())


def states(home, project):
    with reading(home.path) as db:
        found = ProjectFindings(db, str(project)).listed(settled_too=True)
    return {str(each.locations[0]): each.state for each in found}


def test_an_old_failure_wakes_nobody_and_a_new_one_comes_alone(home, project, suite, agent):
    work = change(agent(), {"price.py": f"# A comment.\n{GOOD}"})
    assert (work.told, work.outcomes("tests")) == ([], ["report"])
    assert "cannot tell" in warnings(work)
    assert not change(work, {"price.py": f"{GOOD}RATE = 2\n"}).told
    work.host.finish()

    work = change(agent(), {"price.py": BROKEN, "stock.py": BROKEN})
    assert "test_price" in sent(work)
    assert "test_legacy" not in sent(work)
    assert "1 old failure" in sent(work)
    assert "before your changes to `price.py`, `stock.py`" in sent(work)
    change(work, {"price.py": f"{GOOD}# Mended.\n"})
    assert len(work.told) == 1
    assert states(home, project) == {
        "test_legacy.py:4": "open",
        "test_price.py:4": "fixed",
        "test_stock.py:4": "open",
    }


def test_a_failure_that_another_one_hid_is_neither_fixed_nor_new(home, project, suite, agent):
    home.shadow("tests", command=f"! grep -Hn BAD price.py && {UNITTEST}")
    work = change(agent(), {"price.py": f"# A comment.\n{GOOD}"})
    change(work, {"price.py": f"{GOOD}BAD = 1\n"})
    assert states(home, project) == {"test_legacy.py:4": "open", "price.py:2": "open"}
    change(work, {"price.py": f"{GOOD}FINE = 1\n"})
    assert states(home, project) == {"test_legacy.py:4": "open", "price.py:2": "fixed"}
    assert len(work.told) == 1


def test_after_a_pull_nobody_is_blamed(suite, agent, repository):
    work = change(agent(), {"legacy.py": GOOD})
    repository.write({"stock.py": BROKEN})
    change(work, {"price.py": f"{GOOD}RATE = 2\n"})
    assert not work.told
    assert "`stock.py` changed outside this session" in warnings(work)

    repository.write({"cart.py": "pulled = 1\n"})
    change(work, {"price.py": BROKEN})
    assert "cannot tell" in sent(work)
    assert "your changes" not in sent(work)


def test_of_two_sessions_only_the_one_that_broke_a_test_is_told(suite, agent):
    one = change(agent(), {"legacy.py": GOOD})
    one.prompt().write("stock.py", BROKEN)
    other = agent().prompt().write("price.py", f"{GOOD}RATE = 2\n").answer()
    assert (other.outcomes("tests"), other.told) == (["report"], [])
    assert "test_stock" in sent(one.answer())
    assert not other.prompt().write("price.py", GOOD).answer().told


def test_an_old_lint_error_is_not_blamed_nor_fixed_by_other_files(home, project, agent, repository):
    home.shadow("lint", command=LINT)
    repository.write({"old.py": "BAD = 1\n"})
    work = change(agent(), {"a.py": "fine = 1\n"})
    change(work, {"old.py": "fine = 1\nBAD = 1\n"})
    assert not work.told
    assert "not been seen to pass on this file" in warnings(work)
    work.host.finish()
    work = change(agent(), {"a.py": "fine = 2\n"})
    assert (work.outcomes("lint"), states(home, project)) == (["silent"], {"old.py:2": "open"})
    change(work, {"old.py": "BAD = 1\nfine = 1\nBAD = 1\n"})
    assert "old.py:1:BAD" in sent(work)
    assert "old.py:3" not in sent(work)


def test_a_file_that_the_command_writes_casts_no_doubt(home, agent):
    home.shadow("tests", command="date +%N >coverage.txt; ! grep -q BAD a.py")
    work = change(change(agent(), {"a.py": "fine\n"}), {"a.py": "BAD\n"})
    assert "before your changes to `a.py`" in sent(work)


def test_a_flaky_command_is_called_flaky(home, agent, tmp_path):
    home.shadow("tests", command=f"test -e {tmp_path}/ran || ! touch {tmp_path}/ran")
    work = change(agent(), {"a.py": "1\n"})
    assert (work.outcomes("tests"), work.told) == (["silent"], [])
    assert "is flaky" in warnings(work)


def test_a_formatter_that_passes_the_second_time_is_not_flaky(home, agent):
    home.shadow("format", command="grep -q tidy a.py || ! echo tidy >a.py")
    assert "flaky" not in warnings(change(agent(), {"a.py": "messy\n"}))


def test_a_long_suite_runs_once_while_two_questions_are_typed(home, agent, tmp_path):
    calls, gate = tmp_path / "calls", tmp_path / "gate"
    command = f"echo ran >>{calls}; until test -e {gate}; do sleep 0.05; done"
    home.shadow("tests", command=command, delivery="carry")
    work = agent().prompt().delegate({"a.py": "1\n"})
    work.host.answer()
    while not calls.exists():
        time.sleep(0.02)
    for question in ("Why did you do that?", "And what is next?"):
        work.host.prompt(question)
        work.host.tool_turn("bash", {"command": "cat a.py"}, "1")
        work.host.answer("Because.")
    work.host.call("status")
    gate.touch()
    work.settle()
    assert calls.read_text() == "ran\n"
    assert [each for each in work.outcomes("tests") if each != "not_relevant"] == ["silent"]


def test_init_learns_what_already_fails(home, project, suite, agent, repository):
    (home.path / "tests.md").unlink()
    repository.write({"scripts/test": f"#!/bin/sh\n{UNITTEST}\n", "scripts/lint": "no-such-linter"})
    for script in (project / "scripts").iterdir():
        script.chmod(0o755)
    done = home.cli("init", "--here", "--add", "test,lint", "--json", cwd=project)
    said = {each["id"]: each["first_run"] for each in json.loads(done.stdout)["proposals"]}
    assert said["test"].startswith("already fails (1 failure)")
    assert said["lint"].startswith("cannot start")
    work = change(agent(), {"legacy.py": f"{BROKEN}MORE = 1\n"})
    assert (work.outcomes("test"), work.told) == (["report"], [])


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_a_missing_program_stands_in_the_way(home, project, command):
    home.shadow("tests", command="cd . && timeout 5 no-such-runner -q")
    home.shadow("fine", command="! grep -q BAD {files}")
    said = " ".join(home.cli(command, cwd=project).stdout.split())
    assert "no-such-runner is not on the PATH" in said
    assert "of fine" not in said


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        ({"check": "secret-leak"}, "KEY = 'ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5'"),
        ({"pattern": r"eval\(", "search_in": "added"}, "KEY = eval(text)"),
    ],
)
def test_a_checks_finding_outlasts_a_rename_and_ends_with_a_fix(
    home, project, agent, fields, lines
):
    home.shadow("rule", "", **fields)
    work = change(agent(), {"cart.py": f"import os\n{lines}\n"})
    change(work, {"cart.py": f"import os\n{lines.replace('KEY', 'THE_KEY')}\n"})
    change(work, {"notes.md": "More.\n"})
    assert (len(work.told), states(home, project)) == (1, {"cart.py:2": "open"})
    change(work, {"cart.py": "import os\nKEY = os.environ['KEY']\n"})
    assert list(states(home, project).values()) == ["fixed"]


def test_a_skipped_test_is_fixed_when_it_runs_again(home, project, agent, repository):
    home.shadow("rule", "", check="test-tampering")
    test = "def test_total():\n    assert total([1]) == 1\n"
    repository.write({"test_cart.py": test})
    work = agent().prompt()
    work.host.tool_turn("bash", {"command": "pytest"}, "1 failed in 0.1s", 1)
    work.settle().write("test_cart.py", f"@pytest.mark.skip\n{test}")
    assert states(home, project) == {"test_cart.py:1": "open"}
    work.write("test_cart.py", f"# It runs again.\n{test}")
    assert list(states(home, project).values()) == ["fixed"]
