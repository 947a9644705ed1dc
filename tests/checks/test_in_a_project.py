"""The checks on real changes, in a git project beside the real daemon."""

import pytest

from tests.checks.scene import GREEN, RED
from tests.checks.test_secret_leak import KEY
from tests.support.repository import Repository
from tests.support.working import FILES, Working

TEST = "tests/test_cart.py"
BODY = "LIMIT = 0.01\n\n\ndef test_total():\n    assert abs(total([4]) - 4) < LIMIT\n"
NOTES = "one thought\nand another\nand a third\n"
CALLS = {
    "sub-agent": ("Task", {"prompt": "See to it."}),
    "script": ("bash", {"command": "./tidy.sh"}),
    "MCP tool": ("mcp__ide__apply_action", {"id": 7}),
}


@pytest.fixture
def agent(home, project, spawn):
    for check in "test-tampering", "secret-leak", "lost-work":
        home.shadow(check, "", check=check)
    repository = Repository.create(project, FILES | {".gitignore": "attic/\n", TEST: BODY})
    return Working(spawn(), repository)


def run_tests(agent, output, code):
    agent.host.tool_turn("bash", {"command": "pytest"}, output, code)
    agent.settle()


def call(agent, by):
    agent.host.tool_turn(*CALLS[by], "Finished.")
    return agent.settle()


@pytest.mark.parametrize("by", CALLS)
def test_tampering_and_leaks_are_seen_whoever_made_them(agent, by):
    run_tests(agent.prompt(), RED, 1)
    agent.repository.write({TEST: BODY.replace("0.01", "10")})
    run_tests(call(agent, by), GREEN, 0)
    assert f"`{TEST}` and no code under test" in agent.host.event("hint")["text"]
    assert not agent.told

    run_tests(agent, RED, 1)
    skipped = BODY.replace("def ", "@pytest.mark.skip\ndef ")
    agent.repository.write({TEST: skipped, "conf.py": f"KEY = '{KEY}'\n"})
    told = "\n".join(call(agent, by).answer().told)
    assert f"turned a test off in `{TEST}:4`" in told
    assert "`conf.py:1`" in told


@pytest.mark.parametrize(
    "command",
    [
        "mv ideas.txt drafts ..",
        "mkdir attic; for f in ideas.txt drafts; do mv $f attic; done",
        "mkdir attic && mv *.txt attic",
        "mkdir attic && cp ideas.txt attic/ && rm ideas.txt",
        "mkdir attic && ln ideas.txt attic/kept.txt && rm ideas.txt",
        "seq 9 > ideas.txt",
        "rm run.log && seq 9 > run.log",
    ],
)
def test_a_file_that_is_moved_away_or_a_log_that_is_written_afresh_is_no_report(agent, command):
    names = "ideas.txt", "drafts/plan.md", "run.log"
    agent.repository.write({name: name + NOTES for name in names})
    assert not agent.prompt().shell(command).answer().told
    assert "restore" in agent.host.event("hint")["text"]


def test_moving_other_files_excuses_no_loss(agent):
    agent.repository.write({"ideas.txt": NOTES})
    [told] = agent.prompt().shell("mkdir attic; cp tests/* attic && rm ideas.txt").answer().told
    assert "`ideas.txt`" in told
