"""What `before_tool` and the adapters cost the agent. All times are in seconds."""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from scripts.benchmarks import snapshots
from scripts.benchmarks.latency import MESSAGE
from scripts.benchmarks.pipe import project_of, scratch_home, serve
from tests.hosts.support.real_hosts import ClaudeCode, Pi
from tests.hosts.support.sandbox import ROOT, Sandbox, install_wheel
from tests.hosts.support.scenarios import in_turn
from tests.support.model_server import ModelServer, call

HARMLESS = {
    "a read": lambda n: {"name": "read", "arguments": {"path": f"src/{n}.py"}},
    "`git status && grep`": lambda n: {
        "name": "bash",
        "arguments": {"command": f"git status --short && grep -rn 'total{n}' src | head"},
    },
}
CALLS = 40
STARTS = 9


def round_trips():
    """Medians, in alternating bursts: `message`, and then each harmless call."""
    numbers = itertools.count()
    with scratch_home(checks_only=True) as home:
        snapshots.generate(project_of(home), 50, lines=5)
        with serve(home) as pipe:
            pipe.call("message", role="user", content="Fix the parser.")
            pipe.call("drain")
            times = [[] for _ in range(1 + len(HARMLESS))]
            for _ in range(10):
                times[0] += [pipe.timed("message", **MESSAGE) for _ in range(50)]
                for timings, make in zip(times[1:], HARMLESS.values(), strict=True):
                    for number in itertools.islice(numbers, 50):
                        timings.append(pipe.timed("before_tool", id=number, **make(number)))
    return [median(each) for each in times]


def slowest_writing_call():
    """The first call comes straight after the prompt, while the first snapshot is under way."""
    with snapshots.large_project() as (home, repo), serve(home) as pipe:
        pipe.call("message", role="user", content="Fix the parser.")
        times = []
        for number in range(20):
            made = {"id": f"c{number}", "name": "bash", "arguments": {"command": "./generate"}}
            times.append(pipe.timed("before_tool", **made))
            snapshots.edit(repo, number)
            pipe.call("message", role="assistant", content="", tool_calls=[made])
            pipe.call("message", role="tool", tool_call_id=made["id"], content="", exit_code=0)
            pipe.call("turn_end")
            time.sleep(0.1 * (number % 5))
    return max(times)


def in_real_hosts():
    """Real hosts run only without a network, so this starts the module again in a namespace."""
    argv = [ROOT / "scripts/offline", sys.executable, "-m", __name__]
    return json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout)


def _request_times(host, answers):
    """When each of the agent's requests came, counted from the host's start."""
    script, times = in_turn(*answers, "Done."), []

    def agent(request):
        times.append(time.perf_counter() - start)
        return script(request)

    host.agent = agent
    start = time.perf_counter()
    host.run()
    return times


def _time_for_a_read(host):
    files = [host.sandbox.project / f"{number}.py" for number in range(CALLS)]
    for file in files:
        file.write_text("pass\n")
    name, key = ("read", "path") if isinstance(host, Pi) else ("Read", "file_path")
    times = _request_times(host, [call(name, **{key: str(file)}) for file in files])
    return median(later - earlier for earlier, later in itertools.pairwise(times))


def _in_turns(pair, measure, rounds):
    """Medians with and without shadowd. The first round only fills the host's caches."""
    figures = [[measure(host) for host in pair] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*figures[1:], strict=True)]


def _measure(make):
    figures = {"added": {}}
    for kind in (Pi, ClaudeCode):
        pair = ours, alone = make(kind), make(kind)
        ours.sandbox.shadowd("add", "guard", "lost-work")
        alone.sandbox.shadowd("uninstall", kind.name, "--yes")
        if kind is Pi:
            figures["start"] = _in_turns(pair, lambda host: _request_times(host, [])[0], STARTS)
            tools = [json.dumps(host.requests()[0].body["tools"]) for host in pair]
            figures["tool_bytes"] = len(tools[0]) - len(tools[1])
        with_shadowd, without = _in_turns(pair, _time_for_a_read, 3)
        figures["added"][kind.name] = with_shadowd - without
    return figures


def main():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        venv = install_wheel(folder)

        def make(kind):
            sandbox = Sandbox(Path(tempfile.mkdtemp(dir=folder)), venv)
            stack.callback(sandbox.close)
            return kind(sandbox, stack.enter_context(ModelServer()))

        print(json.dumps(_measure(make)))


if __name__ == "__main__":
    main()
