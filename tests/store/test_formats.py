"""Migrations, an older daemon that is still running, and a store that has grown large."""

import contextlib
import json
import sqlite3
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trio

from scripts.benchmarks.heavy_store import generate
from shadowd.domain.host import SessionLabel
from shadowd.domain.usage import Usage
from shadowd.store import database, writes
from shadowd.store.costs import Period, RunCost, spent_by_others
from shadowd.store.store import Store
from shadowd.store.totals import GroupBy, TotalsQuery, together

RELEASES = Path(__file__).parents[1] / "releases"
each_release = pytest.mark.parametrize("release", ["361a3ae", "357a54f"])


@pytest.fixture
def release():
    return "361a3ae"


@pytest.fixture
def old(home, release):
    """The connection of a release's daemon, on the store that this release wrote."""
    with contextlib.closing(sqlite3.connect(home.path / database.FILE_NAME)) as db:
        db.isolation_level = None
        db.executescript((RELEASES / release / "store.sql").read_text("utf-8"))
        db.execute("PRAGMA journal_mode = WAL")
        yield db


def columns(db):
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    query = "SELECT group_concat(name) FROM pragma_table_info(?)"
    return {table: db.execute(query, (table,)).fetchone()[0] for (table,) in tables}


def rows(db, columns):
    return {t: db.execute(f"SELECT {names} FROM {t}").fetchall() for t, names in columns.items()}


def end_run(db, shadow_id, *, tokens=(100, 10), usd=None, model="a/b", outcome="silent"):
    """Write a run as both releases do: by position, in one transaction with its session."""
    (session,) = db.execute("SELECT id FROM sessions").fetchone()
    label = (shadow_id, session, time.time(), shadow_id, "Name", 1, "[]", 1, model, False)
    row = (*label, outcome, None, None, "run", 5, None, *tokens, None, None, usd, 7, None, "{}")
    with database.transaction(db):
        db.execute("UPDATE sessions SET active_at = ?", (time.time(),))
        db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)


@each_release
def test_the_migration_keeps_every_row_and_an_old_daemon_stops_writing(home, old):
    known = columns(old)
    before = rows(old, known)
    database.open_database(home.path).close()
    assert old.execute("PRAGMA user_version").fetchone() == (3,)

    # Both releases answer any error but "busy" by leaving the file for a store in memory.
    with pytest.raises(sqlite3.OperationalError, match="columns"):
        end_run(old, "late")
    assert rows(old, known) == before
    assert old.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@each_release
def test_an_old_run_of_unknown_cost_gets_an_estimate(home, old):
    end_run(old, "priced", usd=2)
    end_run(old, "unpriced")
    end_run(old, "no-usage", tokens=(None, None))
    end_run(old, "refused", tokens=(None, None), outcome="failed")
    end_run(old, "local", model="ollama/qwen3")
    expected = {"priced": 0, "unpriced": 0.0015, "no-usage": 0.1, "refused": 0, "local": 0}

    with database.reading(home.path) as db:
        totals = TotalsQuery(db, Period()).shadows()
        of_runs = dict(db.execute("SELECT shadow_id, estimated_usd FROM runs").fetchall())
    assert {key: totals[key].usage.estimated_usd for key in expected} == pytest.approx(expected)
    assert {key: of_runs[key] for key in expected} == pytest.approx(expected)
    shown = home.cli("stats").stdout
    assert "110 tokens, $0.0015 (est.)" in shown
    assert "110 tokens, cost unknown" in shown


def test_stats_status_and_the_dashboard_agree_on_a_day(home, old):
    end_run(old, "today", usd=2)
    end_run(old, "yesterday", usd=3)
    old.execute("UPDATE runs SET at = ? WHERE id != 'today'", (Period.last_days(1).start - 1,))

    stats = json.loads(home.cli("stats", "--days", 1, "--json").stdout)["shadows"]
    assert sum(row["usage"]["cost_usd"] or 0 for row in stats) == 2
    assert json.loads(home.cli("status", "--json").stdout)["today"]["cost_usd"] == 2
    with database.reading(home.path) as db:
        projects = TotalsQuery(db, Period.last_days(1)).grouped(GroupBy.PROJECT)
    assert together(projects.values()).usage.cost_usd == 2


def test_a_migration_that_fails_leaves_format_1_whole(home, old):
    old.execute("CREATE INDEX runs_by_first_token ON runs (id)")
    schema = old.execute("SELECT * FROM sqlite_master").fetchall()
    assert home.cli("stats").returncode == 2
    assert old.execute("SELECT * FROM sqlite_master").fetchall() == schema
    assert old.execute("PRAGMA user_version").fetchone() == (1,)


def test_totals_are_those_of_the_rows(home):
    generate(home.path, days=4, sessions=4, turns=40, projects=2)
    with database.reading(home.path) as db:
        query = TotalsQuery(db, Period())
        whole = query.shadows()["review"]
        first_token_ms = query.median_first_token_ms("review")
        part = TotalsQuery(db, Period(time.time() - 2.5 * 86400), "/work/project-0").shadows()[
            "review"
        ]
        times = [row[0] for row in db.execute("SELECT first_token_ms FROM runs WHERE NOT is_check")]
    assert (whole.outcomes, whole.reports) == ({"silent": 72, "report": 8}, {"sent": 4, "inbox": 4})
    assert first_token_ms == sum(sorted(times)[39:41]) / 2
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
