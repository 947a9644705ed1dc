"""A session as the views show it, built from the core's notices."""

import sqlite3
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from shadowd.domain import notices
from shadowd.domain.codes import Outcome, Reason, ReportState
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.errors import Problem
from shadowd.domain.reports import GivenHint, Report
from shadowd.domain.runs import RunLabel
from shadowd.domain.types import frozen
from shadowd.store.history import StoredSession, seq_before_last, stored_notices
from shadowd.store.totals import Totals
from shadowd.views import words

_MAX_TEXT_CHARS = 6000
_MAX_ARGUMENT_CHARS = 1500


@dataclass(slots=True)
class ShownReport:
    report: Report
    state: ReportState = ReportState.WAITING
    reason: Reason | None = None

    @property
    def was_sent(self) -> bool:
        return self.state in (ReportState.SENT, ReportState.CONFIRMED)

    def fate(self, replayed: bool) -> str:
        if self.was_sent and replayed:
            return "would reach the agent"
        return words.whereabouts(self.state, self.reason)


@dataclass(slots=True)
class RunCard:
    """One run and its reports. `ended` is None while the run is still going on."""

    run: RunLabel
    prompt: Entry | None
    ended: notices.RunEnded | None = None
    reports: list[ShownReport] = field(default_factory=list)

    @property
    def is_routine(self) -> bool:
        """Whether this is a check that found nothing, as most checks do on most turns."""
        return (
            not self.run.needs_model
            and self.ended is not None
            and self.ended.outcome is Outcome.SILENT
        )


@frozen
class TimelineRow:
    """A row of the page: the entries up to a turn's end or a run's start, and their runs."""

    entries: list[Entry]
    turn: int | None
    scheduled: notices.Scheduled | None
    cards: list[RunCard]
    hints: list[GivenHint]

    @property
    def has_report(self) -> bool:
        return any(card.reports for card in self.cards)


