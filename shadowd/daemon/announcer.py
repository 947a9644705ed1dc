"""Passes a session's notices and reports on to the host and the journal."""

from collections.abc import Sequence

from shadowd.core.effects import Effect
from shadowd.core.events import Event
from shadowd.core.view import SessionView
from shadowd.daemon.status_line import StatusLine
from shadowd.domain import notices
from shadowd.domain.codes import Level, Outcome, Reason, ReportState
from shadowd.domain.errors import Problem
from shadowd.domain.findings import Finding
from shadowd.domain.host import SessionLabel
from shadowd.domain.ports import HostLink, Journal
from shadowd.domain.reports import Batch, InboxItem
from shadowd.protocol.events import Announced, EventHead, StatusLineData, shadow_event
from shadowd.protocol.reports import batch_data

_PROBLEMS_KEPT = 32


class Announcer:
    def __init__(
        self, host: HostLink, journal: Journal, view: SessionView, label: SessionLabel
    ) -> None:
        self._host = host
        self._journal = journal
        self._view = view
        self._file_problems: tuple[Problem, ...] = ()
        self._run_problems: dict[Problem, None] = {}
        self._last_run_failed = self._file_is_broken = False
        self._status_line = StatusLine(view)
        self.label = label
        self.unread: set[str] = set()

    @property
    def problems(self) -> list[Problem]:
        return [*self._file_problems, *self._run_problems, *self._view.budget_warnings]

    @property
    def indicator(self) -> str:
        view = self._view
        running = len(view.running)
        is_unwell = self._last_run_failed or self._file_is_broken or view.models_are_blocked
        return (
            f"🐙{f' {running}' if running else ''}"
            f"{'' if view.config.enabled else ' off'}"
            f"{' ⏸' if view.paused else ''}"
            f"{f' ✉{len(self.unread)}' if self.unread else ''}"
            f"{' $' if view.budget_stops_runs else ''}"
            f"{' !' if is_unwell else ''}"
        )

    @property
    def status_line(self) -> str:
        return self._status_line.line.text

    @property
    def status_line_data(self) -> StatusLineData:
        return {"state": self._status_line.line.state, "text": self.status_line}

    @property
    def open_findings(self) -> Sequence[Finding]:
        return self._status_line.open_findings

    @open_findings.setter
    def open_findings(self, findings: Sequence[Finding]) -> None:
        self._status_line.open_findings = findings

    def update_status_line(self, event: Event, effects: Sequence[Effect]) -> None:
        """Send the host the status line if the event has changed it."""
        if self._status_line.follow(event, effects):
            head = self._head(self._view.epoch)
            news = {**head, "kind": "status_line", **self.status_line_data}
            self._host.notify("shadow-event", news, droppable=True)

    def announce(self, notice: notices.Notice) -> None:
        self._journal.note(self.label, notice)
        if isinstance(notice, Announced):
            self._tell_host(notice)

    def deliver(self, batch: Batch) -> None:
        self._host.notify("shadow-report", batch_data(self.label.session_id, batch))

    def _tell_host(self, notice: Announced) -> None:
        view = self._view
        epoch = view.epoch
        if isinstance(notice, notices.RunStarted):
            epoch = notice.run.epoch
        elif isinstance(notice, notices.RunEnded):
            epoch = notice.run.epoch
            if notice.run.needs_model and notice.outcome is not Outcome.ABORTED:
                self._last_run_failed = notice.outcome is Outcome.FAILED
        elif isinstance(notice, notices.ReportMoved) and notice.state is ReportState.INBOX:
            # The status line already counts a repeated finding, so its report is not also counted
            # as unread.
            is_repeat = notice.report.findings and notice.reason is Reason.DUPLICATE
            if not is_repeat:
                self.unread.add(notice.report.id)
        event = shadow_event(self._head(epoch), notice)
        # A `CallDecided` event is never dropped, since it may be the only place where the person
        # sees the command that restores their files.
        self._host.notify("shadow-event", event, droppable=type(notice) is not notices.CallDecided)

    def _head(self, epoch: int) -> EventHead:
        return {
            "session_id": self.label.session_id,
            "epoch": epoch,
            "running": len(self._view.running),
            "indicator": self.indicator,
        }

    def dismissed(self, item: InboxItem) -> None:
        """Tell only the host, because a deleted report must not be written to the store again."""
        self._tell_host(notices.ReportMoved(item.report, ReportState.DISMISSED, item.reason))

    def warn_once(self, problem: Problem) -> None:
        if problem not in self._run_problems:
            self._run_problems[problem] = None
            if len(self._run_problems) > _PROBLEMS_KEPT:
                del self._run_problems[next(iter(self._run_problems))]
            self.announce(problem)

    def files_changed(self, problems: tuple[Problem, ...]) -> None:
        """Announce new problems in the files. Warnings from runs may then be given again."""
        known, self._file_problems = self._file_problems, problems
        self._file_is_broken = any(problem.level is Level.ERROR for problem in problems)
        self._run_problems.clear()
        for problem in problems:
            if problem not in known:
                self.announce(problem)
