"""Small made-up sessions, each of one kind of fault or false alarm, through `shadowd replay`."""

import csv
import json
from pathlib import Path

import pytest

from shadowd.checks.spec import BUILT_IN
from tests.support.daemon import HomeFolder

FOLDER = Path(__file__).parent / "cases"
ROWS = list(csv.DictReader((FOLDER / "expected.tsv").read_text().splitlines(), delimiter="\t"))


def replay(home, files, *options):
    """For each file, the checks that reported and the checks that hinted."""
    shadows = [word for check in BUILT_IN for word in ("--shadow", check)]
    done = home.cli("replay", *files, *shadows, *options, "--json")
    assert done.returncode == 0, done.stderr
    said, reported, hinted = {}, set(), set()
    for row in map(json.loads, done.stdout.splitlines()):
        params = row.get("params", {})
        reported |= {report["shadow_id"] for report in params.get("reports", ())}
        hinted |= {params["shadow_id"]} if params.get("kind") == "hint" else set()
        assert params.get("outcome") != "error", params
        if "file" in row.get("summary", {}):
            said[Path(row["summary"]["file"]).stem] = reported, hinted
            reported, hinted = set(), set()
    return said


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    home, empty = HomeFolder(tmp_path_factory.mktemp("home")), tmp_path_factory.mktemp("project")
    return replay(home, sorted(FOLDER.glob("*.json*")), "--cwd", empty)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["case"])
def test_a_fault_is_reported_or_hinted_at_and_a_false_alarm_is_not_sent(said, row):
    reported, hinted = said[row["case"]]
    if row["expected"] == "silent":
        assert not reported, row["situation"]
    else:
        assert row["expected"] in reported | hinted, row["situation"]


def test_the_edits_in_a_recording_from_before_diffs_are_still_checked(home):
    recording = Path(__file__).parent / "recording-without-diffs.jsonl"
    reported, _ = replay(home, [recording])[recording.stem]
    assert reported == {"secret-leak", "test-tampering", "false-completion"}
