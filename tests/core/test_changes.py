"""Snapshots, cursors, hints and carried reports, in the core alone."""

import pytest

from shadowd.core import events
from shadowd.core.effects import DrainDone, Probe, StartRun, TakeSnapshot
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.change_log import changed_paths
from shadowd.domain.changes import FileDiff
from shadowd.domain.codes import Decision, Outcome, Policy, Reason, ReportState, Trigger
from shadowd.domain.config import Config
from shadowd.domain.errors import UnavailableError
from shadowd.domain.findings import Evidence
from shadowd.domain.host import HostTraits
from shadowd.domain.messages import AgentMessage, Prompt
from shadowd.domain.notices import RunStarted
from shadowd.domain.paths import path_matcher
from shadowd.domain.reports import GivenHint, Hint
from shadowd.domain.runs import RunResult
from shadowd.domain.shadow import Capture, Sight
from shadowd.domain.snapshots import Author, FileStep, Observation
from tests.support.core import Rig, shadow

REVIEW = shadow(
    "review",
    "completion",
    when_changed=("*.py",),
    capture=Capture.SINCE_REVIEW,
    sees=(Sight.CHANGES, Sight.HINTS),
)
CHECK = shadow("check", "completion", "mutation", check="secret-leak")
NO_WAKE = HostTraits(pulls=True, can_wake=False)


def watching(*shadows, **options):
    rig = Rig(*shadows, **options)
    rig.feed(events.SnapshotsSwitched(on=True))
    rig.prompt()
    show(rig)
    return rig


def show(rig, *paths, **observed):
    """Answers every snapshot that is due. The first shows these files as changed."""
    steps = tuple(FileStep(path, None, f"after {len(rig.effects)}") for path in paths)
    observation = Observation(steps=steps, **observed)
    while not rig.session._context.change_log.is_current:
        rig.feed(events.SnapshotTaken(rig.of(TakeSnapshot)[-1].number, observation))
        observation = Observation()


def edit(rig, path, *, ends=True):
    call = ToolCall(id=path, name="edit", diffs=(FileDiff(path=path),))
    rig.feed(AgentMessage("", (call,)))
    rig.feed(ToolResult(call_id=path, changed_files=True))
    if ends:
        rig.feed(events.TurnEnded())


def shown(rig, shadow_id="review"):
    return changed_paths(rig.run_of(shadow_id).view.changes)


def test_a_cancelled_review_leaves_no_hole_and_a_completed_one_is_not_repeated():
    rig = watching(REVIEW)
    seen = []
    for path, completes in (("a.py", False), ("b.py", True), ("c.py", True)):
        rig.tool_turn("bash")
        rig.answer()
        show(rig, path)
        view = rig.run_of("review").view
        seen.append((shown(rig), view.blocks[0].entries[0].seq, len(view.earlier_prompts)))
        if completes:
            rig.finish("review")
        rig.prompt()
        show(rig)
    assert seen == [(["a.py"], 1, 0), (["a.py", "b.py"], 1, 0), (["c.py"], 7, 1)]


def test_a_review_waits_for_the_snapshot_and_the_hold_covers_that():
    rig = watching(REVIEW, traits=NO_WAKE)
    assert rig.answer() == 10
    rig.drain(10)
    assert (rig.decisions, rig.started) == ({"review": Decision.QUEUED}, [])
    assert not rig.session.view.is_quiet
    show(rig, "notes.md")
    assert rig.session.view.is_quiet
    assert not rig.of(RunStarted)


def test_without_snapshots_no_change_is_known_at_once():
    rig = Rig(REVIEW)
    rig.prompt()
    rig.answer()
    assert rig.decisions == {"review": Decision.UNCHANGED}


def test_snapshots_that_fall_behind_merge_and_keep_each_change_at_its_call():
    rig = watching(CHECK)
    before = len(rig.of(TakeSnapshot))
    for number in range(20):
        edit(rig, f"{number}.py")
    rig.feed(events.SnapshotTaken(rig.of(TakeSnapshot)[-1].number, Observation()))
    assert len(rig.of(TakeSnapshot)[-1].request.edited) == 19
    show(rig, "5.py")
    assert len(rig.of(TakeSnapshot)) == before + 2
    told = [start.run for start in rig.of(StartRun) if start.run.view.new_changes]
    assert [run.captured_through_seq for run in told] == [7]


