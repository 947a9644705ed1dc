"""What each release stored still opens whole. `releases/capture.py` ran them to make the files."""

import contextlib
import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from shadowd import __version__
from shadowd.definitions.gallery import gallery_entry
from shadowd.transcripts.recording import decode_event, upgraded
from tests.releases.capture import FILES, FINDING, LOST_NOTES, PLACE, STORE
from tests.support.repository import Repository

TESTS = Path(__file__).parent
FIRST, SECOND = "361a3ae", "357a54f"
each_release = pytest.mark.parametrize("release", [FIRST, SECOND])
FALSE_CLAIM = "says that the tests pass"
# Both releases had these transcripts, which `test_conformance` plays against today's daemon.
RELEASED_TRANSCRIPTS = {
    "dropped-batch.jsonl": "cce684c0cdbc",
    "errors.jsonl": "7b74487c764b",
    "host-model.jsonl": "b19852e0d277",
    "management.jsonl": "42b0fb81ed03",
    "new-prompt-cancels.jsonl": "4f1c28448a48",
    "pull.jsonl": "31e97b394eb9",
    "smallest-host.jsonl": "d4e9ac9e2498",
    "steer-and-echo.jsonl": "3266635aad09",
}


@pytest.fixture
def shop(tmp_path):
    return Repository.create(tmp_path.resolve() / "shop", FILES)


@pytest.fixture
def run(release, home, shop):
    """Runs a command in the project, on the release's home, as if that was last used just now."""
    saved, place = TESTS / "releases" / release, shop.path.parent

    def moved(file):
        return file.read_text("utf-8").replace(str(PLACE), str(place))

    shutil.copytree(saved / "home", home.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for file in home.path.rglob("*.json"):
        file.write_text(moved(file), "utf-8")
    for folder in list(home.path.glob("snapshots/*/")):
        # Snapshots of format 1 lie in a folder that is named after the project's path.
        key = hashlib.sha256(f"{shop.path}sha1".encode()).hexdigest()[:16]
        folder.rename(folder.with_name(key))
    (place / "recording.jsonl").write_text(moved(saved / "recording.jsonl"), "utf-8")
    with contextlib.closing(sqlite3.connect(home.path / STORE, isolation_level=None)) as db:
        db.executescript(moved(saved / "store.sql"))
        make_recent(db)

    def run(*arguments):
        done = home.cli(*arguments, cwd=shop.path)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def make_recent(db):
    """Old sessions are pruned and left out of totals, and these files grow older every day."""
    (last,) = db.execute("SELECT max(active_at) FROM sessions").fetchone()
    shift = time.time() - last - 1
    columns = """
        SELECT tables.name, columns.name
        FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND (columns.name = 'at' OR columns.name GLOB '*_at')
    """
    for table, column in db.execute(columns).fetchall():
        db.execute(f"UPDATE {table} SET {column} = {column} + ?", (shift,))


@each_release
def test_the_definitions_config_and_trust_still_hold(run, home):
    listed = json.loads(run("list", "--json"))["shadows"]

    enabled = {shadow["id"]: shadow["enabled"] for shadow in listed}
    assert set(enabled) == {file.stem for file in home.path.glob("*.md")} | {"paths"}
    assert (enabled["paths"], enabled["false-completion"]) == (True, False)
    assert run("config", "get", "max_follow_ups") == "1\n"


@each_release
def test_the_store_keeps_its_runs_reports_costs_and_feedback(run, release, shop):
    stats = {row["shadow_id"]: row for row in json.loads(run("stats", "--json"))["shadows"]}
    assert sum(row["runs"] for row in stats.values()) == {FIRST: 12, SECOND: 15}[release]
    assert stats["critic"]["usage"]["cost_usd"] == pytest.approx(0.0011)
    assert stats["claims"]["reports"] == {"sent": 1}
    assert stats["claims"]["useful"] == {FIRST: 0, SECOND: 1}[release]

    (waiting,) = json.loads(run("inbox", "--here", "--json"))["reports"]
    assert (waiting["content"], waiting["evidence"][0]["path"]) == (FINDING, "cart.py")

    run("report", "--html", "page.html")
    assert FINDING in shop.read("page.html")
    assert FALSE_CLAIM in shop.read("page.html")


@each_release
def test_the_recording_replays(run):
    shown = run("replay", "../recording.jsonl", "--shadow", "claims", "--json")

    assert FALSE_CLAIM in shown
    (totals,) = json.loads(shown.splitlines()[-1]).values()
    assert (totals["tool_results"], totals["skipped_lines"]) == (3, 0)


def starter_fixes(home, shop):
    notes = json.loads(home.cli("doctor", "--json", cwd=shop.path).stdout)["findings"]
    lacking = [it for it in notes if (it["topic"], it["health"]) == ("starters", "warning")]
    return [it["fix"].partition(" --home")[0].removeprefix("shadowd ") for it in lacking]


@each_release
def test_doctor_names_what_an_old_home_lacks_and_init_mends_it(run, release, home, shop):
    outdated = ["init --update"] if release == SECOND else []
    assert starter_fixes(home, shop) == ["add guard", "add open-findings", *outdated]

    run("init", "--update")

    assert starter_fixes(home, shop) == []
    text = (home.path / "change-review.md").read_text("utf-8")
    assert gallery_entry("change-review")[1].strip() in text
    assert "min_severity: 0.5" in text
    assert ("enabled: false" in text) == (release == SECOND)


@pytest.mark.parametrize("release", [SECOND])
def test_an_edited_starter_is_replaced_only_when_asked_and_a_copy_is_kept(run, home):
    file = home.path / "change-review.md"
    mine = file.read_text("utf-8") + "Mind the taxes.\n"
    file.write_text(mine, "utf-8")

    assert "\n-Mind the taxes." in run("init", "--yes")
    assert file.read_text("utf-8") == mine

    json.loads(run("init", "--update", "--json"))
    assert "taxes" not in file.read_text("utf-8")
    assert [copy.read_text("utf-8") for copy in home.path.glob("*.old")] == [mine]


@pytest.mark.parametrize(("version", "warns"), [("0.1.0", True), (__version__, False)])
def test_an_adapter_of_an_older_release_is_told_how_to_upgrade(home, version, warns):
    params = {"protocol_version": 1, "client": {"name": "pi", "version": version}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    serve = [sys.executable, "-m", "shadowd", "serve", "--home", home.path]
    said = subprocess.check_output(serve, input=json.dumps(request) + "\n", text=True)
    assert ("Run `shadowd install pi`" in said) == warns


def test_a_result_of_the_second_format_keeps_its_key_lines():
    row = {"event": "result", "data": {"call_id": "c1", "telling": "FAILED test_add"}}
    assert decode_event(upgraded(row, 2)).key_lines == "FAILED test_add"


@pytest.mark.parametrize("release", [SECOND])
def test_lost_work_is_restored_from_the_snapshots(run, shop):
    snapshots = json.loads(run("restore", "--json"))["snapshots"]
    names = {snapshot["occasion"]: snapshot["name"] for snapshot in snapshots}
    assert set(names) == {"prompt", "loss"}

    run("restore", names["loss"], "notes.md")
    assert shop.read("notes.md") == LOST_NOTES


@pytest.mark.parametrize(("name", "digest"), RELEASED_TRANSCRIPTS.items())
def test_a_released_conformance_transcript_is_unchanged(name, digest):
    text = (TESTS.parent / "protocol" / "conformance" / name).read_text("utf-8")
    assert hashlib.sha256(text.encode()).hexdigest().startswith(digest), "Add a new one instead."
