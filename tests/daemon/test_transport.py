"""The real process, with hosts that behave badly."""

import json
import os
import signal
import subprocess
import threading

import pytest

from shadowd.daemon.daemon import MAX_SESSIONS
from shadowd.protocol.connection import MAX_BATCH
from shadowd.protocol.framing import MAX_MESSAGE_BYTES
from tests.support.daemon import PATIENCE, SERVE, RpcFailure
from tests.support.model_server import ModelServer, report, stall

CLAIM = [
    ("message", {"role": "user", "content": "Fix the parser."}),
    ("message", {"role": "assistant", "content": "Done. All tests pass."}),
    ("turn_end", {}),
]


def lines(*calls, **more):
    return b"".join(
        json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode() + b"\n"
        for method, params in calls
    )


def error_of(host):
    return host.take(lambda message: "error" in message)["error"]


@pytest.fixture
def piped(home, project):
    """A daemon whose pipes the test reads, or does not."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*SERVE, "--home", home.path], cwd=project, **pipes) as process:
        yield process
        process.kill()


def test_a_file_of_events_works_as_input_and_a_file_as_output(home, tmp_path):
    with ModelServer(report("The parser was never opened.")) as server:
        home.configure(**server.config("openai-chat"))
        home.shadow("review", triggers=["completion"])
        (tmp_path / "in").write_bytes(b"\xef\xbb\xbf" + lines(*CLAIM).replace(b"\n", b"\r\n\r\n"))
        with open(tmp_path / "in") as given, open(tmp_path / "out", "w") as taken:
            subprocess.run([*SERVE, "--home", home.path], stdin=given, stdout=taken, check=True)
    last = json.loads((tmp_path / "out").read_text().splitlines()[-1])
    assert last["method"] == "shadow-report"


def test_content_length_framing_is_answered_in_kind(piped):
    body = lines(("pause", {}), id=1)
    out, _ = piped.communicate(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    reply = b'{"jsonrpc":"2.0","result":{"paused":true},"id":1}'
    assert out.endswith(b"Content-Length: %d\r\n\r\n%b" % (len(reply), reply))
    assert out.startswith(b"Content-Length")


def test_half_a_line_and_invalid_utf8_cost_at_most_themselves(spawn):
    host = spawn()
    host.write(b'{"jsonrpc":"2.0","meth\n')
    assert error_of(host)["code"] == -32700
    host.write(lines(CLAIM[0]).replace(b"parser", b"\xff\xfe"))
    assert host.call("status")["epoch"] == 1
    host.write(b'{"jsonrpc":')
    assert host.finish() == 0


def test_events_in_an_impossible_order_are_survived(home, spawn):
    home.shadow("check", check="false-completion")
    host = spawn()
    host.call("turn_end")
    host.call("message", role="tool", tool_call_id="never-called", content="x")
    host.call("abort")
    host.call("session_end")
    host.call("session_end")
    host.call("history", messages=[{"role": "tool", "content": "x"}], reason="compaction")
    host.call("session_end")
    host.write(lines(*CLAIM))
    assert host.report()["epoch"] == 1


@pytest.mark.usefixtures("needs_memory_cap")
def test_each_limit_is_named_just_past_it_and_business_goes_on(spawn):
    host = spawn()
    empty = lines(("message", {"role": "tool", "content": ""}), id="big")
    for extra in (0, 1):
        padding = b"x" * (MAX_MESSAGE_BYTES - len(empty) + 1 + extra)
        host.write(empty.replace(b'""', b'"%b"' % padding))
    assert host.result("big")["seq"] == 1
    assert "64 MiB" in error_of(host)["message"]

    for depth in (198, 199, 100_000):
        nested = b"[" * depth + b"]" * depth
        host.write(lines(("pause", {"x": 0}), id=f"d{depth}").replace(b": 0", b":" + nested))
    assert host.result("d198") == {"paused": True}
    assert all("200 levels" in error_of(host)["message"] for _ in range(2))

    host.write(b"[" + b"{}," * (MAX_MESSAGE_BYTES // 4) + b"{}]\n")
    assert "does not fit in memory" in error_of(host)["message"]

    host.send([0] * (MAX_BATCH + 1))
    assert "100,000" in error_of(host)["message"]

    host.write(lines(*[("pause", {"session_id": str(n)}) for n in range(MAX_SESSIONS - 1)]))
    with pytest.raises(RpcFailure, match="1024 sessions") as refused:
        host.prompt(session_id="one-more")
    assert refused.value.code == -32003
    host.call("session_end", session_id="0")
    assert host.prompt(session_id="one-more")["epoch"] == 1


def test_a_host_that_stops_reading_loses_events_but_no_reply_or_report(home, piped):
    home.shadow("check", check="false-completion")
    piped.stdin.write(lines(*[("turn_end", {"final": False})] * 20_000, *CLAIM))
    out, _ = piped.communicate(lines(("status", {}), id=1))
    received = [json.loads(line) for line in out.splitlines()]
    dropped = next(m["result"] for m in received if "result" in m)["dropped_events"]
    assert dropped > 10_000
    assert dropped + len(received) > 20_000
    assert [m["method"] for m in received if "method" in m].count("shadow-report") == 1


def test_a_flood_of_requests_is_answered_whole_and_in_order(piped):
    flood = b"".join(lines(CLAIM[1], id=number) for number in range(10_000))
    out, _ = piped.communicate(flood)
    replies = [m for m in map(json.loads, out.splitlines()) if "result" in m]
    assert [(m["id"], m["result"]["seq"]) for m in replies] == [(n, n + 1) for n in range(10_000)]


def test_a_full_stderr_that_nobody_reads_stalls_nothing(home):
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    with pytest.raises(BlockingIOError):
        list(iter(lambda: os.write(write_end, b"x" * 4096), None))
    os.set_blocking(write_end, True)
    # A healthy daemon logs nothing, so one method is made to print.
    noisy = (
        "import sys, shadowd.daemon.methods.runs as runs, shadowd.daemon.methods as calls\n"
        "calls.HANDLERS['pause'] = lambda *a: [print('x' * 99), runs.pause(*a)][1]\n"
        "from shadowd.cli.main import main; main()"
    )
    command = [SERVE[0], "-c", noisy, "serve", "--home", home.path]
    given = lines(*[("pause", {})] * 3000, id=1)
    done = subprocess.run(
        command, input=given, stdout=subprocess.PIPE, stderr=write_end, timeout=60
    )
    os.close(read_end)
    os.close(write_end)
    assert (done.returncode, done.stdout.count(b'"paused":true'), b"xxx" in done.stdout) == (
        0,
        3000,
        False,
    )


@pytest.mark.parametrize("end", ["SIGTERM", "SIGINT", "no reader", "both pipes"])
def test_the_daemon_stops_without_draining_when_told_or_left(end, home, piped):
    with ModelServer(stall()) as server:
        home.configure(**server.config("openai-chat"), headless_drain_seconds=600)
        home.shadow("review", triggers=["completion"], timeout_seconds=600)
        piped.stdin.write(lines(*CLAIM))
        piped.stdin.flush()
        (request,) = server.wait_for(1)
        if end.startswith("SIG"):
            piped.send_signal(getattr(signal, end))
        else:
            piped.stdout.close()
        if end == "both pipes":
            piped.stdin.close()
        assert piped.wait(PATIENCE) == 0
        assert request.closed.wait(PATIENCE)
    assert piped.stderr.read() == b""


def test_the_end_of_input_cancels_what_outlasts_the_drain(home, spawn):
    with ModelServer(stall()) as server:
        home.configure(**server.config("openai-chat"), headless_drain_seconds=0.2)
        home.shadow("review", triggers=["completion"])
        host = spawn()
        host.write(lines(*CLAIM))
        waiting = host.begin("drain", timeout_seconds=600)
        assert host.finish() == 0
    assert host.event("run_finished")["reason"] == "HEADLESS_DRAIN_TIMEOUT"
    assert host.result(waiting)["running"] == []


def test_shutdown_drains_as_asked_then_replies_and_exits(home, spawn):
    release = threading.Event()

    def script(_):
        release.wait(PATIENCE)
        return report("The parser was never opened.")

    with ModelServer(script) as server:
        home.configure(**server.config("openai-chat"))
        home.shadow("review", triggers=["completion"])
        host = spawn()
        host.write(lines(*CLAIM))
        request_id = host.begin("shutdown", drain_seconds=PATIENCE)
        assert len(host.call("status")["running"]) == 1
        release.set()
        assert host.result(request_id) == {}
        assert len(host.reports()) == 1
        assert host.process.wait(PATIENCE) == 0