class Timeline:
    """Collects a session's notices.

    If `complete` is false, it saves memory by keeping only totals, hints and runs that reported.
    """

    def __init__(self, title: str, *, complete: bool = True, names: Mapping[str, str] = {}) -> None:
        self.title = title
        self.details: list[str] = []
        """Short facts to show under the title."""
        self.entries: dict[int, Entry] = {}
        self.tallies = {shadow_id: Totals(name) for shadow_id, name in names.items()}
        self.problems: dict[Problem, None] = {}
        self.cards: dict[str, RunCard] = {}
        self.hints: list[GivenHint] = []
        self._complete = complete
        self._reports: dict[str, ShownReport] = {}
        self._turn_ends: list[int] = []
        self._schedules: dict[int, notices.Scheduled] = {}
        self._prompt: Entry | None = None

    def add(self, notice: notices.Notice) -> None:
        match notice:
            case notices.EntriesWritten():
                for entry in notice.entries:
                    if entry.kind is EntryKind.PROMPT:
                        self._prompt = _clipped(entry)
                    if self._complete:
                        self.entries[entry.seq] = _clipped(entry)
            case notices.Scheduled():
                self._turn_ends.append(notice.seq)
                for ruling in notice.rulings:
                    self._totals(ruling.shadow_id).decisions[ruling.decision] += 1
                if self._complete:
                    self._schedules.setdefault(notice.seq, notice)
            case notices.RunStarted():
                if self._complete:
                    self._card(notice.run)
            case notices.RunEnded():
                self._totals(notice.run.shadow_id).add_run(notice)
                if self._complete or notice.outcome is Outcome.REPORT:
                    self._card(notice.run).ended = notice
            case notices.ReportMade():
                self._add_report(notice)
            case notices.ReportMoved() if notice.report.id in self._reports:
                self._move_report(self._reports[notice.report.id], notice)
            case GivenHint():
                self._totals(notice.shadow_id).hints += 1
                self.hints.append(notice)
            case Problem():
                self.problems[notice] = None

    def reporting_cards(self) -> list[RunCard]:
        cards = (card for card in self.cards.values() if card.reports)
        return sorted(cards, key=lambda card: (card.run.captured_through_seq, card.run.shadow_id))

    def turn_at(self, seq: int) -> int | None:
        """Return the number of the turn that holds this entry, if that turn has ended."""
        index = bisect_left(self._turn_ends, seq)
        return index + 1 if index < len(self._turn_ends) else None

    def rows(self) -> Iterator[TimelineRow]:
        cards: dict[int, list[RunCard]] = defaultdict(list)
        for card in self.cards.values():
            cards[card.run.captured_through_seq].append(card)
        hints: dict[int, list[GivenHint]] = defaultdict(list)
        for given in self.hints:
            hints[given.seq].append(given)
        entries: list[Entry] = []
        for seq in sorted({*self.entries, *self._schedules, *cards, *hints}):
            if seq in self.entries:
                entries.append(self.entries[seq])
            if seq in self._schedules or seq in cards or seq in hints:
                scheduled = self._schedules.get(seq)
                yield TimelineRow(entries, self.turn_at(seq), scheduled, cards[seq], hints[seq])
                entries = []
        if entries:
            yield TimelineRow(entries, None, None, [], [])

    def _totals(self, shadow_id: str) -> Totals:
        if shadow_id not in self.tallies:
            self.tallies[shadow_id] = Totals(shadow_id)
        return self.tallies[shadow_id]

    def _card(self, run: RunLabel) -> RunCard:
        prompt = self._prompt
        if prompt and prompt.seq > run.captured_through_seq:
            prompt = None
        return self.cards.setdefault(run.id, RunCard(run, prompt))

    def _add_report(self, made: notices.ReportMade) -> None:
        report = made.report
        for entry in made.cited:
            self.entries.setdefault(entry.seq, _clipped(entry))
        # The store keeps an unread report after its run is pruned, so the run may be unknown here.
        label = RunLabel(
            report.run_id, report.shadow_id, report.name, 0, (), report.captured_through_seq
        )
        self._reports[report.id] = ShownReport(report)
        self._totals(report.shadow_id).reports[ReportState.WAITING] += 1
        self._card(label).reports.append(self._reports[report.id])

    def _move_report(self, shown: ShownReport, moved: notices.ReportMoved) -> None:
        states = self._totals(shown.report.shadow_id).reports
        states[shown.state] -= 1
        states[moved.state] += 1
        shown.state, shown.reason = moved.state, moved.reason


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def _clipped(entry: Entry) -> Entry:
    if call := entry.call:
        shown = clip(call.shown, _MAX_ARGUMENT_CHARS)
        return replace(entry, call=replace(call, arguments="{}", shown=shown))
    return replace(entry, text=clip(entry.text, _MAX_TEXT_CHARS))


# This limits the memory that one session takes, both here and in the browser.
_MAX_TURNS = 5000


@frozen
class StoredTimelines:
    """The timelines of stored sessions, which are read one at a time to save memory."""

    db: sqlite3.Connection
    sessions: list[StoredSession]

    def __len__(self) -> int:
        return len(self.sessions)

    def __iter__(self) -> Iterator[Timeline]:
        return (_stored_timeline(self.db, stored) for stored in self.sessions)


def _stored_timeline(db: sqlite3.Connection, stored: StoredSession) -> Timeline:
    label = stored.label
    timeline = Timeline(label.project)
    timeline.details = [
        f"host {label.client}",
        f"session {label.session_id}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(stored.opened_at)),
        "only the entries that a report cites are stored with their text",
    ]
    if (after_seq := seq_before_last(db, label, _MAX_TURNS)) is not None:
        timeline.details.append(f"only its last {_MAX_TURNS:,} turns are shown and counted")
    for notice in stored_notices(db, label, after_seq):
        timeline.add(notice)
    return timeline
