"""The findings of all projects. The store is what two daemons agree on, so it decides whether a
finding is new, and which report may send it.

A finding shows in a work tree that holds its code: its file has the quoted lines, or is the version
that last held the fault. It also shows in its *home*, the work tree and branch that held it last,
and on a branch that continues that one, because an edit of the quoted lines may not be a fix. Only
at home can it be seen to be gone.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from shadowd.domain.errors import NotFoundError
from shadowd.domain.findings import Finding, FindingState, Settlement, worst_first
from shadowd.domain.snapshots import FileStep
from shadowd.findings.identity import is_same
from shadowd.findings.quotes import contains_quote, relocated
from shadowd.findings.states import VERDICTS, Happening, after
from shadowd.intake.shapes import well_formed
from shadowd.project.workspace import TreeFiles
from shadowd.store.database import transaction
from shadowd.store.inbox import full_id
from shadowd.store.rows import stored_finding
from shadowd.store.writes import mark_refused_as_read

_UNSETTLED = "state IN ('open', 'gone')"
_MAX_RENAMES = 200
_FINDINGS_OF_REPORT = """
    SELECT findings FROM reports WHERE id = :id
    UNION SELECT findings FROM feedback WHERE report_id = :id
"""


@dataclass(slots=True)
class _StoredFinding:
    finding: Finding
    tree: str
    branch: str
    version: str
    """The version of the first location's file that last held the fault."""
    bases: list[str]
    """The versions of that file from before the faulty change."""
    changed_at: float

    @property
    def path(self) -> str | None:
        return self.finding.locations[0].path if self.finding.locations else None


