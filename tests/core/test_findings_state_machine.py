"""Two daemons share a real store and real files, under any order of events.

Each daemon is a core session, with its steps in the store taken one at a time. So another daemon,
the person or a crash can come between any two of them.
"""

import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from shadowd.core import events
from shadowd.core.effects import Deliver, DrainDone, Probe, StartRun
from shadowd.core.session import Session
from shadowd.domain.codes import Outcome, Policy, Reason
from shadowd.domain.config import Config
from shadowd.domain.errors import NotFoundError
from shadowd.domain.findings import Finding, FindingState, Settlement
from shadowd.domain.host import HostTraits, SessionLabel
from shadowd.domain.messages import AgentMessage, Prompt
from shadowd.domain.notices import ReportMade, ReportMoved, RunEnded
from shadowd.domain.runs import RunResult
from shadowd.findings.quotes import lines_of, location_at
from shadowd.store import database, findings, writes
from shadowd.store.findings import ProjectFindings
from tests.support.core import shadow

FAULTS = {"a.py": "share = total / count", "b.py": "open(name).read()"}
SHADOWS = (
    shadow("late", "completion", delivery=Policy.CARRY),
    shadow("prompt", "completion"),
)
flags = st.booleans()
daemons = st.integers(0, 1)
paths = st.sampled_from(sorted(FAULTS))
hosts = st.builds(HostTraits, pulls=flags, confirms_reports=flags, can_wake=flags)


def finding_in(path, shadow_id):
    place = location_at(path, lines_of(FAULTS[path]), [0])
    content = f"{FAULTS[path]} can raise."
    return Finding(content, title=f"Fault in {path}", locations=(place,), shadow_id=shadow_id)


class Process:
    def __init__(self, machine, traits):
        self.machine, self.now = machine, 0.0
        nonce = f"{machine.number():06x}"
        self.label = SessionLabel(
            id=nonce, session_id=nonce, client="test", project=machine.root, confirms_reports=False
        )
        self.session = Session(events.Opened(traits, nonce, 1))
        self.runs, self.batches = {}, []
        self.unwritten, self.probes, self.unheard = [], [], []
        self.feed(events.Configured(Config(max_follow_ups=5), SHADOWS))
        self.feed(Prompt("Go."))

    def feed(self, event):
        for effect in self.session.handle(event, self.now):
            match effect:
                case StartRun(run):
                    given = self.store().for_run(run.shadow.id, ())
                    self.runs[run.id] = (run, time.time(), given)
                case RunEnded():
                    self.runs.pop(effect.run.id, None)
                case ReportMade() | ReportMoved():
                    self.unwritten.append(effect)
                case Probe():
                    self.probes.append(effect)
                case Deliver(batch):
                    self.deliver(batch)
                case DrainDone():
                    for batch in effect.batches:
                        self.deliver(batch)

    def deliver(self, batch):
        self.batches.append(batch)
        self.machine.given.update(f.id for report in batch.reports for f in report.findings)

    def store(self):
        """A query comes after the daemon's earlier writes."""
        db = self.machine.db
        writes.write_session(db, self.label, "daemon", 0)
        while self.unwritten:
            writes.write_notice(db, self.label.id, 0, self.unwritten.pop(0))
        return ProjectFindings(db, self.machine.root)

    def answer(self):
        self.feed(AgentMessage("Done."))
        self.feed(events.TurnEnded())

    def record(self, run_id, found, settles):
        run, started_at, given = self.runs.pop(run_id)
        verdicts = [Settlement(each.id, FindingState.FIXED) for each in given if settles]
        self.machine.verdicts.update(verdict.id for verdict in verdicts)
        store, before = self.store(), self.machine.states()
        stored, settled = store.record(
            [finding_in(path, run.shadow.id) for path in found],
            verdicts,
            shadow_id=run.shadow.id,
            session=self.label.id,
            started_at=started_at,
            bases={},
        )
        before |= {each.id: each.state for each in settled}
        for each in stored:
            assert self.machine.ids.setdefault(each.locations[0].path, each.id) == each.id
            if each.state is FindingState.OPEN and before.get(each.id) in ("fixed", "gone"):
                self.machine.came_back[each.id] += 1
                self.machine.verdicts.discard(each.id)
        outcome = Outcome.REPORT if stored else Outcome.SILENT
        self.unheard.append(events.RunFinished(run_id, RunResult(outcome, tuple(stored))))

    def step(self):
        if self.unheard:
            self.feed(self.unheard.pop(0))
        elif self.probes:
            store, reports = self.store(), self.probes.pop(0).reports
            claimed = tuple((it.id, tuple(store.claim(it.id, it.findings))) for it in reports)
            self.unheard.append(events.Probed((), claimed))

    def settle(self):
        self.feed(events.DrainRequested(self.machine.number(), 0))
        while self.unheard or self.probes:
            self.step()


