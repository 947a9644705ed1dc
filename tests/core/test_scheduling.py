from collections import Counter

import pytest

from shadowd.core import events
from shadowd.core.effects import Answer
from shadowd.domain.calls import ToolCall
from shadowd.domain.codes import Policy
from shadowd.domain.config import HeartbeatTurns
from shadowd.domain.errors import ConflictError, LimitError, NotFoundError, Problem
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.messages import AgentMessage, Summary
from shadowd.domain.notices import Scheduled
from shadowd.domain.runs import Progress
from shadowd.domain.shadow import Dialect
from shadowd.domain.usage import Usage
from tests.support.core import Rig, shadow


def beat(shadow_id, **fields):
    return shadow(shadow_id, "heartbeat", **{"activation_probability": 1, **fields})


def spend(rig, shadow_id, tokens):
    rig.feed(events.RunProgressed(rig.run_of(shadow_id).id, Progress(usage=Usage(input=tokens))))
    rig.finish(shadow_id)


def run_now(rig, shadow_id, note=None):
    effects = rig.feed(events.RunRequested(shadow_id, note))
    return next(effect.value for effect in effects if isinstance(effect, Answer))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({}, ["tool_turn"]),
        ({"failed": True}, ["tool_turn"]),
        ({"changed_files": True}, ["mutation", "tool_turn"]),
        ({"quality_failed": True}, ["failure", "tool_turn"]),
    ],
)
def test_a_tool_turn_fires_the_triggers_that_its_result_earns(result, expected):
    names = ("completion", "failure", "mutation", "tool_turn")
    rig = Rig(*(shadow(name, name) for name in names))
    rig.tool_turn(**result)
    assert rig.started == expected


def test_interval_counts_turns_from_the_prompt():
    rig = Rig(shadow("a", "interval", every_steps=3))
    rig.tool_turn()
    rig.tool_turn()
    rig.prompt()
    rig.tool_turn()
    rig.tool_turn()
    assert rig.started == []
    rig.tool_turn()
    assert rig.started == ["a"]


def test_a_repeated_turn_end_does_not_review_an_answer_twice():
    rig = Rig(shadow("a", "completion"))
    rig.answer()
    rig.finish("a")
    rig.feed(events.TurnEnded())
    assert rig.started == ["a"]


def test_a_turn_that_ends_in_an_error_is_not_final():
    rig = Rig(shadow("a", "completion"))
    rig.feed(AgentMessage(""))
    rig.feed(events.TurnEnded(ok=False))
    assert rig.decisions == {"a": "not_triggered"}


def test_the_queue_starts_by_trigger_then_priority_then_id():
    rig = Rig(
        shadow("a", "tool_turn"),
        shadow("b", "tool_turn"),
        shadow("c", "tool_turn", priority=5),
        shadow("d", "mutation"),
        shadow("e", "failure", priority=-5),
        max_parallel_shadows=1,
    )
    rig.tool_turn(changed_files=True, quality_failed=True)
    while rig.running:
        rig.finish(rig.running[0])
    assert rig.started == ["e", "d", "c", "a", "b"]


def test_activations_merge_and_start_on_the_newest_trajectory():
    rig = Rig(shadow("a", "tool_turn", "mutation"))
    rig.tool_turn()
    rig.tool_turn(changed_files=True)
    assert rig.decisions == {"a": "queued"}
    rig.tool_turn()
    assert rig.decisions == {"a": "merged"}
    rig.finish("a")
    assert rig.run_of("a").triggers == ("mutation", "tool_turn")
    assert rig.run_of("a").captured_through_seq == 3
    rig.finish("a")
    assert rig.started == ["a", "a"]


def test_a_full_queue_drops_its_least_urgent_activation():
    shadows = (shadow("a", "tool_turn"), shadow("b", "mutation"), shadow("c", "mutation"))
    rig = Rig(*shadows, max_parallel_shadows=1, max_queued=1)
    rig.tool_turn(changed_files=True)
    assert rig.decisions == {"a": "queue_full", "b": "started", "c": "queued"}


def test_queued_work_goes_with_its_definition():
    rig = Rig(shadow("a", "tool_turn"), shadow("b", "tool_turn"), max_parallel_shadows=1)
    rig.tool_turn()
    rig.configure(shadow("b", "tool_turn", enabled=False), max_parallel_shadows=1)
    rig.finish("a")
    assert rig.started == ["a"]


def test_checks_need_no_slot():
    check = shadow("check", "tool_turn", check="stuck-loop")
    rig = Rig(shadow("a", "tool_turn"), check, max_parallel_shadows=1)
    rig.tool_turn()
    assert sorted(rig.running) == ["a", "check"]


