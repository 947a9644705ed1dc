"""Writing a session's notices as rows, and deleting the rows once they have expired."""

import json
import sqlite3
from dataclasses import asdict
from datetime import date

from shadowd.domain import notices
from shadowd.domain.codes import Reason, ReportState
from shadowd.domain.entries import Entry
from shadowd.domain.host import SessionLabel
from shadowd.domain.reports import GivenHint, Report
from shadowd.store.costs import midnight
from shadowd.store.database import transaction

# A new revision number is at least the time in milliseconds. So revisions keep rising even if the
# newest report is deleted.
NEXT_REVISION = (
    "(SELECT max(coalesce(max(revision), 0) + 1,"
    " CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)) FROM reports)"
)
_CITED_CHARS = 600


def session_key(session: SessionLabel, daemon: str) -> str:
    """Return the key that identifies a session across restarts.

    All unnamed sessions are called "default", so their key also includes the daemon.
    """
    instance = daemon if session.session_id == "default" else None
    return json.dumps([session.client, session.project, session.session_id, instance])


def write_session(db: sqlite3.Connection, session: SessionLabel, daemon: str, at: float) -> None:
    db.execute(
        "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET key = excluded.key, project = excluded.project, active_at = excluded.active_at",
        (
            session.id,
            session_key(session, daemon),
            session.session_id,
            session.client,
            session.project,
            daemon,
            session.confirms_reports,
            at,
            at,
        ),
    )


def write_notice(db: sqlite3.Connection, session: str, at: float, notice: notices.Notice) -> None:
    match notice:
        case notices.EntriesWritten():
            rows = [(session, *_outline(entry)) for entry in notice.entries]
            db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", rows)
        case notices.Scheduled():
            rulings = [[r.shadow_id, r.decision, r.trigger, r.roll] for r in notice.rulings]
            db.execute(
                "INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?)",
                (session, at, notice.seq, notice.roll, notice.fired, _json(rulings)),
            )
        case notices.RunEnded():
            _write_run(db, session, at, notice)
        case notices.ReportMade():
            _write_report(db, session, at, notice.report, ReportState.WAITING, None)
            cited = _json([_citation(entry) for entry in notice.cited])
            db.execute("UPDATE reports SET cited = ? WHERE id = ?", (cited, notice.report.id))
        case notices.ReportMoved():
            _write_report(db, session, at, notice.report, notice.state, notice.reason)
        case notices.CallDecided(call=call):
            subject = (call.command or ", ".join(call.writes) or call.subject)[:_CITED_CHARS]
            stop = (
                *(session, at, notice.shadow_id, notice.decision, call.name, subject),
                *(notice.reason, notice.text, notice.seq, notice.question),
            )
            db.execute(f"INSERT INTO stops VALUES ({', '.join('?' * len(stop))})", stop)
        case GivenHint(shadow_id, name, seq, hint):
            db.execute(
                "INSERT INTO hints VALUES (?, ?, ?, ?, ?, ?, ?)",
                (session, at, shadow_id, name, seq, hint.text, _json(hint.refs)),
            )


def _write_run(db: sqlite3.Connection, session: str, at: float, ended: notices.RunEnded) -> None:
    run, progress = ended.run, ended.progress
    usage = progress.usage
    row = (
        *(run.id, session, at, run.shadow_id, run.name, run.epoch, _json(run.triggers)),
        *(run.captured_through_seq, run.model, not run.needs_model, ended.outcome, ended.reason),
        *(ended.error, progress.stage, ended.duration_ms, progress.thinking_level),
        *(usage.input, usage.output, usage.cache_read, usage.cache_write, usage.cost_usd),
        *(progress.first_token_ms, progress.prefix_hash, _json(dict(progress.tools))),
        *(usage.estimated_tokens, usage.estimated_usd),
    )
    db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)


def _write_report(
    db: sqlite3.Connection,
    session: str,
    at: float,
    report: Report,
    state: ReportState,
    reason: Reason | None,
) -> None:
    db.execute(
        "INSERT INTO reports (id, session, holder, at, run_id, shadow_id, name, seq, finding,"
        " findings, state, reason, revision)"
        f" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {NEXT_REVISION}) ON CONFLICT (id) DO UPDATE"
        " SET holder = excluded.holder, state = excluded.state, reason = excluded.reason,"
        " finding = excluded.finding, findings = excluded.findings, revision = excluded.revision",
        (
            *(report.id, session, session, at, report.run_id, report.shadow_id, report.name),
            *(report.captured_through_seq, _json(asdict(report.advice))),
            *(_json([asdict(finding) for finding in report.findings]), state, reason),
        ),
    )
    if report.findings and state is not ReportState.WAITING:
        _note_delivery(db, report, state, reason)
        if state is ReportState.INBOX:
            mark_refused_as_read(db)


