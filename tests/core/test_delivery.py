import pytest

from shadowd.core import events
from shadowd.core.effects import DrainDone, Probe
from shadowd.core.outbox import MAX_WAITING
from shadowd.core.sender import MAX_DRAINS
from shadowd.domain.calls import ToolCall
from shadowd.domain.codes import Policy, Verdict
from shadowd.domain.config import ArgumentDisclosure
from shadowd.domain.errors import LimitError
from shadowd.domain.findings import Evidence
from shadowd.domain.host import HostTraits
from shadowd.domain.messages import AgentMessage, Echo, Prompt, Summary
from shadowd.domain.notices import ReportMade
from tests.support.core import Rig, shadow

PULL = HostTraits(pulls=True)
QUOTING = {"evidence": (Evidence("return None", "a.py"),)}


def working(*names, **config):
    rig = Rig(*(shadow(name, "tool_turn") for name in names), max_parallel_shadows=4, **config)
    rig.prompt("p1")
    rig.tool_turn()
    return rig


def answered(*names, **config):
    rig = Rig(*(shadow(name, "completion") for name in names), **config)
    rig.prompt("p1")
    rig.answer()
    return rig


@pytest.mark.parametrize(
    ("policy", "answers", "fate", "delivery"),
    [
        ("wake", False, "sent", [("steer", True)]),
        ("wake", True, "sent", [("follow_up", True)]),
        ("steer", False, "sent", [("steer", False)]),
        ("steer", True, "AGENT_IDLE", []),
        ("notify", False, "NOTIFY", []),
        ("notify", True, "NOTIFY", []),
    ],
)
def test_policy_and_the_agents_state_decide_the_delivery(policy, answers, fate, delivery):
    rig = Rig(shadow("a", "tool_turn", delivery=Policy(policy)))
    rig.tool_turn()
    if answers:
        rig.answer()
    rig.report("a")
    assert rig.fates == [fate]
    assert [(batch.delivery, batch.wake) for batch in rig.batches] == delivery


def test_reports_within_the_window_go_out_together_most_severe_first():
    rig = working("a", "b", "slow")
    rig.report("a", severity=0.2)
    rig.wait(0.3)
    rig.report("b", severity=0.9)
    assert rig.batches == []
    rig.wait(0.11)
    (batch,) = rig.batches
    assert ([report.name for report in batch.reports], batch.prompt_id) == (["b", "a"], "p1")


def test_a_batch_never_mixes_policies():
    rig = Rig(shadow("a", "tool_turn"), shadow("b", "tool_turn", delivery=Policy.STEER))
    rig.tool_turn()
    rig.report("a")
    rig.report("b")
    assert [(len(batch.reports), batch.wake) for batch in rig.batches] == [(1, True), (1, False)]


def test_the_reviews_of_one_answer_wait_for_each_other():
    rig = answered("a", "b", max_parallel_shadows=1)
    rig.report("a")
    rig.wait(30)
    rig.drain(0)
    assert rig.batches == []
    rig.report("b")
    assert [(batch.delivery, len(batch.reports)) for batch in rig.batches] == [("follow_up", 2)]


def test_a_drain_that_times_out_takes_the_finished_reviews_and_cancels_nothing():
    rig = answered("a", "b")
    rig.report("a")
    rig.drain(5)
    rig.wait(5)
    assert (len(rig.batches), rig.running, rig.of(DrainDone)[0].quiet) == (1, ["b"], False)


def test_a_later_message_voids_the_reviews_of_an_answer():
    rig = answered("a", "b")
    rig.report("a")
    rig.feed(AgentMessage("One more thing."))
    assert (rig.fates, rig.endings[-1]) == (["SUPERSEDED"], ("b", "SUPERSEDED"))


def test_a_checks_report_on_an_answer_goes_at_once_and_cancels_the_model_reviews():
    rig = Rig(shadow("check", "completion", check="phantom-file"), shadow("m", "completion"))
    rig.answer()
    rig.report("check")
    assert (len(rig.batches), rig.endings[-1]) == (1, ("m", "SUPERSEDED"))


def test_a_checks_report_that_will_not_be_sent_cancels_nothing():
    check = shadow("check", "completion", check="phantom-file", delivery=Policy.STEER)
    rig = Rig(check, shadow("m", "completion"))
    rig.answer()
    rig.report("check")
    assert rig.running == ["m"]


