"""People's feedback on reports. Each row has a copy of its report, so it survives pruning."""

import contextlib
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from shadowd.definitions.repository import in_main_tree
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError
from shadowd.domain.findings import Finding, FindingState
from shadowd.domain.reports import Feedback, Mark
from shadowd.findings.states import Happening
from shadowd.intake.intake import clean_text
from shadowd.intake.shapes import well_formed
from shadowd.store import findings
from shadowd.store.database import FILE_NAME, transaction
from shadowd.store.inbox import full_id
from shadowd.store.rows import report_of

MAX_WHY_CHARS = 2000
MAX_IN_FORCE = 1000
_BUSY_SECONDS = 0.05
_OF_REPORT = """
    INSERT OR IGNORE INTO feedback
    SELECT reports.id, project, '', shadow_id, name, run_id, seq, finding, '', NULL, 0, findings
    FROM reports JOIN sessions ON sessions.id = session WHERE reports.id = ?
"""
_OF_FINDING = """
    INSERT OR IGNORE INTO feedback
    SELECT id, repository, '', shadow_id, json_extract(finding, '$.name'), '', 0, finding,
        '', NULL, 0, '[' || finding || ']'
    FROM findings WHERE id = ?
"""
_ALL = "SELECT report_id AS id, * FROM feedback"


def give(db: sqlite3.Connection, report_id: str, mark: Mark, why: str | None = None) -> Feedback:
    """Mark a report or a finding as useful or wrong, which replaces any earlier mark on it.

    Marking it wrong dismisses its findings.
    """
    why = _reason(why) or None
    with transaction(db):
        report_id = full_id(db, report_id)
        db.execute(_OF_REPORT, (report_id,))
        db.execute(_OF_FINDING, (report_id,))
        if mark is Mark.WRONG:
            _move_findings(db, report_id, Happening.DISMISSED, why or "")
        elif _find(db, report_id)["mark"] == Mark.WRONG:
            _move_findings(db, report_id, Happening.UNDISMISSED)
        db.execute(
            "UPDATE feedback SET repository = ?, mark = ?, why = ?, at = ? WHERE report_id = ?",
            (_repository(_find(db, report_id)["project"]), mark, why, time.time(), report_id),
        )
        db.execute("UPDATE reports SET read = 1 WHERE id = ?", (report_id,))
        return _feedback_of(_find(db, report_id))


def withdraw(db: sqlite3.Connection, report_id: str) -> Feedback:
    db.execute("PRAGMA secure_delete = ON")
    with transaction(db):
        feedback = _feedback_of(_find(db, full_id(db, report_id)))
        if feedback.mark is Mark.WRONG:
            _move_findings(db, feedback.report.id, Happening.UNDISMISSED)
        db.execute("DELETE FROM feedback WHERE report_id = ?", (feedback.report.id,))
    return feedback


def dismiss(db: sqlite3.Connection, named: Sequence[Finding], why: str | None) -> list[Finding]:
    """Close findings without calling them wrong, and return them. A fixed one stays fixed."""
    why = _reason(why)
    return [
        it if it.state is FindingState.FIXED else findings.dismiss(db, it.id, why)[0]
        for it in named
    ]


def reopen(db: sqlite3.Connection, named: Sequence[Finding]) -> list[Finding]:
    """Undo dismissals, and withdraw the `wrong` marks that would dismiss those findings again."""
    ids, marks = {finding.id for finding in named}, []
    for report in (feedback.report for feedback in given(db, mark=Mark.WRONG)):
        marked = {finding.id for finding in report.findings}
        if marked & ids and marked - ids:
            raise ConflictError(
                f"You marked all findings of report {report.short_id} wrong. "
                f"To reopen them: shadowd findings reopen {report.short_id}"
            )
        marks += [report.id] if marked & ids else []
    for report_id in marks:
        withdraw(db, report_id)
    return [findings.reopen(db, finding.id)[0] for finding in named]


def given(
    db: sqlite3.Connection, project: str | None = None, mark: Mark | None = None, most: int = -1
) -> list[Feedback]:
    """List feedback, newest first. A project's feedback includes that from its other work trees."""
    rows = db.execute(
        f"{_ALL} WHERE (:project IS NULL OR repository = :repository OR project = :project)"
        " AND (:mark IS NULL OR mark = :mark) ORDER BY at DESC LIMIT :most",
        {
            "project": project and well_formed(project),
            "repository": project and _repository(project),
            "mark": mark,
            "most": most,
        },
    )
    return [_feedback_of(row) for row in rows]


def _reason(typed: str | None) -> str:
    if typed and len(typed) > MAX_WHY_CHARS:
        raise InvalidInputError(
            f"The reason has {len(typed):,} characters. Keep it to {MAX_WHY_CHARS:,}.", "why"
        )
    return clean_text(typed or "").strip()


def _move_findings(
    db: sqlite3.Connection, report_id: str, happening: Happening, why: str = ""
) -> None:
    for finding in findings.named(db, report_id):
        findings.move(db, finding, happening, why)


def _repository(project: str) -> str:
    return project and well_formed(in_main_tree(project, needs_proof=True))


def _find(db: sqlite3.Connection, report_id: str) -> sqlite3.Row:
    row: sqlite3.Row | None = db.execute(f"{_ALL} WHERE report_id = ?", (report_id,)).fetchone()
    if row is None:
        raise NotFoundError(
            f"Report {report_id} has no feedback. `shadowd feedback` lists those that have."
        )
    return row


def _feedback_of(row: sqlite3.Row) -> Feedback:
    return Feedback(
        report=report_of(row),
        project=row["project"],
        mark=Mark(row["mark"]),
        why=row["why"],
        at=row["at"],
    )


class MarkedWrong:
    """Reads the reports that people have marked wrong in a project.

    A mark must apply to the very next report, so this has a connection of its own and does not
    queue behind the store's writes. With a write-ahead log, a reader waits for nobody.
    """

    def __init__(self, state_dir: Path | None) -> None:
        self._file = state_dir and state_dir.absolute() / FILE_NAME
        self._known: dict[str, Sequence[Feedback]] = {}

    def read(self, project: str) -> Sequence[Feedback]:
        """Newest first. If the store cannot be read, this returns what it last read."""
        if self._file:
            address = f"{self._file.as_uri()}?mode=ro"
            with (
                contextlib.suppress(sqlite3.Error, ValueError),
                contextlib.closing(sqlite3.connect(address, timeout=_BUSY_SECONDS, uri=True)) as db,
            ):
                db.row_factory = sqlite3.Row
                self._known[project] = given(db, project, Mark.WRONG, MAX_IN_FORCE)
        return self._known.get(project, ())
