"""How long the host waits for the daemon, and the daemon's runs for the host. All in seconds."""

import itertools
import subprocess
import sys
import time
from statistics import median, quantiles

from scripts.benchmarks.pipe import FILE_BODY, Pipe, project_of, scratch_home, serve, use_every_api
from tests.support.model_server import APIS, Answer, Call, ModelServer, stall

IMPORTS = "import trio, pydantic, structlog, ruamel.yaml, jsonrpcserver"
ECHO = """
import json, trio
async def main():
    reader, writer, buffer = trio.lowlevel.FdStream(0), trio.lowlevel.FdStream(1), b""
    async for data in reader:
        *lines, buffer = (buffer + data).split(b"\\n")
        for message in map(json.loads, lines):
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": message["params"]}
            await writer.send_all(json.dumps(reply).encode() + b"\\n")
trio.run(main)
"""
MESSAGE = {"role": "assistant", "content": "I will read the parser, and then run its tests. " * 4}


def start_up():
    """Spawn to the first check's report, and the baseline, taken in turns."""
    ours, baseline = [], []
    with scratch_home() as home:
        for _ in range(11):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-W", "ignore", "-c", IMPORTS], check=True)
            baseline.append(time.perf_counter() - start)
            start = time.perf_counter()
            with serve(home) as pipe:
                pipe.send("message", role="user", content="Fix the parser.")
                pipe.send("message", role="assistant", content="Done. All tests pass.")
                pipe.send("turn_end")
                pipe.until(lambda message: message["method"] == "shadow-report")
                ours.append(time.perf_counter() - start)
    return median(ours), median(baseline)


def round_trip():
    """Medians after 200 and after 20,000 messages, and the echo's, in alternating bursts."""
    with (
        scratch_home() as home,
        serve(home) as young,
        serve(home) as old,
        Pipe([sys.executable, "-c", ECHO]) as echo,
    ):
        for pipe, count in ((young, 200), (old, 20_000), (echo, 200)):
            for _ in range(count):
                pipe.call("message", **MESSAGE)
        time.sleep(0.5)
        times = {young: [], old: [], echo: []}
        for _, pipe in itertools.product(range(10), times):
            times[pipe] += [pipe.timed("message", **MESSAGE) for _ in range(50)]
        return [median(each) for each in times.values()]


def p99_while_streaming():
    """Eight Shadows each stream for a while and then grep 500 files, over and over."""

    def script(_):
        words = " ".join(f"word{number}" for number in range(150))
        return Answer(words, calls=[Call("grep", {"pattern": r"status=5\d\d"})], thinking=words)

    with ModelServer(script) as server, scratch_home() as home:
        for number in range(500):
            (project_of(home) / f"module_{number}.py").write_text(FILE_BODY)
        home.configure(
            **server.config("anthropic"), max_parallel_shadows=8, max_runs_per_prompt=999
        )
        for number in range(8):
            home.shadow(f"s{number}", triggers=["tool_turn"], max_turns=32, max_tool_calls=64)
        with serve(home) as pipe:
            pipe.use_tool()
            pipe.call("turn_end")
            server.wait_for(8)
            times = []
            while len(times) < 1000:
                times += paced(pipe, 100)
                pipe.use_tool()
                pipe.call("turn_end")
            if len(pipe.call("status")["running"]) < 8:
                raise RuntimeError("fewer than 8 Shadows were running")
    return p99(times)


def p99_while_loading():
    """From the first reply until both SDKs have made a request."""
    with ModelServer() as server, scratch_home() as home:
        use_every_api(home, server)
        with serve(home) as pipe:
            pipe.use_tool()
            pipe.call("turn_end")
            times = []
            while len(server.requests) < len(APIS):
                times += paced(pipe, 10)
                if len(times) > 20_000:
                    raise RuntimeError("not every API was asked")
    return p99(times)


def to_provider_and_back():
    """Medians on the slowest API: `turn_end` to the request, and a cancellation to its close."""
    requested, closed = [], []
    for api in APIS:
        with ModelServer() as server, scratch_home() as home:
            home.configure(**server.config(api), max_runs_per_prompt=9999, hard_budget_tokens=10**9)
            home.shadow("review", triggers=["tool_turn"])
            with serve(home) as pipe:
                pipe.call("message", role="user", content="Fix the parser.")
                waits = [_turn(pipe, server) for _ in range(530)]
                requested.append(median(waits[500:]))
                server.script = lambda _: stall()
                closed.append(
                    median(_cancel(pipe, server, how) for how in ("abort", "message") * 15)
                )
    return max(requested), max(closed)


def _turn(pipe, server):
    pipe.use_tool()
    seen, start = len(server.requests), time.perf_counter()
    pipe.call("turn_end")
    pipe.call("drain")
    return server.requests[seen].arrived - start


def _cancel(pipe, server, how):
    pipe.call("message", role="user", content="Go on.")
    pipe.use_tool()
    seen = len(server.requests)
    pipe.call("turn_end")
    request = server.wait_for(seen + 1)[seen]
    time.sleep(0.05)
    start = time.perf_counter()
    pipe.call(how, role="user", content="Never mind.")
    request.closed.wait()
    return request.closed_at - start


def paced(pipe, count):
    times = []
    for _ in range(count):
        times.append(pipe.timed("message", **MESSAGE))
        time.sleep(0.005)
    return times


def p99(times):
    return quantiles(times, n=100, method="inclusive")[-1]
