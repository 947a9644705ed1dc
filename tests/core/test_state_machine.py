"""Any order of host events, completions and timers, judged by the effects alone."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from shadowd.core import events
from shadowd.core.effects import Answer, Deliver, DrainDone, Probe, StartRun, TakeSnapshot
from shadowd.core.session import Session
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.codes import Delivery, Outcome, Policy, Reason, ReportState, Trigger, Verdict
from shadowd.domain.config import Config
from shadowd.domain.errors import ShadowdError
from shadowd.domain.findings import Evidence, Finding
from shadowd.domain.host import HostTraits
from shadowd.domain.messages import AgentMessage, Echo, Prompt, Summary
from shadowd.domain.notices import ReportMade, ReportMoved, RunEnded, RunStarted
from shadowd.domain.reports import Batch, Hint
from shadowd.domain.runs import Progress, RunResult
from shadowd.domain.shadow import Sight
from shadowd.domain.snapshots import FileStep, Observation
from shadowd.domain.usage import Usage
from shadowd.transcripts.recording import decisions, decode_event, encode_event
from tests.support.core import shadow

SHADOWS = (
    shadow("beat", "heartbeat", activation_probability=1.0),
    shadow("check", "completion", "tool_turn", check="stuck-loop"),
    shadow(
        "carry",
        "completion",
        "hint",
        when_changed=("*.py",),
        sees=tuple(Sight),
        delivery=Policy.CARRY,
    ),
    shadow("command", "completion", "mutation", command="make test", delivery=Policy.CARRY),
    shadow("gate", "completion", completion_gate=True),
    shadow("note", "tool_turn", "completion", delivery=Policy.NOTIFY),
    shadow("steer", "mutation", "interval", every_steps=2, delivery=Policy.STEER),
    shadow("wake", "completion", "failure", "tool_turn", timeout_seconds=5.0),
)
POLICIES = {each.id: each.delivery for each in SHADOWS}
MOVES = {
    ReportState.WAITING: {ReportState.SENT, ReportState.INBOX},
    ReportState.SENT: {ReportState.CONFIRMED, ReportState.INBOX},
    ReportState.CONFIRMED: set(),
    ReportState.INBOX: set(),
}
flags = st.booleans()
picks = st.integers(0, 7)


def pick(items, index):
    items = list(items)
    return items[-1 - index % len(items)]


class SessionMachine(RuleBasedStateMachine):
    @initialize(
        traits=st.builds(HostTraits, pulls=flags, confirms_reports=flags, can_wake=flags),
        slots=st.integers(1, 3),
        follow_ups=st.integers(0, 2),
        most_reports=st.integers(1, 3),
        snapshots=flags,
    )
    def open(self, traits, slots, follow_ups, most_reports, snapshots):
        self.opened = events.Opened(traits, "n", 7)
        self.session = Session(self.opened)
        self.config = Config(
            max_parallel_shadows=slots,
            max_follow_ups=follow_ups,
            max_reports_per_prompt=most_reports,
            max_queued=2,
            heartbeat_probability=0.7,
            hard_budget_tokens=1000,
            daily_budget_usd=1.0,
        )
        self.now, self.epoch, self.numbers = 0.0, 0, 0
        self.paused = self.aborted = False
        self.log, self.probes, self.snapshot = [], [], None
        self.launched, self.cancelled_by_prompt = set(), set()
        self.promised, self.running, self.ended = set(), {}, Counter()
        self.runs, self.reports, self.states, self.batches = {}, {}, {}, {}
        self.follow_ups, self.interruptions, self.drains = set(), set(), set()
        self.feed(events.Configured(self.config, SHADOWS))
        self.feed(events.SnapshotsSwitched(snapshots))
        self.prompt()

    def number(self):
        self.numbers += 1
        return self.numbers

    def feed(self, event):
        with suppress(ShadowdError):
            effects = self.session.handle(event, self.now)
            self.log.append((event, self.now, decisions(effects)))
            for effect in effects:
                self.observe(effect)

    def observe(self, effect):
        match effect:
            case RunStarted(run):
                self.observe_start(run)
            case StartRun(run):
                assert run.id not in {*self.launched, *self.ended}
                self.launched.add(run.id)
            case TakeSnapshot():
                assert self.snapshot is None
                self.snapshot = effect
            case RunEnded():
                self.running.pop(effect.run.id, None)
                self.ended[effect.run.id] += 1
                if effect.reason in (Reason.USER_MESSAGE_RECEIVED, Reason.SUPERSEDED):
                    self.cancelled_by_prompt.add(effect.run.id)
            case ReportMade(report):
                assert report.id not in self.states
                self.reports[report.id], self.states[report.id] = report, ReportState.WAITING
            case ReportMoved(report, state, reason):
                assert state in MOVES[self.states[report.id]]
                assert (reason is not None) == (state is ReportState.INBOX)
                self.states[report.id] = state
                if reason is Reason.HOST_DROPPED:
                    self.interruptions.discard(report.id)
                    self.follow_ups -= {b.id for b in self.batches.values() if report in b.reports}
            case Deliver(batch):
                assert not self.opened.traits.pulls
                self.observe_batch(batch)
            case DrainDone():
                self.drains.remove(effect.token)
                for batch in effect.batches:
                    assert self.opened.traits.pulls
                    self.observe_batch(batch)
            case Probe():
                self.probes.append(effect)
            case Answer(str() as run_id):
                self.promised.add(run_id)
            case Answer(Batch() as batch):
                self.batches[batch.id] = batch

    def observe_start(self, run):
        assert run.id not in self.runs
        may_be_late = Trigger.MANUAL in run.triggers or POLICIES[run.shadow_id] is Policy.CARRY
        assert run.epoch == self.epoch or may_be_late
        assert Trigger.MANUAL in run.triggers or not (self.paused or self.aborted)
        self.promised.add(run.id)
        self.runs[run.id] = self.running[run.id] = run
        in_slots = [each.shadow_id for each in self.running.values() if each.needs_model]
        assert len(in_slots) <= self.config.max_parallel_shadows
        assert len(in_slots) == len(set(in_slots))

    def observe_batch(self, batch):
        assert batch.id not in self.batches
        self.batches[batch.id] = batch
        runs = [self.runs[report.run_id] for report in batch.reports]
        assert batch.epoch == self.epoch
        policies = [POLICIES[run.shadow_id] for run in runs]
        for run, policy in zip(runs, policies, strict=True):
            assert run.epoch == self.epoch or (policy is Policy.CARRY and "earlier" in batch.text)
        assert not (batch.wake and Policy.STEER in policies)
        assert Policy.NOTIFY not in policies
        if self.paused or self.aborted:
            assert all(Trigger.MANUAL in run.triggers for run in runs)
        if batch.wake:
            assert len(self.follow_ups) < self.config.max_follow_ups
        if batch.delivery is Delivery.FOLLOW_UP:
            assert batch.wake
            self.follow_ups.add(batch.id)
        for report, run in zip(batch.reports, runs, strict=True):
            assert report.advice.verdict is not Verdict.CONFIRM
            if Trigger.COMPLETION not in run.triggers:
                self.interruptions.add(report.id)

    def new_epoch(self):
        self.epoch += 1
        self.aborted = False
        self.follow_ups, self.interruptions = set(), set()

    @rule()
    def prompt(self):
        self.new_epoch()
        going_on = {key for key, run in self.running.items() if run.shadow_id == "carry"}
        self.feed(Prompt("Go on.", f"p{self.epoch}"))
        assert not going_on & self.cancelled_by_prompt
        assert not self.drains

    @rule(mutates=flags, fails=flags, ends=flags)
    def use_tool(self, mutates, fails, ends):
        call_id = f"c{self.number()}"
        self.feed(AgentMessage("", (ToolCall(id=call_id, name="bash"),)))
        self.feed(ToolResult(call_id=call_id, changed_files=mutates, quality_failed=fails))
        if ends:
            self.feed(events.TurnEnded())

    @rule()
    def answer(self):
        self.feed(AgentMessage("Done."))
        self.feed(events.TurnEnded())

    @rule(ok=flags, final=st.none() | flags)
    def stray_turn_end(self, ok, final):
        self.feed(events.TurnEnded(ok, final))

    @rule(what=st.sampled_from(["abort", "pause", "resume", *events.HistoryReason]))
    def interfere(self, what):
        if what == "abort":
            self.aborted = True
            self.feed(events.Aborted())
            assert not self.running
        elif isinstance(what, events.HistoryReason):
            if what is not events.HistoryReason.COMPACTION:
                self.new_epoch()
            self.feed(events.HistoryReplaced(what, (Summary("Earlier."), Prompt("Go.", "old"))))
        else:
            self.paused = what == "pause"
            self.feed(events.PauseSet(self.paused))

    @rule(shadow_id=st.sampled_from(sorted(POLICIES)), muted=flags)
    def mute(self, shadow_id, muted):
        self.feed(events.MuteSet(shadow_id, muted))

    @precondition(lambda self: self.running)
    @rule(index=picks, kind=st.sampled_from(["new", "new", "same", "quoting", "confirm", "silent"]))
    def finish_run(self, index, kind):
        number = 0 if kind == "same" else self.number()
        finding = Finding(
            content=f"{number}01 {number}02 {number}03",
            verdict=Verdict.CONFIRM if kind == "confirm" else None,
            evidence=(Evidence(f"quote {number}", "a.py"),) if kind == "quoting" else (),
        )
        found = () if kind == "silent" else (finding,)
        run = pick(self.running.values(), index)
        hints = (Hint(f"hint {number}"),) if run.shadow_id == "check" else ()
        result = RunResult(Outcome.REPORT if found else Outcome.SILENT, found, hints=hints)
        if run.id in self.launched:
            self.feed(events.RunFinished(run.id, result))

    @precondition(lambda self: self.snapshot)
    @rule(shows=st.sampled_from(["a change", "a change", "nothing", "others", "failure"]))
    def answer_snapshot(self, shows):
        number, self.snapshot = self.snapshot.number, None
        steps = (FileStep("a.py", None, str(self.number())),) if shows == "a change" else ()
        observation = Observation(steps=steps, by_others=("a.py",) if shows == "others" else ())
        self.feed(events.SnapshotTaken(number, None if shows == "failure" else observation))

    @precondition(lambda self: self.running)
    @rule()
    def all_runs_object(self):
        while self.snapshot:
            self.answer_snapshot("a change")
        for _ in range(len(self.running)):
            if self.running:
                self.finish_run(0, "new")

    @rule(seconds=st.sampled_from([0, 1]))
    def keep_objecting(self, seconds):
        """Deep enough in one step to reach the follow-up limit."""
        for _ in range(3):
            self.answer()
            self.drain(seconds, takes=True)
            self.all_runs_object()
            self.all_runs_object()
            self.drain(0, takes=True)

    @precondition(lambda self: self.runs)
    @rule(index=picks, tokens=st.sampled_from([10, 2000]), late=flags)
    def hear_from_any_run(self, index, tokens, late):
        run_id = pick(self.runs, index)
        self.feed(events.RunProgressed(run_id, Progress(usage=Usage(input=tokens))))
        if late:
            result = RunResult(Outcome.REPORT, (Finding(content=f"late {self.number()}"),))
            self.feed(events.RunFinished(run_id, result))

    @precondition(lambda self: self.probes)
    @rule(stale=flags)
    def answer_probe(self, stale):
        reports = self.probes.pop(0).reports
        self.feed(events.Probed(tuple(report.id for report in reports if stale)))

    @rule(seconds=st.sampled_from([0.1, 0.5, 6, 200]), ticks=flags)
    def pass_time(self, seconds, ticks):
        self.now += seconds
        if ticks:
            self.feed(events.Ticked())

    @rule(seconds=st.sampled_from([0, 1, 30]), takes=flags)
    def drain(self, seconds, takes):
        self.drains.add(token := self.number())
        self.feed(events.DrainRequested(token, float(seconds), takes))

    @precondition(lambda self: self.batches)
    @rule(index=picks, how=st.sampled_from(["injected", "dropped", "echo"]))
    def confirm(self, index, how):
        batch = pick(self.batches.values(), index)
        echo = Echo(batch.text, batch.id)
        self.feed(echo if how == "echo" else events.Acknowledged(batch.id, how == "injected"))

    @rule(index=picks)
    def run_by_hand(self, index):
        self.feed(events.RunRequested(pick(SHADOWS, index).id))

    @precondition(lambda self: self.promised)
    @rule(index=picks, request=st.sampled_from([events.CancelRequested, events.RetryRequested]))
    def cancel_or_retry(self, index, request):
        self.feed(request(pick(sorted(self.promised), index)))

    @precondition(lambda self: ReportState.INBOX in self.states.values())
    @rule(index=picks)
    def send_from_inbox(self, index):
        held = [key for key, state in self.states.items() if state is ReportState.INBOX]
        report = self.reports[pick(held, index)]
        self.states[report.id] = ReportState.WAITING
        self.feed(events.SendRequested(report))

    @rule(index=picks, change=st.sampled_from(["remove", "disable", "restore"]), spent=flags)
    def reload(self, index, change, spent):
        target = pick(SHADOWS, index)
        kept = [each for each in SHADOWS if each is not target or change == "restore"]
        kept += [replace(target, enabled=False)] if change == "disable" else []
        self.feed(events.Configured(self.config, tuple(kept)))
        self.feed(events.SpentToday(2.0 if spent and change == "restore" else 0.0))

    @invariant()
    def limits_hold(self):
        assert len(self.follow_ups) <= self.config.max_follow_ups
        assert len(self.interruptions) <= self.config.max_reports_per_prompt
        assert set(self.ended.values()) <= {1}

    @invariant()
    def whatever_waits_will_be_woken(self):
        traits = self.opened.traits
        held = [self.reports[key] for key, s in self.states.items() if s is ReportState.WAITING]
        # A carried report waits for the next prompt.
        held = [r for r in held if traits.can_wake or POLICIES[r.shadow_id] is not Policy.CARRY]
        waiting = held and not traits.pulls
        if waiting or self.drains or self.running:
            assert self.session.deadline is not None or self.probes or self.snapshot

    @invariant()
    def a_run_waits_only_for_a_snapshot_or_a_check(self):
        if not self.snapshot and self.running:
            assert self.launched & self.running.keys()

    def teardown(self):
        if not hasattr(self, "session"):
            return
        self.feed(events.Left())
        assert {run.shadow_id for run in self.running.values()} <= {"carry"}
        sent = len(self.batches)
        self.all_runs_object()
        assert len(self.batches) == sent
        self.feed(events.Closed(Reason.SESSION_ENDED))
        assert set(self.ended) == self.promised
        assert set(self.ended.values()) <= {1}
        assert not self.drains
        final = {ReportState.CONFIRMED, ReportState.INBOX}
        final |= set() if self.opened.traits.confirms_reports else {ReportState.SENT}
        assert set(self.states.values()) <= final

        again = Session(self.opened)
        for event, now, decided in self.log:
            recorded = decode_event(json.loads(json.dumps(encode_event(event))))
            assert decisions(again.handle(recorded, now)) == decided


TestSessionMachine = SessionMachine.TestCase
TestSessionMachine.settings = settings(max_examples=200, stateful_step_count=40)
