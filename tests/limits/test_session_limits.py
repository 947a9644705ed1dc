"""docs/limits.md and the protocol's transport, through the real daemon."""

import json
import os
import re
import select
import subprocess

import pytest

from shadowd.store.database import FILE_NAME
from tests.support.daemon import PATIENCE, SERVE, HomeFolder, Host, RpcFailure
from tests.support.model_server import stall


def shown_to_a_shadow(host, server):
    run_id = host.call("run", shadow_id="critic")["run_id"]
    assert host.event("run_finished", run_id=run_id)["outcome"] == "silent"
    return server.requests[-1].text


def test_a_batch_of_100_000_messages_is_taken_and_one_more_is_refused(host):
    for size in (100_000, 100_001):
        answers = [{"id": "nobody", "result": 0}] * (size - 1)
        host.send([*answers, {"jsonrpc": "2.0", "id": size, "method": "pause"}])
    assert [reply["id"] for reply in host.take(lambda m: "batch" in m)["batch"]] == [100_000]
    assert host.take(lambda m: "error" in m)["error"]["code"] == -32003
    assert host.prompt()["epoch"] == 1


def test_a_drain_past_1024_waiting_ones_is_refused(home, server, host):
    server.script = stall()
    home.shadow("critic", triggers=[])
    host.call("run", shadow_id="critic")
    waiting = [host.begin("drain", timeout_seconds=600) for _ in range(1024)]
    with pytest.raises(RpcFailure, match="1024") as refused:
        host.call("drain", timeout_seconds=600)
    assert refused.value.code == -32003
    host.prompt()
    assert host.result(waiting[-1])["batches"] == []


def test_a_text_past_200_000_characters_loses_its_middle(home, server, host):
    home.shadow("critic", triggers=[])
    for size, cuts in (200_000, 0), (200_001, 4):
        text = f"<<{'word ' * 20_000}MIDDLE{'word ' * 20_000}"[: size - 2] + ">>"
        host.call("session_end")
        host.call("session_start", system_prompt=text)
        host.prompt(text)
        host.prompt(text, origin="host")
        host.answer(text)
        shown = shown_to_a_shadow(host, server)
        assert (shown.count("<<word"), shown.count(">>")) == (4, 4)
        assert (shown.count("characters left out"), shown.count("MIDDLE")) == (cuts, 4 - cuts)


def test_past_8_million_characters_the_older_half_goes_but_for_20_prompts(home, server, host):
    home.shadow("critic", triggers=[])
    for number in range(21):
        host.prompt(f"Task {number}.")

    def kept_after(notes):
        for number in notes:
            host.prompt(f"Note {number}. {'word ' * 39_990}", origin="host")
        shown = shown_to_a_shadow(host, server)
        return [list(map(int, re.findall(rf"{kind} (\d+)\.", shown))) for kind in ("Task", "Note")]

    assert kept_after(range(39)) == [[*range(21)], [*range(39)]]
    assert kept_after([39]) == [[*range(1, 21)], [*range(20, 40)]]


@pytest.mark.parametrize(("entries", "reports"), [(1000, 1), (1001, 0)])
def test_past_1000_entries_a_check_does_not_say_that_no_test_ran(home, host, entries, reports):
    home.shadow("check", check="false-completion")
    host.prompt()
    for _ in range(entries - 2):
        host.notify("message", role="assistant", content="Looking.")
    host.answer("All tests pass.")
    assert host.call("drain")["quiet"]
    assert len(host.reports()) == reports


def test_without_a_store_the_inbox_keeps_the_last_1000_reports(tmp_path, project):
    home = HomeFolder(tmp_path / "damaged")
    (home.path / FILE_NAME).write_bytes(b"not a database" * 99)
    for number in range(13):
        home.shadow(f"rule-{number}", pattern="Done", delivery="notify")
    with Host(home.path, cwd=project) as host:
        for _ in range(1001 // 13):
            host.prompt()
            host.answer("Done.")
            host.call("drain")
        listed = {report["id"] for report in host.call("inbox_list")["reports"]}
        _, *rest = [event["report_id"] for event in host.events("report")]
    assert (len(listed), listed) == (1000, set(rest))


def test_a_batch_is_cut_visibly_at_8000_characters(home, host):
    body = ("word " * 1600) + "!"
    home.shadow("rule", body, pattern="Done")
    host.prompt()
    host.answer("Done.")
    batch = host.report()
    assert len(batch["text"]) == 8000
    assert batch["reports"][0]["content"].startswith(f"{body}\n\nFound `Done` in ")
    assert "[… cut]" in batch["text"]


def line(method, request_id):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method}).encode() + b"\n"


def request(number):
    """A reply repeats its request's id, so this one earns a quarter of a MiB."""
    return line("resume", str(number).ljust(1 << 18))


def test_with_1_mib_unread_events_are_dropped_and_counted(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*SERVE, "--home", home.path], **pipes) as daemon:
        for quarters in 3, 2:
            daemon.stdin.write(request(0) * quarters + line("turn_end", 1) + line("status", 2))
        # More than a pipe holds: once this is written, all before it has been dealt with.
        daemon.stdin.write(request(0))
        out, _ = daemon.communicate()
    statuses = [m["result"] for m in map(json.loads, out.splitlines()) if m.get("id") == 2]
    assert [status["dropped_events"] for status in statuses] == [0, 1]


@pytest.mark.skipif(os.name != "posix", reason="waits on pipes")
def test_with_16_mib_unread_the_daemon_stops_reading_and_loses_no_reply(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*SERVE, "--home", home.path], **pipes) as daemon:
        unsent = memoryview(b"".join(map(request, range(80))))
        size = len(unsent)
        os.set_blocking(daemon.stdin.fileno(), False)
        # Below the limit it must read on, however slowly. Past it, a second of rest is a stop.
        while unsent:
            patience = PATIENCE if size - len(unsent) < 16 << 20 else 1
            if not select.select([], [daemon.stdin], [], patience)[1]:
                break
            unsent = unsent[daemon.stdin.write(unsent) :]
        taken = size - len(unsent)
        os.set_blocking(daemon.stdin.fileno(), True)
        out, _ = daemon.communicate(unsent)
    assert 16 << 20 <= taken < 18 << 20
    replies = [message for message in map(json.loads, out.splitlines()) if "result" in message]
    assert [int(reply["id"]) for reply in replies] == list(range(80))