def mark_refused_as_read(db: sqlite3.Connection) -> None:
    """Mark a held-back report as read once a refused call has given the agent all its findings."""
    db.execute(
        f"UPDATE reports SET read = 1, revision = {NEXT_REVISION}"
        " WHERE state = 'inbox' AND NOT read AND ("
        " SELECT min(ifnull(stored.report_id, '') = 'refusal')"
        " FROM json_each(reports.findings) AS listed"
        " LEFT JOIN findings AS stored ON stored.id = json_extract(listed.value, '$.id')"
        " WHERE NOT json_extract(listed.value, '$.is_minor'))"
    )


def _note_delivery(
    db: sqlite3.Connection, report: Report, state: ReportState, reason: Reason | None
) -> None:
    """Mark the findings that the report sent as sent, and release the others for a later report."""
    # An unconfirmed report counts as sent, since it may well have reached the agent.
    is_unsent = state is ReportState.INBOX and reason is not Reason.UNCONFIRMED
    kept = [] if is_unsent else [finding.id for finding in report.findings if finding.is_sent]
    values = {"report": report.id, "kept": _json(kept)}
    is_kept = "id IN (SELECT value FROM json_each(:kept))"
    db.execute(
        f"UPDATE findings SET report_id = NULL WHERE report_id = :report AND NOT {is_kept}", values
    )
    if state is ReportState.SENT:
        db.execute(
            f"UPDATE findings SET report_id = :report WHERE report_id IS NULL AND {is_kept}", values
        )


def _outline(entry: Entry) -> tuple[int, str, str | None, str | None, bool | None]:
    call, result = entry.call, entry.result
    summary, failed = (result.summary, result.failed) if result else (None, None)
    return entry.seq, entry.kind, call.name if call else None, summary, failed


def _citation(entry: Entry) -> list[object]:
    seq, kind, tool, summary, failed = _outline(entry)
    text = entry.call.shown if entry.call else entry.text
    if len(text) > _CITED_CHARS:
        text = f"{text[:_CITED_CHARS]}…"
    return [seq, kind, tool, text, summary, failed]


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


BATCH_ROWS = 2000
_OLD = "session IN (SELECT id FROM sessions WHERE active_at < :cutoff)"
# Each item is a table, its key, and the condition for deleting a row. Unread reports are always
# kept, and so are today's costs, which the daily budget counts.
_EXPIRED = (
    ("entries", "session, seq", _OLD),
    ("offers", "rowid", _OLD),
    ("turns", "rowid", _OLD),
    ("runs", "rowid", _OLD),
    ("hints", "rowid", _OLD),
    ("stops", "rowid", _OLD),
    ("costs", "session, run_id", f"{_OLD} AND at < :midnight"),
    ("reviews", "session, run_id", _OLD),
    ("reports", "rowid", f"{_OLD} AND state != 'waiting' AND (read OR state != 'inbox')"),
    ("findings", "rowid", "state IN ('fixed', 'gone') AND changed_at < :cutoff"),
    ("fixes", "rowid", f"{_OLD} AND report_id NOT IN (SELECT id FROM reports)"),
    (
        "sessions",
        "rowid",
        "active_at < :cutoff AND NOT EXISTS (SELECT 1 FROM reports WHERE session = sessions.id)"
        " AND NOT EXISTS (SELECT 1 FROM costs WHERE session = sessions.id)",
    ),
    (
        "session_states",
        "session",
        "session NOT IN (SELECT id FROM sessions UNION SELECT id FROM open_sessions)",
    ),
)


def prune_some(db: sqlite3.Connection, cutoff: float) -> bool:
    """Delete one batch of the rows of sessions last active before `cutoff`.

    Return whether more may be left. Batches are small so that other writers never wait long.
    """
    room = BATCH_ROWS
    with transaction(db):
        for table, key, expired in _EXPIRED:
            room -= db.execute(
                f"DELETE FROM {table} WHERE ({key}) IN"
                f" (SELECT {key} FROM {table} WHERE {expired} LIMIT :room)",
                {"cutoff": cutoff, "midnight": midnight(date.today()), "room": room},
            ).rowcount
            if not room:
                return True
    return False
