"""Plays a host's messages through the real intake, trajectory and change log to the checks."""

from dataclasses import replace

from shadowd.checks import CheckView, Finding, Trigger
from shadowd.checks.spec import spec_for
from shadowd.core.change_log import ChangeLog
from shadowd.core.trajectory import Trajectory
from shadowd.domain.config import Config
from shadowd.domain.host import AgentEnvironment
from shadowd.intake.intake import Intake


class Player:
    """`reports` and `hints` hold what the checks have said so far."""

    def __init__(self, shadows, workspace=None, cwd=None):
        self.shadows, self.workspace, self.complete = shadows, workspace, True
        self.reports, self.hints, self.told = [], [], set()
        self.has_answered = False
        self.intake, self.trajectory, self.change_log = Intake(), Trajectory(), ChangeLog(None)
        self.setting = AgentEnvironment(cwd=cwd)
        self.cursors = {shadow.id: (0, 0) for shadow in shadows}

    def play(self, events):
        for method, params in events:
            if method == "message":
                self.message(params)
            elif method == "turn_end":
                self.end_turn(params.get("final", self.has_answered))
        return self

    def message(self, raw):
        for message in self.intake.sanitize(raw, Config()):
            for entry in self.trajectory.add(message):
                self.change_log.record_call(entry, self.setting)
                self.has_answered = entry.kind == "agent"

    def end_turn(self, final):
        fired = [Trigger.COMPLETION] if final else []
        fired += [Trigger.TOOL_TURN, Trigger.MUTATION]
        for shadow in self.shadows:
            spec = spec_for(shadow.check)
            if triggers := [trigger for trigger in fired if trigger in spec.triggers]:
                seq, count = self.cursors[shadow.id]
                self.cursors[shadow.id] = self.trajectory.seq, self.change_log.count
                facts = self.trajectory.facts(seq)
                facts = replace(
                    facts,
                    complete=facts.complete and self.complete,
                    changes=self.change_log.log,
                    new_changes=self.change_log.since(count),
                )
                for said in spec.run(CheckView(shadow, triggers, facts, workspace=self.workspace)):
                    self.hear(shadow, said)

    def hear(self, shadow, said):
        if not isinstance(said, Finding):
            self.hints += [said] * all(said.key != hint.key for hint in self.hints)
        elif not (said.once and said.key in self.told):
            self.told.add(said.key)
            self.reports.append(said)