def test_the_persons_time_is_never_merged_into_the_agents():
    rig = watching()
    rig.tool_turn("bash")
    for _ in range(10):
        rig.answer()
        rig.prompt()
    show(rig)
    asked = [effect.request for effect in rig.of(TakeSnapshot)[2:]]
    assert len(asked) <= 4
    assert (asked[-1].author, asked[-1].opens_prompt) == (Author.OTHERS, True)


@pytest.mark.parametrize(
    ("observation", "paths"),
    [(None, ["a.py"]), (Observation(unseen=("a.py",)), ["a.py"]), (Observation(), [])],
)
def test_an_edit_call_counts_only_where_no_snapshot_could_see(observation, paths):
    rig = watching()
    edit(rig, "a.py")
    rig.feed(events.SnapshotTaken(rig.of(TakeSnapshot)[-1].number, observation))
    assert changed_paths(rig.session._context.change_log.log) == paths


def test_a_hint_fires_its_trigger_once_and_is_shown_to_a_review_of_the_same_answer():
    rig = Rig(CHECK, REVIEW, shadow("second", "hint"))
    rig.prompt()
    edit(rig, "a.py")
    rig.finish("check")
    rig.answer()
    assert "review" not in rig.started
    hints = (Hint("No test ran."), Hint("No test ran."))
    rig.feed(events.RunFinished(rig.run_of("check").id, RunResult(Outcome.SILENT, hints=hints)))
    assert rig.run_of("second").triggers == (Trigger.HINT,)
    assert list(rig.run_of("review").view.hints) == rig.of(GivenHint)
    assert (len(rig.of(GivenHint)), rig.batches) == (1, [])


def test_the_calls_of_an_unanswered_prompt_are_checked_after_a_restart():
    rig = Rig(shadow("check", "mutation", check="secret-leak"))
    old, new = (ToolCall(id=name, name="edit", diffs=(FileDiff(path=name),)) for name in "ab")
    history = [
        Prompt("One."),
        AgentMessage("", (old,)),
        ToolResult(call_id="a", changed_files=True),
    ]
    history += [AgentMessage("Done."), Prompt("Two."), AgentMessage("", (new,))]
    history += [ToolResult(call_id="b", changed_files=True)]
    rig.feed(events.HistoryReplaced(events.HistoryReason.RESUME, tuple(history)))
    rig.answer()
    assert changed_paths(rig.run_of("check").view.new_changes) == ["b"]


@pytest.mark.parametrize(
    ("quote_is_gone", "fate"), [(False, ReportState.SENT), (True, Reason.EVIDENCE_CHANGED)]
)
def test_a_late_report_is_carried_to_the_next_prompt_if_it_still_holds(quote_is_gone, fate):
    rig = Rig(shadow("late", "completion", delivery=Policy.CARRY), traits=NO_WAKE)
    rig.prompt()
    rig.answer()
    rig.wait(11)
    rig.report("late", evidence=(Evidence("x = 1", "a.py"),))
    rig.prompt()
    rig.drain()
    rig.feed(events.Probed(tuple(r.id for r in rig.of(Probe)[-1].reports if quote_is_gone)))
    assert rig.fates == [fate]
    assert all("earlier work" in batch.text and batch.epoch == 2 for batch in rig.batches)


def test_a_carried_report_goes_to_the_inbox_when_the_session_ends():
    rig = Rig(shadow("late", "completion", delivery=Policy.CARRY), traits=NO_WAKE)
    rig.prompt()
    rig.answer()
    rig.wait(11)
    rig.report("late")
    rig.feed(events.Closed(Reason.SESSION_ENDED))
    assert rig.fates == [Reason.SESSION_ENDED]


@pytest.mark.parametrize("slots_after", [1, 2, 3])
def test_a_run_that_outlived_its_prompt_always_makes_way(slots_after):
    notes = [shadow(name, "tool_turn", delivery=Policy.NOTIFY) for name in "ab"]
    rig = Rig(*notes, max_parallel_shadows=2)
    rig.prompt()
    rig.tool_turn()
    rig.prompt()
    rig.configure(notes[0], max_parallel_shadows=slots_after)
    rig.tool_turn()
    assert rig.decisions == {"a": Decision.STARTED}
    assert len(rig.running) == min(slots_after, 2)