class ProjectFindings:
    """The findings as one work tree sees them. Make a new one for each use: it caches the files."""

    def __init__(self, db: sqlite3.Connection, root: str) -> None:
        self._db = db
        self._files = TreeFiles(root)
        # SQLite takes only valid text, and a folder's name may be any bytes.
        self._repository = well_formed(self._files.repository)
        self._tree = well_formed(root)

    def listed(self, *, settled_too: bool = False, changed: Collection[str] = ()) -> list[Finding]:
        """The open findings that show here, worst first, and then the settled ones, newest first.

        If a finding's file is missing, it is looked for in the `changed` files, and in those that
        are new or renamed.
        """
        shown = [row.finding for row in self._select(_UNSETTLED) if self._refresh(row, changed)]
        found = sorted((it for it in shown if it.state is FindingState.OPEN), key=worst_first)
        if settled_too:
            found += (
                row.finding for row in self._select("state != 'open' ORDER BY changed_at DESC")
            )
        return found

    def ever_in(self, paths: Collection[str]) -> list[Finding]:
        """The findings in these files on any branch, fixed ones too, but none that is dismissed."""
        condition = "json_extract(paths, '$[0]') IN (SELECT value FROM json_each(?))"
        rows = self._select(f"state != 'dismissed' AND {condition}", json.dumps(list(paths)))
        return [row.finding for row in rows]

    def secrets(self) -> list[Finding]:
        """The secrets that were ever found here, apart from those that are dismissed."""
        rows = self._select("state != 'dismissed' AND key LIKE 'secret-leak:%'")
        return [row.finding for row in rows if not row.finding.is_minor]

    def for_run(self, shadow_id: str, steps: Sequence[FileStep]) -> list[Finding]:
        """The findings that a Shadow may settle in a run over these changes.

        Besides its open ones, these are the ones whose code the changes have just replaced.
        """
        replaced = {(step.path, step.before) for step in steps if step.after}
        changed = {step.path for step in steps}
        found = []
        for row in self._select(f"{_UNSETTLED} AND shadow_id = ?", shadow_id):
            was_here = (row.path, row.version) in replaced
            if (self._refresh(row, changed) and row.finding.state is FindingState.OPEN) or was_here:
                found.append(row.finding)
        return sorted(found, key=worst_first)

    def record(
        self,
        findings: Sequence[Finding],
        settlements: Iterable[Settlement],
        *,
        shadow_id: str,
        session: str,
        started_at: float,
        bases: Mapping[str, Sequence[str]],
    ) -> tuple[list[Finding], list[Finding]]:
        """Store what a run found and settled. Returns its findings as stored, and those it settled.

        A repeat comes back with the id and the state of the finding that it repeats. A verdict
        that was given after the run had started is newer than the run's, and is not overruled.
        """
        settled = []
        with transaction(self._db):
            for settlement in settlements:
                for row in self._select("id = ? AND shadow_id = ?", settlement.id, shadow_id):
                    is_newer = (
                        row.finding.state is FindingState.OPEN and row.changed_at > started_at
                    )
                    happening = None if is_newer else VERDICTS.get(settlement.state)
                    if happening and (
                        moved := move(self._db, row.finding, happening, settlement.why)
                    ):
                        settled.append(moved)
            own = {finding.id for finding in settled}
            stored = [self._add(it, session, started_at, own, bases) for it in findings]
        return stored, settled

    def claim(self, report_id: str, findings: Iterable[Finding]) -> list[Finding]:
        """Reserve findings for the report that is about to send them, and return them as they are
        now. `is_sent` is then true only for those that another report has taken.

        An open finding is left out if this work tree no longer has the lines that it quotes.
        """
        current = []
        with transaction(self._db):
            for finding in findings:
                for row in self._select("id = ?", finding.id):
                    is_open = row.finding.state is FindingState.OPEN
                    if is_open and not (self._refresh(row) and self._has_quotes(finding)):
                        continue
                    taken = self._db.execute(
                        "UPDATE findings SET report_id = :report WHERE id = :id"
                        " AND state = 'open' AND ifnull(report_id, :report) = :report",
                        {"report": report_id, "id": finding.id},
                    )
                    now = replace(finding, state=row.finding.state, is_sent=not taken.rowcount)
                    current.append(self._relocated(now))
        return current

    def _has_quotes(self, finding: Finding) -> bool:
        text = self._files.text
        return all(contains_quote(text(it.path) or "", it.quote) for it in finding.locations)

    def _add(
        self,
        finding: Finding,
        session: str,
        started_at: float,
        just_settled: Collection[str],
        bases: Mapping[str, Sequence[str]],
    ) -> Finding:
        files, now = self._files, time.time()
        new = _StoredFinding(self._relocated(finding), self._tree, files.branch, "", [], now)
        if new.path is not None:
            new.version, new.bases = files.version(new.path), list(bases.get(new.path, ()))
        old = self._repeated_by(new.finding)
        if old is None:
            new.finding = replace(new.finding, id=self._unused_id(), created_at=now)
            self._db.execute(
                "INSERT INTO findings (id, repository, session, shadow_id, at, changed_at, state,"
                " paths, finding, tree, branch, version, bases)"
                " VALUES (?, ?, ?, ?, ?, ?, 'open', '', '', '', '', '', '')",
                (new.finding.id, self._repository, session, finding.shadow_id, now, now),
            )
            return self._save(new)
        is_outdated = old.changed_at > started_at and old.finding.id not in just_settled
        reopened = None if is_outdated else move(self._db, old.finding, Happening.FOUND)
        kept = reopened or old.finding
        is_better_told = not kept.is_sent and (kept.is_minor or not finding.is_minor)
        is_own = kept.shadow_id == finding.shadow_id
        new.finding = replace(
            new.finding,
            id=kept.id,
            state=kept.state,
            is_sent=kept.is_sent,
            created_at=kept.created_at,
        )
        if reopened or (
            kept.state is FindingState.OPEN and (is_better_told or (is_own and kept.key))
        ):
            new.bases = new.bases if reopened or new.path != old.path else old.bases
            self._save(new)
        return new.finding

    def _repeated_by(self, finding: Finding) -> _StoredFinding | None:
        if finding.key is not None or not finding.locations:
            rows = self._select("shadow_id = ? AND key IS ?", finding.shadow_id, finding.key)
        else:
            rows = self._select(
                "key IS NULL AND EXISTS (SELECT 1 FROM json_each(paths) WHERE value IN"
                " (SELECT value FROM json_each(?)))",
                json.dumps([location.path for location in finding.locations]),
            )
        same = []
        for row in rows:
            # An open finding that only another work tree or branch holds is a fault of its own.
            is_elsewhere = row.finding.state is FindingState.OPEN and not self._refresh(row)
            if not is_elsewhere and is_same(finding, self._relocated(row.finding)):
                same.append(row)
        order = [FindingState.DISMISSED, FindingState.OPEN, FindingState.FIXED, FindingState.GONE]
        return min(same, key=lambda row: order.index(row.finding.state), default=None)

    def _refresh(self, row: _StoredFinding, changed: Collection[str] = ()) -> bool:
        """Compare an open or gone finding with the files. Returns whether it shows here."""
        files, before = self._files, replace(row)
        is_own_tree = row.tree == self._tree
        if row.path is None:
            return is_own_tree
        quote = row.finding.locations[0].quote
        if quote and is_own_tree and not files.version(row.path):
            self._follow_rename(row, quote, changed)
        path = row.path
        version = files.version(path)
        is_at_home = is_own_tree and (row.branch == files.branch or not quote)
        is_open_here = is_own_tree and row.finding.state is FindingState.OPEN
        if files.is_one_of(path, row.bases) or (row.version and not version):
            happening = Happening.THROWN_AWAY
            if not is_at_home:
                return False
        elif (
            version == row.version
            or (quote and contains_quote(files.text(path) or "", quote))
            or (is_open_here and (is_at_home or files.descends_from(row.branch)))
        ):
            happening = Happening.BROUGHT_BACK
        else:
            return False
        if happening is Happening.BROUGHT_BACK:
            if version != row.version:
                row.finding = self._relocated(row.finding)
            if is_own_tree or row.finding.state is FindingState.GONE:
                row.tree, row.branch, row.version = self._tree, files.branch, version
                if row != before:
                    self._save(row)
        row.finding = move(self._db, row.finding, happening) or row.finding
        return True

    def _follow_rename(self, row: _StoredFinding, quote: str, changed: Collection[str]) -> None:
        files, names = self._files, sorted(changed)
        # Asking git is too slow for every gone finding, so that happens before one becomes gone.
        if row.finding.state is FindingState.OPEN:
            names += files.renamed_since(self._oldest_open)
            names += files.uncommitted_names if row.branch == files.branch else []
        for path in names[:_MAX_RENAMES]:
            is_same_file = files.version(path) == row.version
            if is_same_file or contains_quote(files.text(path) or "", quote):
                moved = (
                    replace(location, path=path) if location.path == row.path else location
                    for location in row.finding.locations
                )
                row.finding = replace(row.finding, locations=tuple(moved))
                return

    @cached_property
    def _oldest_open(self) -> float:
        query = "SELECT min(at) FROM findings WHERE repository = ? AND state = 'open'"
        return float(self._db.execute(query, (self._repository,)).fetchone()[0] or time.time())

    def _relocated(self, finding: Finding) -> Finding:
        locations = (
            relocated(location, self._files.text(location.path) or "")
            if location.quote
            else location
            for location in finding.locations
        )
        return replace(finding, locations=tuple(locations))

    def _save(self, row: _StoredFinding) -> Finding:
        finding = row.finding
        self._db.execute(
            "UPDATE findings SET shadow_id = ?, key = ?, paths = ?, finding = ?, tree = ?,"
            " branch = ?, version = ?, bases = ? WHERE id = ?",
            (
                finding.shadow_id,
                finding.key,
                json.dumps([location.path for location in finding.locations]),
                json.dumps(asdict(finding)),
                *(row.tree, row.branch, row.version, json.dumps(row.bases), finding.id),
            ),
        )
        return finding

    def _select(self, condition: str, *values: object) -> list[_StoredFinding]:
        query = f"SELECT * FROM findings WHERE repository = ? AND {condition}"
        return [
            _StoredFinding(
                stored_finding(row),
                *(row["tree"], row["branch"], row["version"]),
                json.loads(row["bases"]),
                row["changed_at"],
            )
            for row in self._db.execute(query, (self._repository, *values)).fetchall()
        ]

    def _unused_id(self) -> str:
        while True:
            finding_id = f"f-{secrets.token_hex(3)}"
            if not self._db.execute(
                "SELECT 1 FROM findings WHERE id = ?", (finding_id,)
            ).fetchone():
                return finding_id


