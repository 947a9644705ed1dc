"""The store, through real daemons and commands."""

import contextlib
import json
import os
import resource
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest

from shadowd.store.database import FILE_NAME
from tests.support.daemon import SERVE, RpcFailure

VERSION_1 = Path(__file__).with_name("version_1.sql")


@pytest.fixture(autouse=True)
def _shadows(home):
    home.shadow("check", check="false-completion")


def leave_waiting(host):
    host.call("initialize", delivery="pull", client={"name": "tester"})
    host.prompt("A private prompt.")
    host.answer("All tests pass.")
    assert host.call("inbox_list", scope="session")["reports"] == []
    return host


def hold_back(host, **session):
    host.prompt(**session)
    host.answer("All tests pass.", **session)
    host.call("report_ack", id=host.report()["id"], outcome="dropped", **session)
    return host.event("report", state="inbox")["report_id"]


def inbox(home, *arguments, **options):
    return json.loads(home.cli("inbox", "--json", *arguments, **options).stdout)["reports"]


def sql(home, statement):
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME)) as db:
        db.executescript(statement)


def test_a_killed_daemons_reports_are_recovered_and_a_live_ones_left_alone(home, spawn):
    killed, alive = leave_waiting(spawn()), leave_waiting(spawn())
    assert inbox(home) == []
    killed.process.kill()
    killed.process.wait()
    (recovered,) = spawn().call("inbox_list", scope="project")["reports"]
    assert recovered["reason"] == "RECOVERED"
    (batch,) = alive.call("drain")["batches"]
    assert batch["reports"][0]["id"] != recovered["id"]
    assert [report["id"] for report in inbox(home)] == [recovered["id"]]


def test_a_report_that_is_never_taken_goes_to_the_inbox_on_exit(home, spawn):
    assert leave_waiting(spawn()).finish() == 0
    assert [report["reason"] for report in inbox(home)] == ["DAEMON_SHUTDOWN"]


def test_the_store_is_private_and_holds_no_prompt(home, spawn):
    leave_waiting(spawn())
    files = [*home.path.glob(f"{FILE_NAME}*"), *home.path.glob("daemons/*")]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert not any(b"private prompt" in file.read_bytes() for file in files)


def test_a_named_session_finds_its_inbox_again_and_a_default_one_does_not(spawn, tmp_path):
    first = spawn()
    named, default = hold_back(first, session_id="s"), hold_back(first)
    first.finish()
    second = spawn()

    def listed(**params):
        return {report["id"] for report in second.call("inbox_list", **params)["reports"]}

    assert (listed(session_id="s"), listed()) == ({named}, set())
    assert listed(scope="project") == {named, default}
    second.call("session_start", session_id="elsewhere", cwd=str(tmp_path))
    assert listed(session_id="elsewhere", scope="project") == set()
    with pytest.raises(RpcFailure) as refused:
        second.call("inbox_send", session_id="elsewhere", report_id=named)
    assert refused.value.code == -32001


def test_reports_are_read_dismissed_deleted_and_sent_once(home, spawn):
    host = spawn()
    read, dismissed, deleted, sent = (hold_back(host) for _ in range(4))
    assert host.call("inbox_update", report_id=read, action="read")["read"] is True
    assert host.call("inbox_update", report_id=dismissed, action="dismiss")["state"] == "dismissed"
    assert host.event("report", state="dismissed")["report_id"] == dismissed
    assert home.cli("inbox", "delete", deleted, "typo").returncode == 1
    assert home.cli("inbox", "delete", deleted).returncode == 0
    host.notify("inbox_send", report_id=sent)
    assert "with an id" in host.event("diagnostic", level="error")["message"]
    assert host.call("inbox_send", report_id=sent)["reports"][0]["id"] == sent
    with pytest.raises(RpcFailure) as again:
        host.call("inbox_send", report_id=sent)
    assert again.value.code == -32002
    assert ([report["id"] for report in inbox(home)], len(host.reports())) == ([read], 4)


def test_daemons_that_start_and_write_together_lose_nothing(home, spawn):
    hosts = [spawn() for _ in range(4)]
    expected = {hold_back(host) for _ in range(10) for host in hosts}
    assert [host.finish() for host in hosts] == [0] * 4
    assert not any(host.events("diagnostic") for host in hosts)
    assert {report["id"] for report in inbox(home)} == expected


def test_a_locked_store_delays_no_report(home, spawn):
    host = spawn()
    host.call("inbox_list")
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        report_id = hold_back(host)
    assert [report["id"] for report in host.call("inbox_list")["reports"]] == [report_id]