def test_unreadable_settings_stop_models_and_leave_the_checks():
    shadows = (CHECK, shadow("model", "completion"))
    rig = Rig(*shadows)
    rig.prompt()
    rig.answer()
    rig.feed(events.Configured(Config(), shadows, "config.json is broken."))
    assert rig.running == ["check"]
    rig.answer()
    assert rig.decisions == {"check": Decision.STARTED, "model": Decision.UNREADABLE_SETTINGS}
    with pytest.raises(UnavailableError, match="is broken"):
        rig.feed(events.RunRequested("model"))


def test_a_spent_run_budget_shows_until_the_next_prompt():
    rig = Rig(shadow("a", "tool_turn"), max_runs_per_prompt=0)
    budget = rig.session._budget
    rig.prompt()
    rig.tool_turn()
    assert budget.is_short
    assert "max_runs_per_prompt" in budget.warnings[0].message
    rig.prompt()
    assert (budget.is_short, budget.warnings) == (False, [])


@pytest.mark.parametrize(
    ("globs", "matching", "others"),
    [
        (["*.py"], ["a.py", "x/.y/a.py"], ["a.pyc"]),
        (["**/*.{ts,tsx}"], ["a.ts", "x/a.tsx"], ["a.js"]),
        (["src/*.py"], ["src/a.py"], ["x/src/a.py", "src/x/a.py"]),
        (["src/"], ["src/a", "src/x/a"], ["srcs/a", "src"]),
        (["./src/**", "!*.md"], ["src/a.py"], ["src/a.md", "a.py"]),
        (["!docs/**"], ["a.py"], ["docs/a.py"]),
    ],
)
def test_globs(globs, matching, others):
    assert list(filter(path_matcher(tuple(globs)), matching + others)) == matching


def test_a_late_change_is_checked_although_an_older_run_still_waits():
    rig = watching(shadow("check", "mutation", check="secret-leak"))
    rig.tool_turn("bash")
    edit(rig, "a.js")
    rig.tool_turn("bash")
    rig.feed(events.SnapshotTaken(rig.of(TakeSnapshot)[-1].number, Observation()))
    show(rig, "a.js", "b.js")
    looked_at = [changed_paths(start.run.view.new_changes) for start in rig.of(StartRun)]
    assert sorted(path for paths in looked_at for path in paths) == ["a.js", "b.js"]


def test_a_pull_host_that_asks_once_gets_the_checks_of_its_answer():
    rig = watching(CHECK, traits=HostTraits(pulls=True))
    rig.answer()
    rig.drain(0)
    show(rig)
    rig.report("check")
    assert len(rig.batches) == 1


def test_a_slow_snapshot_keeps_a_pull_host_for_two_seconds_at_most():
    rig = watching(CHECK, traits=HostTraits(pulls=True))
    rig.answer()
    rig.drain(0)
    rig.wait(2)
    assert [done.quiet for done in rig.of(DrainDone)] == [False]


def test_what_the_person_edits_during_a_review_is_set_aside_before_the_agent_is_woken():
    rig = watching(shadow("slow", "completion"))
    rig.answer()
    show(rig)
    rig.report("slow")
    assert (rig.of(TakeSnapshot)[-1].request.author, rig.batches) == (Author.OTHERS, [])
    show(rig)
    assert len(rig.batches) == 1


def test_after_an_interruption_only_a_call_in_flight_is_the_agents():
    rig = watching()
    rig.feed(events.Aborted())
    show(rig)
    rig.prompt()
    show(rig)
    rig.feed(AgentMessage("", (ToolCall(id="c", name="bash"),)))
    rig.feed(events.Aborted())
    show(rig)
    rig.feed(ToolResult(call_id="c"))
    rig.prompt()
    authors = [effect.request.author for effect in rig.of(TakeSnapshot)[-4:]]
    assert authors == [Author.OTHERS, Author.OTHERS, Author.AGENT, Author.OTHERS]


def test_a_finished_report_that_waited_for_a_slower_shadow_is_carried():
    quick = shadow("quick", "completion", delivery=Policy.CARRY)
    rig = Rig(quick, shadow("slow", "completion"))
    rig.prompt()
    rig.answer()
    rig.report("quick")
    rig.prompt()
    assert [(batch.epoch, "earlier work" in batch.text) for batch in rig.batches] == [(2, True)]


def test_a_run_after_a_failed_snapshot_is_told_that_its_changes_are_partial():
    rig = watching(CHECK)
    rig.answer()
    rig.feed(events.SnapshotTaken(rig.of(TakeSnapshot)[-1].number, None))
    assert not rig.run_of("check").view.has_snapshots
    rig.answer()
    show(rig)
    assert rig.run_of("check").view.has_snapshots