class FindingsMachine(RuleBasedStateMachine):
    @initialize(first=hosts, second=hosts)
    def open(self, first, second):
        self.folder = tempfile.TemporaryDirectory()
        self.root, self.db = self.folder.name, database.open_in_memory()
        for path in FAULTS:
            self.edit(path, "faulty")
        self.numbers, self.ids, self.verdicts = 0, {}, set()
        self.given, self.came_back, self.dropped = Counter(), Counter(), Counter()
        self.claimed_by_the_dead = set()
        self.daemons = [Process(self, first), Process(self, second)]

    def number(self):
        self.numbers += 1
        return self.numbers

    def states(self):
        return dict(map(tuple, self.db.execute("SELECT id, state FROM findings")))

    @rule(which=daemons, event=st.sampled_from([Prompt("Go on."), events.Aborted(), "answer"]))
    def converse(self, which, event):
        daemon = self.daemons[which]
        daemon.answer() if event == "answer" else daemon.feed(event)

    @rule(which=daemons, found=st.sets(paths), settles=flags, steps=st.integers(0, 4))
    def review(self, which, found, settles, steps):
        daemon = self.daemons[which]
        if not daemon.runs:
            daemon.answer()
        for run_id in list(daemon.runs):
            daemon.record(run_id, sorted(found), settles)
        for _ in range(steps):
            daemon.step()

    @rule(which=daemons, all_the_way=flags, seconds=st.sampled_from([0, 4]))
    def go_on(self, which, all_the_way, seconds):
        daemon = self.daemons[which]
        daemon.now += seconds
        daemon.settle() if all_the_way else daemon.step()

    @rule(which=daemons)
    def drop_a_batch(self, which):
        daemon = self.daemons[which]
        if daemon.batches:
            batch = daemon.batches.pop()
            self.dropped.update(f.id for report in batch.reports for f in report.findings)
            daemon.feed(events.Acknowledged(batch.id, injected=False))

    @rule(which=daemons, crashes=flags, traits=hosts)
    def restart(self, which, crashes, traits):
        old = self.daemons[which]
        if crashes:
            query = "SELECT id FROM findings WHERE report_id GLOB ?"
            rows = self.db.execute(query, (f"r-{old.label.id}*",))
            self.claimed_by_the_dead.update(row["id"] for row in rows)
        else:
            old.feed(events.Closed(Reason.DAEMON_SHUTDOWN))
            old.store()
        self.daemons[which] = Process(self, traits)

    @rule(path=paths, how=st.sampled_from(["faulty", "renamed", "deleted"]))
    def edit(self, path, how):
        file = Path(self.root, path)
        if how == "deleted":
            file.unlink(missing_ok=True)
        else:
            file.write_text(FAULTS[path] if how == "faulty" else FAULTS[path].replace("t", "x"))

    @rule(path=paths, answer=st.sampled_from([findings.dismiss, findings.reopen]))
    def the_person_answers(self, path, answer):
        with suppress(NotFoundError):
            answer(self.db, self.ids.get(path, "f-000000"))

    @invariant()
    def none_is_lost_or_fixed_without_a_verdict(self):
        listed = {it.id: it for it in ProjectFindings(self.db, self.root).listed(settled_too=True)}
        assert listed.keys() == set(self.ids.values())
        for path, finding_id in self.ids.items():
            state = listed[finding_id].state
            assert state is not FindingState.FIXED or finding_id in self.verdicts
            if state is FindingState.GONE:
                file = Path(self.root, path)
                assert not (file.exists() and file.read_text() == FAULTS[path])

    @invariant()
    def none_is_sent_twice(self):
        for finding_id, times in self.given.items():
            assert times <= 1 + self.came_back[finding_id] + self.dropped[finding_id]

    def teardown(self):
        """An open finding that no agent has had is sent when a later review sees it."""
        if not hasattr(self, "daemons"):
            return
        with self.folder:
            for which in (0, 1):
                self.restart(which, crashes=False, traits=HostTraits())
            for path in FAULTS:
                self.edit(path, "faulty")
            self.review(0, FAULTS, settles=False, steps=0)
            self.daemons[0].settle()
            self.none_is_sent_twice()
            still_open = {key for key, state in self.states().items() if state == "open"}
            self.db.close()
            assert still_open - self.claimed_by_the_dead <= self.given.keys()


TestFindingsMachine = FindingsMachine.TestCase
TestFindingsMachine.settings = settings(max_examples=60, stateful_step_count=25)
