"""The reports that did not reach an agent, and what a person can do with them."""

import re
import sqlite3
from collections.abc import Callable, Collection
from dataclasses import replace

from shadowd.domain.codes import ReportState
from shadowd.domain.errors import ConflictError, NotFoundError
from shadowd.domain.reports import InboxItem
from shadowd.domain.types import frozen
from shadowd.store.database import transaction
from shadowd.store.rows import REPORTS, item_of
from shadowd.store.writes import NEXT_REVISION

_SHORT = re.compile(r"([rf]-)?([0-9a-f]{6,40})")
_NAMED = 5
_KNOWN = """
    SELECT id, name FROM reports WHERE id GLOB :glob
    UNION SELECT report_id, name FROM feedback WHERE report_id GLOB :glob
    UNION SELECT id, json_extract(finding, '$.name') FROM findings WHERE id GLOB :glob
"""


def full_id(db: sqlite3.Connection, typed: str) -> str:
    """The full id of the report or finding that a person named by a full or a short id."""
    typed = typed.strip()
    if (
        typed.isprintable()
        and db.execute("SELECT 1 FROM reports WHERE id = ?", (typed,)).fetchone()
    ):
        return typed
    short = _SHORT.fullmatch(typed.lower())
    found = db.execute(_KNOWN, {"glob": f"{short[1] or ''}*{short[2]}"}).fetchall() if short else []
    if not found:
        raise NotFoundError(
            f"There is no report or finding {typed[:80]!r}. An id looks like r-3fa9c1 or f-3fa9c1. "
            "`shadowd findings`, `shadowd inbox` and `shadowd watch` show them."
        )
    if len(found) > 1:
        named = ", ".join(f"{row['id']} ({row['name']})" for row in found[:_NAMED])
        raise ConflictError(f"{typed} fits {len(found)} reports. Give the whole id: {named}.")
    return str(found[0]["id"])


@frozen
class Inbox:
    """The whole inbox, or the part that belongs to one project or one session."""

    db: sqlite3.Connection
    project: str | None = None
    session_key: str | None = None
    hidden_keys: Collection[str] = ()

    def items(self) -> list[InboxItem]:
        return self._select("state = :match ORDER BY at DESC, revision DESC", ReportState.INBOX)

    def find(self, report_id: str) -> InboxItem:
        """Return the report with this full or short id, if it is in the inbox or was dismissed."""
        found = self._select("reports.id = :match", full_id(self.db, report_id))
        if not found:
            raise NotFoundError(f"There is no report {report_id!r} in this inbox.")
        if found[0].state not in (ReportState.INBOX, ReportState.DISMISSED):
            raise ConflictError(f"Report {report_id} is {found[0].state}, and not in the inbox.")
        return found[0]

    def mark_read(self, report_id: str) -> InboxItem:
        item = self.find(report_id)
        self.db.execute("UPDATE reports SET read = 1 WHERE id = ?", (item.report.id,))
        return replace(item, read=True)

    def mark_all_read(self) -> None:
        unread = [(item.report.id,) for item in self.items() if not item.read]
        with transaction(self.db):
            self.db.executemany("UPDATE reports SET read = 1 WHERE id = ?", unread)

    def move(self, report_id: str, state: ReportState) -> InboxItem:
        item = self.find(report_id)
        changed = self.db.execute(
            f"UPDATE reports SET read = 1, holder = NULL, state = ?, revision = {NEXT_REVISION}"
            " WHERE id = ? AND state = ?",
            (state, item.report.id, item.state),
        )
        if not changed.rowcount:
            raise ConflictError(f"Report {report_id} has just been dealt with elsewhere.")
        return replace(item, state=state, read=True)

    def delete(self, report_id: str) -> InboxItem:
        item = self.find(report_id)
        self.db.execute("PRAGMA secure_delete = ON")
        self.db.execute("DELETE FROM reports WHERE id = ?", (item.report.id,))
        return replace(item, state=ReportState.DISMISSED, read=True)

    def _select(self, condition: str, match: str) -> list[InboxItem]:
        rows = self.db.execute(
            f"{REPORTS} WHERE (:project IS NULL OR project = :project)"
            f" AND (:key IS NULL OR key = :key) AND {condition}",
            {"project": self.project, "key": self.session_key, "match": match},
        )
        return [item_of(row) for row in rows if row["key"] not in self.hidden_keys]


ACTIONS: dict[str, Callable[[Inbox, str], InboxItem]] = {
    "read": Inbox.mark_read,
    "dismiss": lambda inbox, report_id: inbox.move(report_id, ReportState.DISMISSED),
    "delete": Inbox.delete,
}
