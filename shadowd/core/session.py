"""One conversation of one main agent, as a state machine.

`handle` takes an event and the time, and returns effects. Nothing else goes in or out, so any race
is just an order of events, and the same events always give the same effects.

After each event the session settles: overdue runs time out, queued runs start, and reports that
are ready are sent.

    triggers -> queue -> runs -> outbox -> (judge) -> ledger
    `-------- scheduler ----'    `---- sender -----'

`change_log` records the agent's changes, and `coverage` how much of them each Shadow has reviewed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import assert_never

from shadowd.core import authorship, events
from shadowd.core.agent import State
from shadowd.core.budget import Budget
from shadowd.core.context import SessionContext
from shadowd.core.effects import Answer, Effect
from shadowd.core.ledger import Ledger
from shadowd.core.outbox import Outbox
from shadowd.core.runs import ActiveRun
from shadowd.core.scheduler import Scheduler
from shadowd.core.sender import Sender
from shadowd.core.triggers import turn_triggers
from shadowd.core.view import SessionView
from shadowd.domain.calls import ToolResult
from shadowd.domain.codes import Level, Reason, Trigger
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.errors import Problem
from shadowd.domain.messages import AgentMessage, Echo, Instructions, Note, Prompt, Summary
from shadowd.domain.notices import EntriesWritten
from shadowd.domain.reports import GivenHint, Hint
from shadowd.domain.shadow import Shadow


class Session:
    def __init__(self, opened: events.Opened) -> None:
        self._context = context = SessionContext(opened.traits, opened.nonce)
        self._budget = Budget(context)
        self._scheduler = Scheduler(context, self._budget, opened.seed)
        self._mutation_fired_at = 0
        self._ledger = Ledger(context)
        self._outbox = Outbox(context, self._ledger)
        self._sender = Sender(context, self._scheduler, self._outbox)
        self.view = SessionView(context, self._budget, self._scheduler, self._outbox)

    @property
    def deadline(self) -> float | None:
        """When the session next needs a `Ticked`."""
        deadlines = self._sender.deadlines
        for active in self._scheduler.runs.active.values():
            deadlines.append(active.deadline)
        if (timer := self._context.change_log.timer) is not None:
            deadlines.append(timer)
        return min(deadlines) if deadlines else None

    def handle(self, event: events.Event, now: float) -> list[Effect]:
        """Apply an event and return its effects. A refused request raises, and changes nothing."""
        context = self._context
        context.now = now
        self._apply(event)
        self._settle()
        # The effects are cleared last. If a bug raises an error before then, the next event returns
        # them.
        effects = context.effects.copy()
        context.effects.clear()
        return effects

    @property
    def _checks(self) -> list[Shadow]:
        return [shadow for shadow in self._context.shadows.values() if shadow.part.is_instant]

    def _apply(self, event: events.Event) -> None:
        context = self._context
        match event:
            case events.RunFinished():
                self._finish_run(event)
            case AgentMessage():
                self._on_agent(event)
            case ToolResult():
                context.agent.receive(event)
                authorship.on_result(context, event)
            case events.CallStarting():
                authorship.before_call(context, event)
            case events.CallHeld():
                self._sender.held_calls.add(event.call_id)
                context.change_log.calls.put_off(event.call_id)
            case events.CallReleased():
                self._sender.held_calls.discard(event.call.id)
                if context.change_log.calls.is_announced(event.call.id):
                    authorship.before_call(context, events.CallStarting(event.call, event.cwd))
            case events.ReviewsRequested():
                self._scheduler.review_now(event.shadow_ids)
            case events.TurnEnded():
                self._end_turn(event)
            case Prompt():
                self._on_prompt(event)
            case Echo():
                self._ledger.on_echo(event)
            case Instructions() if context.setting.system_prompt is None:
                context.setting = replace(context.setting, system_prompt=event.text)
            case Instructions() | Note() | Summary():
                context.write(event)
            case events.DrainRequested():
                authorship.after_reading(context)
                self._sender.add_drain(event)
            case events.RunProgressed():
                self._scheduler.runs.progress(event.run_id, event.progress)
            case events.Aborted():
                self._abort()
            case events.SnapshotTaken():
                self._on_snapshot(event)
            case events.Skipped():
                self._scheduler.skip()
            case events.ChangesInherited():
                context.change_log.inherit(event.changes, context.trajectory.seq)
                self._scheduler.coverage.skip_to(context.trajectory.seq, self._checks)
            case events.SnapshotsSwitched():
                context.change_log.switch(on=event.on)
                authorship.at_start(context)
            case events.HistoryReplaced():
                self._replace_history(event)
            case events.Acknowledged():
                self._ledger.acknowledge(event.batch_id, injected=event.injected)
            case events.PauseSet():
                self._set_paused(event.paused)
            case events.MuteSet(shadow_id, muted=True):
                self._scheduler.mute(shadow_id)
                self._outbox.mute(shadow_id)
            case events.MuteSet():
                self._scheduler.unmute(event.shadow_id)
            case events.MarksChanged():
                self._outbox.mark_wrong(event.wrong)
            case events.RunRequested():
                context.emit(Answer(self._scheduler.run_now(event.shadow_id, event.note)))
            case events.RetryRequested():
                context.emit(Answer(self._scheduler.retry(event.run_id)))
            case events.CancelRequested():
                self._scheduler.cancel_one(event.run_id)
            case events.SendRequested():
                if not context.agent.working:
                    authorship.after_others(context, agent_goes_on=True)
                self._budget.renew_rounds()
                self._ledger.judge.note_sent(event.report, on_answer=True)
                context.emit(
                    Answer(self._ledger.hand_over([event.report], wake=True, counts=False))
                )
            case events.Configured():
                self._configure(event)
            case events.Described():
                if context.setting.root not in (None, event.setting.root):
                    context.change_log.rebuild((), event.setting)
                context.setting = event.setting
            case events.Charged():
                self._budget.usage += event.usage
                self._budget.charge(event.usage.counted_tokens, context.agent.epoch)
            case events.SpentToday():
                self._budget.spent_today = event.usd
            case events.Probed():
                self._outbox.probed(event)
            case events.Left():
                context.has_ended = True
                self._scheduler.runs.leave_behind()
                self._stop(Reason.SESSION_ENDED, lambda s: s.outlives_prompt and s.needs_model)
                self._ledger.end_epoch()
            case events.Closed():
                context.change_log.switch(on=False)
                self._stop(event.reason)
                self._ledger.end_epoch()
            case events.Ticked():
                pass
            case _:
                assert_never(event)

    def _settle(self) -> None:
        scheduler, now = self._scheduler, self._context.now
        if (timer := self._context.change_log.timer) is not None and timer <= now:
            authorship.on_timer(self._context)
        if scheduler.runs.active:
            scheduler.runs.cancel(Reason.SHADOW_TIMEOUT, lambda active: active.deadline <= now)
            scheduler.runs.cancel_outdated_commands()
        if scheduler.queue.waiting:
            scheduler.queue.advance()
        while scheduler.runs.active and scheduler.runs.launch_waiting():
            scheduler.queue.advance()
        self._sender.settle()
        self._outbox.fresh = ()

    def _configure(self, event: events.Configured) -> None:
        context, seed = self._context, event.config.random_seed
        if seed is not None and seed != context.config.random_seed:
            self._scheduler.seed(seed)
        context.config = event.config
        context.shadows = {shadow.id: shadow for shadow in event.shadows}
        self._budget.blocked = event.models_blocked
        self._scheduler.coverage.configure()
        self._scheduler.queue.refresh()
        if event.models_blocked:
            self._scheduler.runs.cancel(Reason.CANCELLED, lambda active: active.label.needs_model)
        if not event.config.enabled:
            self._scheduler.cancel_all(Reason.CANCELLED)
            self._outbox.take_up_carried()
            self._outbox.discard(Reason.CANCELLED)

    def _on_prompt(self, prompt: Prompt) -> None:
        self._scheduler.on_prompt()
        context = self._context
        self._scheduler.defer_triggers(turn_triggers(context.agent.turn))
        authorship.at_prompt(context)
        self._outbox.carry()
        self._open_epoch(prompt.id, State.WORKING)
        self._outbox.take_up_carried()
        context.write(prompt)

    def _open_epoch(self, prompt_id: str | None, state: State) -> None:
        self._outbox.discard(Reason.STALE_EPOCH)
        self._sender.interrupt()
        self._ledger.end_epoch()
        self._budget.open_epoch()
        self._context.agent.open_epoch(prompt_id, state, self._context.trajectory.seq)
        coverage = self._scheduler.coverage
        coverage.at_prompt = coverage.through(self._context.trajectory.seq)

    def _on_agent(self, message: AgentMessage) -> None:
        agent = self._context.agent
        if not agent.working:
            self._outbox.carry()
        if agent.answer is not None:
            self._scheduler.runs.leave_behind()
            self._scheduler.cancel_reviews(checks_too=True)
            self._outbox.discard(Reason.SUPERSEDED, lambda waiting: waiting.on_answer)
        if not agent.working:
            self._outbox.take_up_carried()
        self._ledger.on_agent_message()
        agent.speak(message)
        self._context.write(message)

    def _end_turn(self, event: events.TurnEnded) -> None:
        context, agent = self._context, self._context.agent
        final = event.ok and not agent.called_tool if event.final is None else event.final
        turn = agent.end_turn(final=final, seq=context.trajectory.seq)
        authorship.at_turn_end(context, turn)
        if turn.mutated:
            self._mutation_fired_at = context.trajectory.seq
        if agent.aborted:
            self._scheduler.defer_triggers(turn_triggers(turn))
        elif not self._context.paused:
            self._scheduler.end_turn(turn, self._ledger.judge.cooling)
            if final:
                context.emit(Answer(self._sender.hold()))

    def _abort(self) -> None:
        context, agent = self._context, self._context.agent
        self._stop(Reason.USER_TURN_ABORTED)
        self._scheduler.defer_triggers(turn_triggers(agent.turn))
        authorship.at_abort(context)
        agent.abort(context.trajectory.seq)

    def _on_snapshot(self, event: events.SnapshotTaken) -> None:
        shown = self._context.change_log.add_snapshot(event.number, event.observation)
        if event.observation and event.observation.by_others:
            self._outbox.on_changes_by_others(event.observation.by_others)
        newest = max((change.seq for change in shown), default=0)
        if newest <= self._mutation_fired_at or self._context.paused or self._context.has_ended:
            return
        if self._context.agent.turn.mutated:
            return  # The end of this turn will fire the trigger.
        if self._context.agent.aborted or newest <= self._scheduler.coverage.at_prompt.seq:
            self._scheduler.defer_triggers([Trigger.MUTATION])
        else:
            self._scheduler.fire(Trigger.MUTATION, newest, self._ledger.judge.cooling)

    def _finish_run(self, event: events.RunFinished) -> None:
        if (active := self._scheduler.runs.active.get(event.run_id)) is None:
            return
        self._scheduler.runs.end(active, event.result)
        for alert in event.result.alerts:
            self._context.emit(Problem(Level.WARNING, alert.text))
        if event.result.hints:
            self._on_hints(active, event.result.hints)
        for waiting in self._outbox.admit(active, event.result.findings):
            # This report will make the agent answer again, so do not pay to review this answer.
            decisive = waiting.shadow.part.is_instant and waiting.on_answer
            if decisive and not self._outbox.objection(waiting):
                self._scheduler.cancel_reviews(checks_too=False)

    def _on_hints(self, active: ActiveRun, hints: Sequence[Hint]) -> None:
        context, judge, run = self._context, self._ledger.judge, active.label
        new = [hint for hint in hints if judge.is_new_hint(run.shadow_id, hint)]
        for hint in new:
            given = GivenHint(run.shadow_id, run.name, run.captured_through_seq, hint)
            context.hints.append(given)
            context.hint_count += 1
            context.emit(given)
        if (
            new
            and run.epoch == context.agent.epoch
            and not (self._context.paused or context.agent.aborted)
        ):
            self._scheduler.fire(Trigger.HINT, run.captured_through_seq, judge.cooling)

    def _replace_history(self, event: events.HistoryReplaced) -> None:
        context = self._context
        messages = list(event.messages)
        instructions = next((m for m in messages if isinstance(m, Instructions)), None)
        if instructions and context.setting.system_prompt in (None, instructions.text):
            context.setting = replace(context.setting, system_prompt=instructions.text)
            messages.remove(instructions)
        compacted = event.reason is events.HistoryReason.COMPACTION
        entries = context.trajectory.replace(messages, keep_facts=compacted)
        context.emit(EntriesWritten(entries))
        if compacted:
            return
        prompts = [(at, m.id) for at, m in enumerate(messages) if isinstance(m, Prompt)]
        start, prompt_id = prompts[-1] if prompts else (0, None)
        self._scheduler.cancel_all(Reason.HISTORY_REPLACED)
        context.change_log.rebuild(entries, context.setting)
        self._open_epoch(prompt_id, State.IDLE)
        said = [message for message in messages[start:] if isinstance(message, AgentMessage)]
        context.agent.called_tool = bool(said and said[-1].calls)
        if event.reason is events.HistoryReason.RESUME:
            self._ledger.recount(messages[start:])
        unseen = _interrupted_work(entries) if event.reason is events.HistoryReason.RESUME else []
        looked_at = unseen[0].seq - 1 if unseen else context.trajectory.seq
        self._scheduler.coverage.skip_to(looked_at, context.shadows.values())
        if unseen:
            self._scheduler.defer_triggers([Trigger.TOOL_TURN, Trigger.MUTATION])

    def _set_paused(self, paused: bool) -> None:
        if self._context.paused and not paused:
            # Checks skip the calls made during the pause, since advice about them would be stale.
            # The files that changed during the pause are still checked.
            self._scheduler.coverage.skip_entries(self._checks)
            if any(map(self._scheduler.coverage.is_due, self._checks)):
                self._scheduler.defer_triggers([Trigger.MUTATION])
        self._context.paused = paused
        if paused:
            self._outbox.take_up_carried()
            self._scheduler.cancel_automatic(Reason.SHADOW_PAUSED)
            self._outbox.discard(Reason.SHADOW_PAUSED, lambda waiting: not waiting.manual)

    def _stop(self, reason: Reason, spare: Callable[[Shadow], bool] = lambda _: False) -> None:
        self._scheduler.cancel_all(reason, spare)
        self._outbox.take_up_carried()
        self._outbox.discard(reason)
        self._sender.interrupt()


def _interrupted_work(history: Sequence[Entry]) -> list[Entry]:
    """The agent's entries since the last prompt or report, if it was interrupted before it
    answered.

    No daemon may have checked these, so a resumed session checks them.
    """
    is_work = (EntryKind.TOOL, EntryKind.AGENT, EntryKind.NOTE)
    latest = list(takewhile(lambda entry: entry.kind in is_work, reversed(history)))
    said = [entry for entry in reversed(latest) if entry.kind is not EntryKind.NOTE]
    return said if said and said[-1].call else []
