"""The filter for repeats and filler, on reports that a model wrote and labelled for the purpose."""

import json
from pathlib import Path

import pytest

from tests.support.core import Rig, shadow

TUNING, HELD_OUT = (
    json.loads(Path(__file__).with_name(f"reports_{name}.json").read_text("utf-8"))
    for name in ("for_tuning", "held_out")
)
REPORTS = {kind: TUNING[kind] + HELD_OUT[kind] for kind in TUNING}


def sent(contents, **fields):
    rig = Rig(shadow("a", "tool_turn"))
    for content in contents:
        rig.tool_turn()
        if rig.running:
            rig.report("a", content, **fields)
    return rig.fates.count("sent")


def test_of_five_rewordings_one_is_sent():
    assert [group for group in REPORTS["rewordings"] if sent(group) != 1] == []


def test_five_findings_about_one_file_are_all_sent():
    missed = [group for group in REPORTS["different"] if sent(group, refs=(1,)) != 5]
    # Word overlap cannot tell these apart: "withdraw accepts…" and "deposit accepts…", and
    # two short findings about one coupon. Each such report is kept in the inbox.
    assert [group[0].split()[:2] for group in missed] == [
        ["The", "discount"],
        ["AccountService.java:", "withdraw"],
    ]


def test_filler_is_held_back_and_a_terse_finding_is_not():
    assert [text for text in REPORTS["filler"] if sent([text])] == []
    assert [text for text in REPORTS["terse"] if not sent([text])] == []


@pytest.mark.parametrize(
    "template", ["{}.py never closes its file handle.", "load_{}() never closes its file handle."]
)
def test_the_same_fault_in_another_place_is_new(template):
    assert sent([template.format("users"), template.format("orders")]) == 2


def test_a_checks_reports_are_told_apart_by_their_keys_alone():
    rig = Rig(shadow("a", "tool_turn"))
    for key in ("first loop", "second loop", "first loop"):
        rig.tool_turn()
        rig.report("a", "You repeated a call.", key=key)
    assert rig.fates == ["sent", "sent", "DUPLICATE"]