def mark_given(ids: Sequence[str], db: sqlite3.Connection) -> None:
    """The agent has got these findings in a refusal, so no report may send them."""
    query = "UPDATE findings SET report_id = 'refusal' WHERE id IN (SELECT value FROM json_each(?))"
    with transaction(db):
        db.execute(query, (json.dumps(ids),))
        mark_refused_as_read(db)


def move(
    db: sqlite3.Connection, finding: Finding, happening: Happening, why: str = ""
) -> Finding | None:
    """Change a finding's state by the table. Returns None if that changes nothing."""
    state = after(finding.state, happening)
    if state is finding.state:
        return None
    # A fault that a Shadow finds anew is news for the agent. One that only came back is not.
    is_news = happening is Happening.FOUND
    changed = db.execute(
        "UPDATE findings SET state = :state, why = :why, changed_at = :now,"
        " report_id = CASE WHEN :is_news THEN NULL ELSE report_id END"
        " WHERE id = :id AND state = :was",
        {"id": finding.id, "was": finding.state, "state": state}
        | {"why": why, "now": time.time(), "is_news": is_news},
    )
    moved = replace(finding, state=state, why=why, is_sent=finding.is_sent and not is_news)
    return moved if changed.rowcount else None


def named(db: sqlite3.Connection, typed: str) -> list[Finding]:
    """The finding with this id, or all findings of the report with this full or short id."""
    wanted = full_id(db, typed)
    row = db.execute(_FINDINGS_OF_REPORT, {"id": wanted}).fetchone()
    ids = [each["id"] for each in json.loads(row[0])] if row else [wanted]
    query = "SELECT * FROM findings WHERE id IN (SELECT value FROM json_each(?))"
    return sorted(map(stored_finding, db.execute(query, (json.dumps(ids),))), key=worst_first)


def all_named(db: sqlite3.Connection, ids: Iterable[str]) -> list[Finding]:
    """The findings that these ids name, each once. Every id must name at least one."""
    found: dict[str, Finding] = {}
    for typed in ids:
        if not (findings := named(db, typed)):
            raise NotFoundError(
                f"Report {typed} names no place in the project, so it has no findings. "
                f"To answer it, run `shadowd feedback {typed} wrong`."
            )
        found |= {finding.id: finding for finding in findings}
    return list(found.values())


def dismiss(db: sqlite3.Connection, typed: str, why: str = "") -> list[Finding]:
    """Dismiss what `named` finds, and return it. `why` must be masked."""
    return _answer(db, typed, Happening.DISMISSED, why)


def reopen(db: sqlite3.Connection, typed: str) -> list[Finding]:
    """Undo `dismiss`."""
    return _answer(db, typed, Happening.UNDISMISSED, "")


def _answer(db: sqlite3.Connection, typed: str, happening: Happening, why: str) -> list[Finding]:
    with transaction(db):
        return [move(db, it, happening, why) or it for it in all_named(db, [typed])]
