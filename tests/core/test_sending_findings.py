"""How findings leave a session, and which runs go on when the agent does."""

from dataclasses import replace

import pytest

from shadowd.core import events
from shadowd.core.effects import DrainDone, Probe
from shadowd.core.outbox import FINDING_WAIT_SECONDS
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.changes import FileDiff, FileStatus, Line, Sign
from shadowd.domain.codes import Outcome, Policy
from shadowd.domain.errors import Problem
from shadowd.domain.findings import Finding, Location
from shadowd.domain.host import HostTraits
from shadowd.domain.messages import AgentMessage
from shadowd.domain.runs import RunResult
from tests.support.core import Rig, shadow

LATE = shadow("late", "completion", delivery=Policy.CARRY)


def stored(number, **fields):
    place = Location("a.py", number, number, (Line(Sign.ADDED, f"line {number}", number),))
    finding = Finding("x" * 200, id=f"f-{number}", title=f"Fault {number}", locations=(place,))
    return replace(finding, **fields)


def answered(*shadows, **options):
    rig = Rig(*shadows, **options)
    rig.prompt()
    rig.answer()
    return rig


def find(rig, shadow_id, *findings):
    rig.feed(events.RunFinished(rig.run_of(shadow_id).id, RunResult(Outcome.REPORT, findings)))


def grant_claims(rig):
    reports = rig.of(Probe)[-1].reports
    rig.feed(events.Probed((), tuple((report.id, report.findings) for report in reports)))


def write(rig, path):
    diff = FileDiff(path=path, status=FileStatus.WRITTEN)
    call = ToolCall(id=f"c{len(rig.effects)}", name="write", writes=(path,), diffs=(diff,))
    rig.feed(AgentMessage("", (call,)))
    rig.feed(ToolResult(call_id=call.id, changed_files=True))
    rig.feed(events.TurnEnded())


def test_the_agent_gets_the_worst_findings_whole_and_the_number_of_the_rest():
    rig = answered(LATE, max_batch_chars=800)
    find(rig, "late", *(stored(number, severity=number / 10) for number in range(1, 6)))
    grant_claims(rig)
    (batch,) = rig.batches
    assert f"a.py:5: Fault 5\n> line 5\n{'x' * 200}\n\n[late]\na.py:4" in batch.text
    assert "3 more did not fit" in batch.text
    assert len(batch.text) <= 800
    assert [each.id for each in batch.reports[0].findings if each.is_sent] == ["f-5", "f-4"]


@pytest.mark.parametrize("traits", [HostTraits(), HostTraits(pulls=True, can_wake=False)])
def test_a_finding_waits_only_briefly_for_a_slower_shadow(traits):
    rig = answered(LATE, shadow("quick", "completion"), traits=traits)
    rig.drain(60)
    find(rig, "quick", stored(1))
    rig.wait(FINDING_WAIT_SECONDS - 0.1)
    assert not rig.of(Probe)
    rig.wait(0.2)
    grant_claims(rig)
    assert len(rig.batches) == 1
    assert len(rig.of(DrainDone)) == traits.pulls
    rig.tool_turn()
    assert rig.running == ["late"]


def test_the_person_hears_at_once_of_a_finding_that_must_wait_for_their_prompt():
    rig = answered(LATE, traits=HostTraits(can_wake=False), completion_gate_seconds=0)
    rig.prompt()
    rig.feed(AgentMessage("It is a float."))
    rig.feed(events.TurnEnded())
    find(rig, "late", stored(1))
    (told,) = rig.of(Problem)
    assert "a.py:1 Fault 1 (f-1)" in told.message
    rig.prompt()
    grant_claims(rig)
    assert "About your earlier work" in rig.batches[0].text


def test_a_carry_review_that_waits_for_a_slot_outlives_the_prompt_too():
    rig = answered(LATE, shadow("first", "completion", priority=1), max_parallel_shadows=1)
    rig.prompt()
    assert (rig.endings, rig.running) == ([("first", "USER_MESSAGE_RECEIVED")], ["late"])
    assert rig.run_of("late").epoch == 1


@pytest.mark.parametrize(
    ("event", "reason"),
    [(events.Aborted(), "USER_TURN_ABORTED"), (events.PauseSet(True), "SHADOW_PAUSED")],
)
def test_abort_and_pause_still_cancel_a_carry_review(event, reason):
    rig = answered(LATE)
    rig.prompt()
    rig.feed(event)
    assert rig.endings == [("late", reason)]


def test_a_carry_command_goes_on_until_the_agent_changes_a_file_that_it_watches():
    fields = {"command": "make test", "when_changed": ("*.py",), "delivery": Policy.CARRY}
    rig = Rig(shadow("tests", "completion", **fields), traits=HostTraits(can_wake=False))
    rig.prompt()
    write(rig, "a.py")
    rig.answer()
    for _ in range(2):
        rig.prompt()
        write(rig, "notes.md")
        rig.answer()
    assert (rig.started, rig.endings, rig.decisions) == (["tests"], [], {"tests": "unchanged"})
    rig.prompt()
    write(rig, "a.py")
    assert rig.endings == [("tests", "SUPERSEDED")]
