"""The migration, living beside a daemon of format 1, and a store that has grown large."""

import contextlib
import json
import sqlite3
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trio

from scripts.benchmarks.heavy_store import generate
from shadowd.domain.host import SessionLabel
from shadowd.domain.reports import Evidence, Finding, QuotedLines
from shadowd.domain.usage import Usage
from shadowd.store import database, writes
from shadowd.store.costs import RunCost, spent_by_others
from shadowd.store.fixes import IS_OF_COMMAND, QUOTES_FILE
from shadowd.store.stats import collect
from shadowd.store.store import Store

TABLES_1 = ("sessions", "entries", "turns", "runs", "reports")


@pytest.fixture
def old(home):
    """The connection of a daemon that knows only format 1, on a store that one wrote."""
    with contextlib.closing(sqlite3.connect(home.path / database.FILE_NAME)) as db:
        db.isolation_level = None
        db.executescript(Path(__file__).with_name("version_1.sql").read_text("utf-8"))
        db.execute("PRAGMA journal_mode = WAL")
        yield db


def rows(db):
    return {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES_1}


def pay(db, run_id, usd):
    """As format 1 writes a run: by position."""
    ((session,),) = db.execute("SELECT id FROM sessions").fetchall()
    label = (run_id, session, time.time(), "review", "Review", 1, "[]", 1, "a/b", False)
    row = (*label, "silent", None, None, "run", 5, None, 100, 10, None, None, usd, 7, None, "{}")
    db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)


def test_the_migration_changes_no_row_and_an_old_daemons_spending_still_counts(home, old):
    pay(old, "before", 1)
    before = rows(old)
    with database.reading(home.path) as db:
        assert (rows(old), old.execute("PRAGMA user_version").fetchone()) == (before, (2,))
        pay(old, "after", 2)
        assert spent_by_others(db, "new", time.time() - 60) == 3
        assert collect(db, since=0, project=None)["review"].usage.tokens == 220


def test_a_migration_that_fails_leaves_format_1_whole(home, old):
    old.execute("CREATE INDEX runs_by_first_token ON runs (id)")
    schema = old.execute("SELECT * FROM sqlite_master").fetchall()
    assert home.cli("stats").returncode == 2
    assert old.execute("SELECT * FROM sqlite_master").fetchall() == schema
    assert old.execute("PRAGMA user_version").fetchone() == (1,)


def test_totals_are_those_of_the_rows(home):
    generate(home.path, days=4, sessions=4, turns=40, projects=2)
    with database.reading(home.path) as db:
        whole = collect(db, since=0, project=None)["review"]
        part = collect(db, since=time.time() - 2.5 * 86400, project="/work/project-0")["review"]
        times = [row[0] for row in db.execute("SELECT first_token_ms FROM runs WHERE NOT is_check")]
    assert (whole.outcomes, whole.reports) == ({"silent": 72, "report": 8}, {"sent": 4, "inbox": 4})
    assert whole.first_token_ms == sum(sorted(times)[39:41]) / 2
    assert whole.cache_share == 30_000 / 31_500
    assert (part.outcomes.total(), part.usage.cost_usd) == (20, pytest.approx(20 * 0.0057))


async def test_pruning_goes_in_batches_until_all_is_done(home):
    generate(home.path, days=10, sessions=5, turns=200)
    store = Store(home.path, print)

    def runs(db):
        return db.execute("SELECT count(*) FROM runs").fetchone()[0]

    store.prune(time.time(), 1)
    assert 4500 - writes.BATCH_ROWS <= await store.query(runs) <= 4500
    with database.reading(home.path) as db:
        while db.execute("SELECT count(*) FROM reports").fetchone()[0] > 10 + 4 * 5:  # noqa: ASYNC110
            await trio.sleep(0.05)
        assert (runs(db), db.execute("SELECT count(*) FROM costs").fetchone()[0]) == (900, 100)
    await store.aclose(5)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ((), range(2, 12)),
        (("--recent", 1), [11]),
        (("--all",), range(12)),
        (("--session", "s0"), [0]),
    ],
)
def test_a_report_takes_the_recent_sessions_unless_told_otherwise(home, tmp_path, options, shown):
    generate(home.path, sessions=12, turns=20)
    done = home.cli("report", "--html", tmp_path / "page.html", *options)
    page = (tmp_path / "page.html").read_text()
    assert [n for n in range(12) if f"session s{n} " in page] == list(shown)
    assert page.count('<li><a href="#s') == page.count('class="card sent"') == len(shown)
    assert ("--all" in done.stderr) == (options[:1] in ((), ("--recent",)))
    assert json.loads(home.cli("stats", "--json").stdout)["shadows"][0]["runs"] == 240


@pytest.mark.parametrize(
    ("kind", "mode"), [("nfs4", "delete"), ("fuse.sshfs", "delete"), ("ext4", "wal")]
)
def test_a_store_on_a_network_mount_has_no_write_ahead_log(home, monkeypatch, kind, mode):
    database.open_database(home.path).close()
    mounts = [("/", "ext4"), (str(home.path), kind), (f"{home.path}-other", "cifs")]
    listed = [SimpleNamespace(mountpoint=at, fstype=fstype, opts="rw") for at, fstype in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    with database.reading(home.path) as db:
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == mode


async def test_no_retention_forgets_what_was_spent_today(home):
    store = Store(home.path, print)
    label = SessionLabel(id="s", session_id="s", client="tester", project="/work")
    store.note_cost(label, RunCost("run", "review", Usage(100, 10, cost_usd=5)))

    def left(db):
        return spent_by_others(db, "other", 0), len(db.execute("SELECT * FROM sessions").fetchall())

    store.prune(time.time() + 1, 0)
    assert await store.query(left) == (5, 1)
    await store.query(lambda db: db.execute("UPDATE costs SET at = at - 2 * 86400").rowcount)
    store.prune(time.time() + 1, 0)
    assert await store.query(left) == (0, 0)
    await store.aclose(5)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"evidence": (Evidence("x", seq=1), Evidence("x", "a.py"))}, (1, 0)),
        ({"evidence": (Evidence("x", diff=QuotedLines("a.py", (), ())),)}, (0, 0)),
        ({"data": {"path": "a.py", "key": "command:lint"}}, (0, 0)),
        ({"key": "command:lint:1"}, (0, 1)),
        (None, (0, 0)),
    ],
)
def test_only_a_files_quote_or_a_commands_failure_can_be_seen_fixed(fields, expected):
    stored = "{damaged"
    if fields:
        stored = json.dumps(asdict(Finding("Wrong.", **fields)), separators=(",", ":"))
    query = f"SELECT {QUOTES_FILE} > 0, {IS_OF_COMMAND} > 0 FROM (SELECT ? AS finding)"
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        assert db.execute(query, (stored,)).fetchone() == expected