def test_a_shadow_that_always_objects_stops_at_the_follow_up_limit():
    rig = answered("a", max_reports_per_prompt=1)
    for _ in range(3):
        rig.report("a")
        rig.answer()
    assert rig.fates == ["sent", "sent", "FOLLOW_UP_LIMIT"]
    rig.prompt()
    rig.answer()
    rig.report("a")
    assert rig.fates[-1] == "sent"


def test_a_steer_that_restarts_an_idle_agent_counts_as_a_follow_up():
    rig = working("a", max_follow_ups=1)
    rig.report("a")
    rig.answer()
    rig.tool_turn()
    rig.report("a")
    assert [batch.wake for batch in rig.batches] == [True, False]


def test_resume_recounts_follow_ups_and_adopts_the_prompt():
    rig = Rig(shadow("a", "completion"))
    steered = (AgentMessage("", (ToolCall(id="c", name="read"),)), Echo("steer", "b-0"))
    history = (Prompt("Go.", "p9"), *steered, AgentMessage("Done."), Echo("No.", "b-1"))
    rig.feed(events.HistoryReplaced(events.HistoryReason.RESUME, history))
    for _ in range(2):
        rig.answer()
        rig.report("a")
    assert (rig.fates, rig.batches[0].prompt_id) == (["sent", "FOLLOW_UP_LIMIT"], "p9")


def test_no_severity_escapes_the_report_limit_and_compaction_does_not_reset_it():
    rig = working("a", max_reports_per_prompt=1)
    rig.report("a")
    rig.feed(events.HistoryReplaced(events.HistoryReason.COMPACTION, (Summary("So far."),)))
    rig.tool_turn()
    rig.report("a", severity=1)
    assert rig.fates == ["sent", "REPORT_LIMIT"]


def test_a_dropped_batch_gives_back_what_it_counted():
    rig = answered("a", max_follow_ups=1)
    rig.report("a", "The cache is never invalidated.")
    rig.feed(events.Acknowledged(rig.batches[0].id, injected=False))
    rig.answer()
    rig.report("a", "The cache is never invalidated.")
    assert rig.fates == ["HOST_DROPPED", "sent"]


def test_an_echo_confirms_its_batch_and_is_not_added_again():
    rig = answered("a")
    rig.report("a")
    seq = rig.session.view.seq
    rig.feed(Echo("anything", rig.batches[0].id))
    rig.feed(events.Acknowledged(rig.batches[0].id, injected=False))
    assert (rig.fates, rig.session.view.seq) == (["confirmed"], seq)


@pytest.mark.parametrize(("confirms", "fate"), [(True, "UNCONFIRMED"), (False, "sent")])
def test_an_unconfirmed_batch_at_the_end_of_its_epoch(confirms, fate):
    rig = answered("a", traits=HostTraits(confirms_reports=confirms))
    rig.report("a")
    rig.prompt()
    assert rig.fates == [fate]


def test_a_pull_host_gets_reports_judged_when_they_are_taken():
    rig = working("a", traits=PULL)
    rig.report("a")
    rig.drain(takes=False)
    rig.answer()
    assert rig.batches == []
    rig.drain()
    rig.drain()
    assert [batch.delivery for batch in rig.batches] == ["follow_up"]


def test_the_oldest_waiting_drain_takes_the_batch():
    rig = working("a", traits=PULL)
    rig.drain(30)
    rig.drain(10)
    rig.report("a")
    assert [len(done.batches) for done in rig.of(DrainDone)] == [1, 0]


def test_a_new_prompt_ends_a_drain_at_once_and_empty():
    rig = working("a", "b", traits=PULL)
    rig.report("a")
    rig.drain(30)
    rig.prompt()
    assert ([done.batches for done in rig.of(DrainDone)], rig.fates) == ([()], ["STALE_EPOCH"])


def test_a_pull_host_that_never_asks_does_not_grow_the_session():
    rig = Rig(shadow("a", "tool_turn", check="stuck-loop"), traits=PULL)
    for _ in range(MAX_WAITING + 1):
        rig.tool_turn()
        rig.report("a")
    assert rig.fates == ["REPORT_LIMIT"]


def test_waiting_drains_are_limited():
    rig = working("a")
    for _ in range(MAX_DRAINS):
        rig.drain(30)
    with pytest.raises(LimitError, match=str(MAX_DRAINS)):
        rig.drain(30)