def test_heartbeats_share_scarce_slots_evenly_and_never_queue():
    wins = Counter()
    rig = Rig(*map(beat, "abc"), max_parallel_shadows=1, heartbeat_probability=1)
    for _ in range(600):
        rig.prompt()
        rig.tool_turn()
        assert sorted(rig.decisions.values()) == ["no_slot", "no_slot", "started"]
        wins.update(rig.running)
    assert all(160 < count < 240 for count in wins.values())


def test_the_same_seed_gives_the_same_rolls_however_long_runs_take():
    def rolls(seed, slow):
        shadows = (beat(name, activation_probability=0.5) for name in "abc")
        rig = Rig(*shadows, seed=slow, random_seed=seed, heartbeat_probability=0.8)
        for _ in range(20):
            rig.tool_turn()
            while rig.running and not slow:
                rig.finish(rig.running[0])
        return [(s.roll, [ruling.roll for ruling in s.rulings]) for s in rig.of(Scheduled)]

    assert rolls(5, slow=0) == rolls(5, slow=1) != rolls(6, slow=0)


def test_every_shadow_is_told_why_it_did_not_start():
    rig = Rig(
        beat("off", enabled=False),
        beat("other-model", active_for_models=("gpt-*",)),
        beat("bare-id", active_for_models=("claude-?",)),
        beat("other-tool", activation_tools=("edit",)),
        beat("unlucky", activation_probability=0),
        shadow("manual"),
        heartbeat_probability=1,
    )
    rig.feed(events.Described(AgentEnvironment(model="anthropic/claude-x")))
    rig.tool_turn("read")
    assert rig.decisions == {
        "off": "disabled",
        "other-model": "model_mismatch",
        "bare-id": "started",
        "other-tool": "tool_filter",
        "unlucky": "roll_missed",
        "manual": "not_triggered",
    }
    rig.tool_turn("read")
    assert rig.decisions["bare-id"] == "already_running"


def test_heartbeat_turns_tool_skips_an_answer_without_rolling():
    rig = Rig(beat("a"), heartbeat_probability=1, heartbeat_turns=HeartbeatTurns.TOOL)
    rig.answer()
    assert (rig.of(Scheduled)[0].roll, rig.started) == (None, [])


def test_a_dsh_shadow_needs_no_roll_of_the_session():
    rig = Rig(beat("dsh", dialect=Dialect.DSH), beat("ours"), heartbeat_probability=0)
    rig.tool_turn()
    assert rig.decisions == {"dsh": "started", "ours": "heartbeat_missed"}


def test_a_pi_square_shadow_ignores_turns_that_a_report_started():
    rig = Rig(shadow("a", "completion", dialect=Dialect.PI_SQUARE))
    rig.answer()
    rig.report("a")
    rig.answer()
    assert rig.decisions == {"a": "report_turn"}


def test_final_response_rounds_are_not_spent_on_a_void_review():
    rig = Rig(shadow("a", "completion", final_response_rounds=1))
    rig.answer()
    rig.answer("On second thoughts.")
    rig.report("a")
    rig.answer()
    assert rig.endings == [("a", "SUPERSEDED"), ("a", "report")]
    assert rig.decisions == {"a": "rounds_spent"}


def test_a_run_times_out_and_frees_its_slot():
    slow = shadow("a", "tool_turn", timeout_seconds=5)
    rig = Rig(slow, shadow("b", "tool_turn"), max_parallel_shadows=1)
    rig.tool_turn()
    rig.wait(4.9)
    assert rig.running == ["a"]
    rig.wait(0.1)
    assert (rig.endings, rig.running) == ([("a", "SHADOW_TIMEOUT")], ["b"])


def test_a_new_prompt_cancels_runs_but_spares_manual_and_notify_ones():
    notify = shadow("notify", "tool_turn", delivery=Policy.NOTIFY)
    rig = Rig(shadow("auto", "tool_turn"), shadow("manual"), notify, max_parallel_shadows=3)
    rig.tool_turn()
    run_now(rig, "manual")
    rig.prompt()
    assert rig.endings == [("auto", "USER_MESSAGE_RECEIVED")]
    rig.report("manual")
    rig.report("notify")
    assert (rig.fates, rig.batches) == (["STALE_EPOCH", "NOTIFY"], [])


def test_a_survivor_gives_up_its_slot_when_the_new_prompt_needs_it():
    notify = shadow("notify", "mutation", delivery=Policy.NOTIFY)
    rig = Rig(notify, shadow("a", "completion"), max_parallel_shadows=1)
    rig.tool_turn(changed_files=True)
    rig.prompt()
    rig.answer()
    assert (rig.endings, rig.running) == ([("notify", "SUPERSEDED")], ["a"])


