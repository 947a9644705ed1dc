"""Tracks batches once they are sent: confirmations, failed deliveries and the follow-up count."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from shadowd.core.agent import Move
from shadowd.core.context import SessionContext
from shadowd.core.envelope import compose
from shadowd.core.judge import Judge
from shadowd.domain.codes import Delivery, Reason, ReportState
from shadowd.domain.config import ArgumentDisclosure
from shadowd.domain.errors import NotFoundError
from shadowd.domain.messages import AgentMessage, Echo, Message, Note
from shadowd.domain.notices import ReportMoved
from shadowd.domain.reports import Batch, Report

_BATCHES_KEPT = 128
_MESSAGES_IN_FLIGHT = 2


@dataclass(slots=True)
class _SentBatch:
    batch: Batch
    counted: bool
    """Whether the batch counts against `max_follow_ups`."""
    open: bool = True


class Ledger:
    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._batches: dict[str, _SentBatch] = {}
        self.judge = Judge(context)
        self._follow_ups = 0
        self._may_wake: dict[str, int] = {}
        """The ids of batches sent to a working agent that may have arrived after it stopped.

        The host then starts a new turn with the batch, which counts as a follow-up. The value is
        how many more messages from the agent will prove that the batch arrived in time.
        """
        self._waking: str | None = None
        """The id of the follow-up batch that woke the agent, until the agent sends a message."""

    @property
    def has_follow_up(self) -> bool:
        return self._follow_ups < self._context.config.max_follow_ups

    def hand_over(
        self,
        reports: Sequence[Report],
        *,
        wake: bool,
        counts: bool = True,
        earlier: Container[str] = (),
    ) -> Batch:
        """Make a batch and record it as sent. `earlier` has the ids of reports about earlier
        prompts."""
        context, agent = self._context, self._context.agent
        batch_id = context.new_id("b")
        text, left_out = compose(batch_id, reports, context.config.max_batch_chars, earlier)
        reports = [_as_sent(report, left_out) for report in reports]
        batch = Batch(
            id=batch_id,
            epoch=agent.epoch,
            prompt_id=agent.prompt_id,
            delivery=Delivery.STEER if agent.working else Delivery.FOLLOW_UP,
            wake=wake,
            text=text,
            reports=tuple(reports),
        )
        handed = self._batches[batch_id] = _SentBatch(batch, counted=counts and not agent.working)
        self._follow_ups += handed.counted
        if not agent.working:
            agent.move(Move.WAKE)
            self._waking = batch_id
            self._may_wake.clear()
        elif wake and counts:
            self._may_wake[batch_id] = _MESSAGES_IN_FLIGHT + 1
        for report in reports:
            context.emit(ReportMoved(report, ReportState.SENT))
            if context.traits.shows_reports:
                context.write(Echo(self._as_shadows_see(report)))
        if len(self._batches) > _BATCHES_KEPT:
            self._expire(self._batches.pop(next(iter(self._batches))))
        return batch

    def acknowledge(self, batch_id: str, *, injected: bool) -> None:
        if (handed := self._batches.get(batch_id)) is None:
            raise NotFoundError(f"This session has sent no batch {batch_id!r}.")
        if injected:
            self._close(handed, ReportState.CONFIRMED)
        elif handed.open:
            self._close(handed, ReportState.INBOX, Reason.HOST_DROPPED)
            self._undo_sending(handed)

    def on_echo(self, echo: Echo) -> None:
        if (handed := self._batches.get(echo.batch_id or "")) is None:
            self._context.write(echo)
            return
        self._close(handed, ReportState.CONFIRMED)
        if self._context.agent.working:
            self._may_wake.pop(handed.batch.id, None)
        elif handed.batch.id in self._may_wake and not self._context.agent.aborted:
            self._count_late_steer()

    def on_agent_message(self) -> None:
        """Note a message from the agent. Call this before the agent's state changes to working."""
        if self._may_wake and not self._context.agent.working:
            self._count_late_steer()
        self._may_wake = {key: left - 1 for key, left in self._may_wake.items() if left > 1}
        self._waking = None

    def end_epoch(self) -> None:
        for handed in self._batches.values():
            self._expire(handed)
        self.judge.end_epoch()
        self._follow_ups, self._waking = 0, None
        self._may_wake.clear()

    def recount(self, since_prompt: Sequence[Message]) -> None:
        """Count a resumed session's follow-ups: the reports that came right after an answer."""
        talk = [message for message in since_prompt if isinstance(message, AgentMessage | Echo)]
        self._follow_ups = sum(
            isinstance(before, AgentMessage) and not before.calls and isinstance(after, Echo)
            for before, after in pairwise(talk)
        )

    def _count_late_steer(self) -> None:
        self._follow_ups += 1
        self._context.agent.move(Move.WAKE)
        self._may_wake.clear()

    def _as_shadows_see(self, report: Report) -> str:
        """Render a report for other Shadows, leaving out any output of a command."""
        content = "\n".join(each.content for each in report.findings or [report.advice])
        # A check's report quotes commands and paths, which `redacted` must hide from models.
        if self._context.config.argument_disclosure is ArgumentDisclosure.REDACTED:
            content = re.sub(r"`[^`]*`", "`…`", content) if report.advice.key else content
        return f"[{report.name}] {content}"

    def _expire(self, handed: _SentBatch) -> None:
        if self._context.traits.confirms_reports:
            self._close(handed, ReportState.INBOX, Reason.UNCONFIRMED)

    def _close(self, handed: _SentBatch, state: ReportState, reason: Reason | None = None) -> None:
        if handed.open:
            handed.open = False
            for report in handed.batch.reports:
                self._context.emit(ReportMoved(report, state, reason))

    def _undo_sending(self, handed: _SentBatch) -> None:
        context, batch = self._context, handed.batch
        if batch.epoch != context.agent.epoch:
            return
        self._follow_ups -= handed.counted
        self._may_wake.pop(batch.id, None)
        if self._waking == batch.id:
            context.agent.move(Move.STOP)
            self._waking = None
        for report in batch.reports:
            self.judge.forget(report)
        # The report cannot be removed from the trajectory, so tell the Shadows that it was lost.
        names = ", ".join(report.name for report in batch.reports)
        context.write(Note(f"The last report from {names} did not reach the agent."))


def _as_sent(report: Report, left_out: Container[str]) -> Report:
    findings = (replace(each, is_sent=each.id not in left_out) for each in report.findings)
    return replace(report, findings=tuple(findings))
