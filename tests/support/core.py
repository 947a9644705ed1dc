"""A core session with a clock that the test moves, and shorthand for its events."""

import itertools

from shadowd.core import events
from shadowd.core.effects import Answer, Deliver, DrainDone, StartRun
from shadowd.core.session import Session
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.codes import Outcome, Trigger
from shadowd.domain.config import Config
from shadowd.domain.findings import Finding
from shadowd.domain.host import HostTraits
from shadowd.domain.messages import AgentMessage, Prompt
from shadowd.domain.notices import ReportMoved, RunEnded, Scheduled
from shadowd.domain.runs import RunResult
from shadowd.domain.shadow import Shadow

_numbers = itertools.count()


def shadow(shadow_id, *triggers, **fields):
    return Shadow.from_fields(
        id=shadow_id, name=shadow_id, triggers=tuple(map(Trigger, triggers)), **fields
    )


def distinct_text():
    """Shares no word with any other."""
    number = next(_numbers)
    return " ".join(f"{number}{index}" for index in range(100, 105))


class Rig:
    def __init__(self, *shadows, traits=None, seed=1, **config):
        self.session = Session(events.Opened(traits or HostTraits(), "n", seed))
        self.now = 0.0
        self.effects = []
        self.configure(*shadows, **config)

    def feed(self, event):
        effects = self.session.handle(event, self.now)
        self.effects += effects
        return effects

    def configure(self, *shadows, **config):
        self.feed(events.Configured(Config(**config), shadows))

    def prompt(self, prompt_id=None):
        self.feed(Prompt("Do it.", prompt_id))

    def tool_turn(self, name="read", **result):
        call_id = f"c{next(_numbers)}"
        self.feed(AgentMessage("", (ToolCall(id=call_id, name=name),)))
        self.feed(ToolResult(call_id=call_id, **result))
        self.feed(events.TurnEnded())

    def answer(self, text="Done."):
        """The seconds to hold."""
        self.feed(AgentMessage(text))
        return next((e.value for e in self.feed(events.TurnEnded()) if isinstance(e, Answer)), 0)

    def wait(self, seconds):
        """Ticks at each deadline on the way, as the daemon does."""
        end = self.now + seconds
        while (deadline := self.session.deadline) is not None and deadline <= end:
            self.now = max(self.now, deadline)
            self.feed(events.Ticked())
        self.now = end

    def drain(self, seconds=0, takes=True):
        self.feed(events.DrainRequested(next(_numbers), seconds, takes))

    def run_of(self, shadow_id):
        active = self.session._scheduler.runs.active.values()
        return next(each.run for each in active if each.run.shadow.id == shadow_id)

    def finish(self, shadow_id):
        self.feed(events.RunFinished(self.run_of(shadow_id).id, RunResult(Outcome.SILENT)))

    def report(self, shadow_id, content=None, **fields):
        result = RunResult(Outcome.REPORT, (Finding(content=content or distinct_text(), **fields),))
        self.feed(events.RunFinished(self.run_of(shadow_id).id, result))

    def of(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    @property
    def running(self):
        return [active.run.shadow.id for active in self.session._scheduler.runs.active.values()]

    @property
    def started(self):
        return [effect.run.shadow.id for effect in self.of(StartRun)]

    @property
    def decisions(self):
        return {ruling.shadow_id: ruling.decision for ruling in self.of(Scheduled)[-1].rulings}

    @property
    def endings(self):
        return [(ended.run.shadow_id, ended.reason or ended.outcome) for ended in self.of(RunEnded)]

    @property
    def batches(self):
        pulled = [batch for done in self.of(DrainDone) for batch in done.batches]
        return [effect.batch for effect in self.of(Deliver)] + pulled

    @property
    def fates(self):
        """Each report's latest state, or its reason if it is in the inbox."""
        latest = {moved.report.id: moved.reason or moved.state for moved in self.of(ReportMoved)}
        return list(latest.values())