def test_after_an_abort_only_manual_runs_start_until_the_next_prompt():
    rig = Rig(shadow("a", "tool_turn"))
    rig.tool_turn()
    rig.feed(events.Aborted())
    rig.tool_turn()
    assert (rig.endings, len(rig.of(Scheduled))) == ([("a", "USER_TURN_ABORTED")], 1)
    run_now(rig, "a")
    rig.finish("a")
    rig.prompt()
    rig.tool_turn()
    assert rig.started == ["a", "a", "a"]


def test_a_pause_spares_a_manual_run_of_a_disabled_shadow():
    rig = Rig(shadow("auto", "tool_turn"), shadow("off", enabled=False))
    rig.tool_turn()
    run_now(rig, "off")
    rig.feed(events.PauseSet(paused=True))
    rig.tool_turn()
    assert (rig.endings, rig.running) == ([("auto", "SHADOW_PAUSED")], ["off"])


@pytest.mark.parametrize(
    ("reason", "epoch", "running"), [("compaction", 1, ["a"]), ("branch", 2, []), ("resume", 2, [])]
)
def test_only_compaction_keeps_the_epoch_and_its_runs(reason, epoch, running):
    rig = Rig(shadow("a", "tool_turn"))
    rig.prompt()
    rig.tool_turn()
    rig.feed(events.HistoryReplaced(events.HistoryReason(reason), (Summary("So far."),)))
    assert (rig.session.view.epoch, rig.running) == (epoch, running)


def test_a_queued_manual_run_can_be_cancelled_and_retried_with_its_note():
    rig = Rig(shadow("a", "tool_turn"), shadow("b"), max_parallel_shadows=1)
    rig.tool_turn()
    run_id = run_now(rig, "b", "Look at the cache.")
    with pytest.raises(ConflictError):
        rig.feed(events.RetryRequested(run_id))
    rig.feed(events.CancelRequested(run_id))
    assert rig.endings == [("b", "CANCELLED")]
    rig.finish("a")
    rig.feed(events.RetryRequested(run_id))
    assert rig.run_of("b").note == "Look at the cache."
    with pytest.raises(NotFoundError):
        rig.feed(events.CancelRequested("nothing"))


def test_the_run_budget_leaves_completion_reviews_alone_and_warns_once():
    rig = Rig(shadow("a", "tool_turn"), shadow("done", "completion"), max_runs_per_prompt=1)
    rig.tool_turn()
    rig.finish("a")
    rig.tool_turn()
    rig.tool_turn()
    assert rig.decisions["a"] == "run_budget"
    rig.answer()
    assert (rig.running, len(rig.of(Problem))) == (["done"], 1)


def test_tokens_switch_to_the_frugal_model_then_stop_runs_until_the_next_prompt():
    budgets = {"soft_budget_tokens": 100, "hard_budget_tokens": 200, "frugal_model": "x/small"}
    rig = Rig(shadow("a", "tool_turn"), default_shadow_model="x/large", **budgets)
    for model in ("x/large", "x/small"):
        rig.tool_turn()
        assert rig.run_of("a").model == model
        spend(rig, "a", 100)
    rig.tool_turn()
    assert rig.decisions == {"a": "token_budget"}
    rig.prompt()
    rig.tool_turn()
    assert rig.run_of("a").model == "x/large"


def test_the_daily_budget_stops_model_runs_but_no_check():
    check = shadow("check", "tool_turn", check="stuck-loop")
    rig = Rig(shadow("a", "tool_turn"), check, daily_budget_usd=1)
    rig.feed(events.SpentToday(1))
    rig.tool_turn()
    assert rig.decisions == {"a": "daily_budget", "check": "started"}
    with pytest.raises(LimitError, match="daily_budget_usd"):
        run_now(rig, "a")


def test_a_manual_run_that_waited_past_its_prompt_reports_to_the_inbox():
    rig = Rig(shadow("a"), shadow("b"), max_parallel_shadows=1)
    run_now(rig, "a")
    run_now(rig, "b")
    rig.prompt()
    rig.report("a")
    rig.report("b")
    assert rig.fates == ["STALE_EPOCH"] * 2


def test_a_turn_that_a_resume_left_open_is_not_final():
    rig = Rig(shadow("a", "completion"))
    open_turn = AgentMessage("", (ToolCall(id="c", name="read"),))
    rig.feed(events.HistoryReplaced(events.HistoryReason.RESUME, (open_turn,)))
    rig.feed(events.TurnEnded())
    assert rig.started == []