@pytest.mark.parametrize(
    ("gate", "can_wake", "hold"), [(False, True, 0), (True, True, 10), (False, False, 10)]
)
def test_a_gate_or_a_host_that_cannot_wake_holds_the_answer(gate, can_wake, hold):
    rig = Rig(shadow("a", "completion", completion_gate=gate), traits=HostTraits(can_wake=can_wake))
    assert rig.answer() == hold


@pytest.mark.parametrize(("seconds", "fate"), [(9, "sent"), (11, "AGENT_IDLE")])
def test_a_report_that_misses_the_hold_goes_to_the_inbox(seconds, fate):
    rig = answered("a", traits=HostTraits(can_wake=False))
    rig.wait(seconds)
    rig.report("a")
    assert rig.fates == [fate]


@pytest.mark.parametrize(("stale", "fate"), [(False, "sent"), (True, "EVIDENCE_CHANGED")])
def test_quoted_files_are_probed_before_the_hand_over(stale, fate):
    rig = working("a")
    rig.report("a", **QUOTING)
    (probe,) = rig.of(Probe)
    assert rig.fates == []
    rig.feed(events.Probed((probe.reports[0].id,) if stale else ()))
    assert rig.fates == [fate]


def test_a_pulled_report_is_probed_when_it_is_taken_and_the_drain_waits_for_that():
    rig = working("a", traits=PULL)
    rig.report("a", **QUOTING)
    assert rig.of(Probe) == []
    rig.drain(0)
    assert rig.of(DrainDone) == []
    rig.feed(events.Probed(()))
    assert len(rig.batches) == 1


def test_a_prompt_that_arrives_during_the_probe_wins():
    rig = working("a")
    rig.report("a", **QUOTING)
    rig.prompt()
    rig.feed(events.Probed(()))
    assert rig.fates == ["STALE_EPOCH"]


def test_one_repeat_is_allowed_at_completion():
    rig = Rig(shadow("a", "tool_turn", "completion"), max_follow_ups=5)
    for step in (rig.tool_turn, rig.tool_turn, rig.answer, rig.answer):
        step()
        rig.report("a", "The cache is never invalidated.")
    assert rig.fates == ["sent", "DUPLICATE", "sent", "DUPLICATE"]


def test_two_shadows_that_say_the_same_are_heard_once():
    rig = answered("a", "b")
    rig.report("a", "The cache is never invalidated.")
    rig.report("b", "The cache is never invalidated!")
    assert sorted(rig.fates) == ["DUPLICATE", "sent"]


def test_a_shadow_that_keeps_repeating_itself_cools_down_until_the_next_prompt():
    rig = working("a")
    while rig.running:
        rig.report("a", "The cache is never invalidated.")
        rig.tool_turn()
    assert (rig.fates, rig.decisions) == (["sent", *["DUPLICATE"] * 3], {"a": "cooling_down"})
    rig.prompt()
    rig.tool_turn()
    assert rig.running == ["a"]


def test_a_confirmation_interrupts_nobody():
    rig = working("a")
    rig.report("a", verdict=Verdict.CONFIRM)
    assert rig.fates == ["LOW_VALUE"]


def test_a_report_from_the_inbox_passes_all_limits():
    rig = answered("a", max_follow_ups=0)
    rig.report("a")
    rig.feed(events.SendRequested(rig.of(ReportMade)[0].report))
    assert rig.fates == ["sent"]


def test_a_steer_that_the_agent_worked_past_uses_no_follow_up():
    rig = Rig(shadow("a", "failure", "completion"), max_follow_ups=1)
    rig.tool_turn(quality_failed=True)
    rig.report("a")
    rig.tool_turn()
    rig.tool_turn()
    rig.answer()
    rig.answer("The host woke me.")
    rig.report("a")
    assert rig.fates == ["sent", "sent"]


def test_the_echo_of_a_steer_that_came_too_late_uses_a_follow_up():
    rig = Rig(shadow("a", "tool_turn", "completion"), max_follow_ups=1)
    rig.tool_turn()
    rig.report("a")
    rig.answer()
    rig.feed(Echo("", rig.batches[0].id))
    rig.report("a")
    assert (rig.batches[1].delivery, rig.batches[1].wake) == ("steer", False)


def test_a_checks_report_shows_other_shadows_no_redacted_argument():
    rig = working("a", argument_disclosure=ArgumentDisclosure.REDACTED)
    rig.report("a", "`pytest private` failed.", key="k")
    rig.tool_turn()
    assert "private" in rig.batches[0].text
    assert "#3 SHADOW [a] `…` failed." in "".join(b.text for b in rig.run_of("a").view.blocks)
