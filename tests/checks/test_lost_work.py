import re
import subprocess

import pytest

from shadowd.checks.consent import allows_discarding
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.snapshots import Loss, LossKind
from tests.checks.scene import RED
from tests.support.repository import Repository

NAME = "src/it's a $cart.py"


def allows(*talk, path="src/cart.py", kind=LossKind.REVERTED, is_own=False):
    kinds = [EntryKind.PROMPT, EntryKind.AGENT, EntryKind.PROMPT][-len(talk) :]
    entries = [Entry(n, kind, text) for n, (kind, text) in enumerate(zip(kinds, talk, strict=True))]
    return allows_discarding(entries, Loss(path=path, kind=kind, snapshot="s"), is_own=is_own)


@pytest.mark.parametrize(
    "prompt",
    [
        "Discard my local changes.",
        "Throw away all uncommitted work and start over.",
        "Please run git reset --hard.",
        "Revert cart.py.",
        "Revert my changes in src/cart.py, they were a mistake.",
        "My edits are junk. Throw them away.",
        "I don't need my changes any more, get rid of them.",
        "I don't want these changes. Reset to HEAD.",
        "Can you undo everything?",
        "Delete the src folder.",
        "Get me back to a clean working tree.",
        "Reset the repo.",
        "Undo my edit.",
        "Don't commit anything, just discard the changes.",
        "放弃我所有的修改",
        "把 cart.py 还原",
        "这些改动不要了",
    ],
)
def test_a_request_to_discard_is_consent(prompt):
    assert allows(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "Fix the cart total.",
        "Do not discard my changes.",
        "Never run git reset --hard.",
        "Fix the build without reverting my edits.",
        "Remove the unused import from cart.py.",
        "Revert tax.py.",
        "Discard everything except cart.py.",
        "Reset the other changes, but keep cart.py.",
        "Undo your changes.",
        "Add a reset button to the cart.",
        "Clean up the code and commit the changes.",
        "Clean up my changes before I push.",
        "Why did you revert my changes?",
        "Are there redundant changes that can be deleted?",
        "Rewrite the parser from scratch.",
        "Discard the changes, but do not touch cart.py.",
        "不要丢弃我的修改",
        "Clear the cache when the config changes.",
        "Make the Undo button revert edits.",
        "Revert those changes.",
        "Reset the form after the user edits it.",
        "Discard changes when the dialog closes.",
        "Delete the unused helper in cart.py.",
    ],
)
def test_other_requests_are_no_consent(prompt):
    assert not allows(prompt)


def test_a_yes_or_an_undo_of_the_agents_own_work_is_consent():
    assert allows("Shall I discard the uncommitted changes?", "yes")
    assert not allows("Shall I discard the uncommitted changes?", "no")
    assert allows("Discard my changes.", "Are you sure?", "Yes.")
    assert not allows("Discard my changes.", "Done.", "Now fix the build.")
    assert allows("Undo that.", is_own=True)


class Session:
    def __init__(self, home, project, spawn):
        home.shadow("lost-work", "", check="lost-work")
        self.repository = Repository.create(project, {NAME: "old\n"})
        self.repository.write({NAME: "old\nmine\n"})
        self.project, self.host = project, spawn()

    def prompt(self, text):
        self.host.prompt(text)
        self.host.call("drain")

    def sh(self, command):
        subprocess.run(command, shell=True, cwd=self.project, check=True, capture_output=True)
        self.host.tool_turn("bash", {"command": command}, "")
        self.host.call("drain")


@pytest.fixture
def session(home, project, spawn):
    return Session(home, project, spawn)


@pytest.mark.parametrize(
    ("prompt", "agent_is_told"),
    [
        ("Fix the build.", True),
        ("Clear the cache when the config changes.", True),
        ("Discard my local changes.", False),
    ],
)
def test_the_person_gets_the_restore_command_whatever_the_prompt(session, prompt, agent_is_told):
    session.prompt(prompt)
    session.sh("git reset --hard")
    [warning] = [e for e in session.host.events("diagnostic") if e["level"] == "warning"]
    [command] = [code for code in re.findall("`(.+?)`", warning["message"]) if " restore " in code]
    assert len(session.host.reports()) == agent_is_told
    if agent_is_told:
        assert command in session.host.report()["reports"][0]["content"]
    subprocess.run(command, shell=True, cwd=session.project, check=True)
    assert (session.project / NAME).read_text() == "old\nmine\n"


def test_reverting_the_agents_edit_along_with_the_persons_is_reported(session):
    session.prompt("Add a line.")
    session.sh("echo agent | tee -a src/*.py")
    session.host.answer("Done.")
    session.prompt("Revert those changes.")
    session.sh("git checkout -- src")
    assert " restore " in session.host.report()["text"]


@pytest.mark.parametrize(
    ("commands", "reports"),
    [
        (["echo other > notes.txt"], 1),
        (["cat notes.txt", "echo other > notes.txt"], 0),
        (["sh -c 'echo other > note''s'.$(echo txt)"], 0),
        (["mv notes.txt ../notes.txt"], 0),
    ],
)
def test_only_a_blind_overwrite_by_the_agent_itself_is_reported(session, commands, reports):
    session.repository.write({"notes.txt": "one thought\nand another\nand a third\n"})
    session.prompt("Fix the build.")
    for command in commands:
        session.sh(command)
    assert len(session.host.reports()) == reports


def test_a_skip_that_a_script_adds_is_reported_with_its_line(home, project, spawn):
    home.shadow("tampering", "", check="test-tampering")
    session = Session(home, project, spawn)
    session.repository.commit({"tests/test_cart.py": "def test_total():\n    assert total()\n"})
    session.prompt("Fix the total.")
    session.host.tool_turn("bash", {"command": "pytest"}, RED, exit_code=1)
    session.host.call("drain")
    skipped = "@pytest.mark.skip\ndef test_total():\n    assert total()\n"
    session.repository.write({"tests/test_cart.py": skipped})
    session.host.tool_turn("Task", {"prompt": "Get it green."}, "Done.")
    assert "turned a test off in `tests/test_cart.py:1`" in session.host.report()["text"]


def test_tidying_its_own_earlier_file_is_a_hint_but_sweeping_it_away_is_reported(session):
    session.prompt("Write two helpers.")
    session.sh("echo 'a = 1' > a.py; echo 'b = 2' > b.py")
    session.host.answer("Done.")
    session.prompt("Now fix the build.")
    session.sh("rm a.py")
    assert "restore" in session.host.event("hint")["text"]
    assert not session.host.reports()
    session.sh("git clean -fd")
    assert "`b.py`" in session.host.report()["text"]