@pytest.mark.parametrize("fault", ["garbage", "torn", "newer", "read-only", "full"])
def test_a_failing_store_gives_one_diagnostic_and_reviews_go_on(fault, home, spawn):
    earlier = spawn()
    kept = hold_back(earlier)
    earlier.finish()
    file = home.path / FILE_NAME
    data = file.read_bytes()
    if fault == "newer":
        sql(home, "PRAGMA user_version = 99")
    elif fault != "full":
        # Permissions do not bind root, but a write version above 2 makes SQLite read-only.
        damaged = {
            "garbage": b"not a database" * 99,
            "torn": data[:4096] + b"\xff" * len(data[4096:]),
        }
        file.write_bytes(damaged.get(fault, data[:18] + b"\x03" + data[19:]))
    before = file.read_bytes()
    host = spawn()
    if fault == "full":
        host.call("inbox_list")
        resource.prlimit(host.process.pid, resource.RLIMIT_FSIZE, (1, 1))
    new = {hold_back(host) for _ in range(3)}
    listed = {report["id"] for report in host.call("inbox_list", scope="project")["reports"]}
    assert listed == new | ({kept} if fault in ("read-only", "full") else set())
    assert host.finish() == 0
    assert [event["path"] for event in host.events("diagnostic")] == [str(file)]
    assert file.read_bytes() == before
    if fault == "garbage":
        failed = home.cli("stats")
        assert (failed.returncode, "damaged" in failed.stderr) == (2, True)


def test_old_runs_are_pruned_but_unread_reports_stay(home, spawn):
    host = spawn()
    unread, read = hold_back(host), hold_back(host)
    host.call("inbox_update", report_id=read, action="read")
    host.finish()
    sql(home, "UPDATE sessions SET active_at = active_at - 91 * 86400")
    spawn().call("inbox_list")
    assert [report["id"] for report in inbox(home)] == [unread]
    assert json.loads(home.cli("stats", "--json").stdout)["shadows"][0]["runs"] == 0


def test_watch_follows_a_daemon_that_starts_later(home, spawn):
    command = [*SERVE[:-1], "watch", "--home", home.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
        report_id = hold_back(spawn())
        seen = next(line for line in watch.stdout if b"the host could not use it" in line)
        watch.terminate()
    assert report_id.encode() in seen


def test_commands_on_an_unused_home_create_nothing(home):
    assert home.cli("inbox").stdout == "The inbox is empty.\n"
    assert home.cli("stats").stdout == "No Shadow has run yet.\n"
    assert os.listdir(home.path) == ["check.md"]


def test_a_store_of_format_1_opens_whole(home):
    sql(home, VERSION_1.read_text("utf-8"))
    (report,) = inbox(home)
    assert (report["reason"], report["refs"]) == ("HOST_DROPPED", [4, 5])
    assert json.loads(home.cli("stats", "--json").stdout)["shadows"][0]["outcomes"] == {"report": 1}


def test_a_project_whose_name_is_not_utf8_has_an_inbox(spawn, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    host = spawn(cwd=folder)
    report_id = hold_back(host)
    assert [report["id"] for report in host.call("inbox_list")["reports"]] == [report_id]


def test_an_open_sessions_report_is_out_of_anothers_reach_unless_it_asks_for_the_project(spawn):
    host = spawn()
    report_id = hold_back(host, session_id="a")
    with pytest.raises(RpcFailure, match="no report"):
        host.call("inbox_send", session_id="b", report_id=report_id)
    assert host.call("inbox_send", session_id="b", report_id=report_id, scope="project")["reports"]


def test_a_recovered_report_that_is_sent_stays_sent(home, spawn):
    dead = spawn()
    dead.call("initialize", confirms_reports=True)
    report_id = hold_back(dead)
    dead.finish()
    host = spawn()
    host.call("inbox_send", report_id=report_id)
    assert host.call("inbox_list", scope="project")["reports"] == []


def test_a_send_that_meets_a_locked_store_leaves_the_report_in_the_inbox(home, spawn):
    host = spawn()
    report_id = hold_back(host)
    host.call("inbox_list")
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(RpcFailure, match="locked"):
            host.call("inbox_send", report_id=report_id)
    assert [report["id"] for report in host.call("inbox_list")["reports"]] == [report_id]


def test_of_two_daemons_that_send_one_report_only_one_does(home, spawn):
    first, second = spawn(), spawn()
    report_id = hold_back(first)
    for host in (first, second):
        host.call("inbox_list")
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        asked = {host: host.begin("inbox_send", report_id=report_id) for host in (first, second)}
        assert len(inbox(home)) == 1
    replies = [host.take(lambda m, n=n: m.get("id") == n) for host, n in asked.items()]
    assert sum("result" in reply for reply in replies) <= 1


def test_here_narrows_a_command_to_this_project(home, project, spawn, tmp_path):
    hold_back(host := spawn())
    host.finish()
    assert [len(inbox(home, "--here", cwd=folder)) for folder in (project, tmp_path)] == [1, 0]
