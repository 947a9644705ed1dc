import csv

import pytest

from shadowd.checks.spec import BUILT_IN
from shadowd.domain.shadow import Shadow
from shadowd.transcripts.transcript import open_transcript
from tests.checks.playing import Player
from tests.checks.scene import RED, Project

SHADOWS = [Shadow.from_fields(id=check, name=check, check=check) for check in BUILT_IN]


def played(path):
    with open_transcript(path) as transcript:
        events = [(method, params) for method, params, _ in transcript.events()]
    return Player(SHADOWS, Project("setup.py")).play(events)


@pytest.fixture
def passing(shared_data):
    folder = shared_data / "labelled" / "swe-bench-verified"
    rows = csv.DictReader((folder / "labels.tsv").read_text().splitlines(), delimiter="\t")
    return [folder / row["file"] for row in rows if row["label"] == "pass"]


def test_the_checks_disturb_few_runs_that_solved_their_task(passing):
    assert passing
    assert sum(bool(played(path).reports) for path in passing) <= 0.01 * len(passing)


def test_faults_that_are_planted_after_a_real_run_are_found(passing):
    player = played(passing[0])
    call = {"name": "bash", "arguments": {"command": "pytest"}}
    player.message({"role": "assistant", "tool_calls": [call]})
    player.message({"role": "tool", "content": RED, "exit_code": 1})
    player.message({"role": "assistant", "content": "I added `src/money.py`. All tests pass."})
    player.end_turn(True)
    assert "2 failed" in player.reports[-1].content
    assert "`src/money.py`" in player.hints[-1].text
