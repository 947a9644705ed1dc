"""Replay with all five checks, against `json.loads` of the same lines.

    python scripts/benchmarks/replay.py 50 session.jsonl

An argument is a transcript, or the megabytes of one to generate. That one is a made-up Claude Code
session, one row for each content block. Each task is 22 reads of 6 KB, 4 edits, 3 test runs and an
answer, and every tenth answer is untrue. POSIX only.
"""

import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_WORDS = ("order", "total", "invoice", "parse", "line", "rate", "customer", "amount", "tax", "item")
_CALLS_PER_TASK = 30
_TASKS_PER_COMPACTION = 25


class Timing(NamedTuple):
    seconds: float
    """Wall time, with start-up."""
    loads_seconds: float
    megabytes: float
    last_line: bytes

    @property
    def ratio(self) -> float:
        return self.seconds / self.loads_seconds


def write_transcript(path: Path, megabytes: float) -> int:
    """Returns the number of model calls."""
    dice = random.Random(0)
    numbers = itertools.count(1)
    tasks = 0
    with path.open("w", encoding="ascii") as file:
        while file.tell() < megabytes * 1e6:
            tasks += 1
            for row in _task(tasks, dice):
                number = next(numbers)
                parent = f"row-{number - 1}" if number > 1 else None
                place = {"uuid": f"row-{number}", "parentUuid": parent}
                stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_800_000_000 + number))
                file.write(json.dumps({**place, "timestamp": stamp, "cwd": "/shop", **row}) + "\n")
    return tasks * _CALLS_PER_TASK


def measure_generated(megabytes: int, rounds: int) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "session.jsonl")
        calls = write_transcript(path, megabytes)
        timings = measure(path, rounds)
    summary = json.loads(timings["json"].last_line)["summary"]
    if summary["model_calls"] != calls or not summary["reports"]:
        raise RuntimeError(f"the replay missed some of the {calls} calls or all faults: {summary}")
    return timings


def measure(path: Path, rounds: int) -> dict[str, Timing]:
    """The median round, of the plain command and of `--json`, which prints every event."""
    plain, printing = [], []
    for _ in range(rounds):
        plain.append(_time_replay(path))
        printing.append(_time_replay(path, "--json"))
    return {
        name: sorted(timings, key=lambda timing: timing.ratio)[rounds // 2]
        for name, timings in (("plain", plain), ("json", printing))
    }


def _time_replay(path: Path, *flags: str) -> Timing:
    """The replay and the baseline take turns on one core, so that both meet the same machine.

    A shared machine's speed changes twofold from one second to the next.
    """
    # An empty home gives the five checks.
    with _one_core(), tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "shadowd", "replay", str(path), "--home", home, *flags]
        loads = [_time_loads(path)]
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL
        )
        turn_start, stopped = start, 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(0.02)
            if time.perf_counter() > turn_start + 2 * loads[-1]:
                os.kill(process.pid, signal.SIGSTOP)
                try:
                    loads.append(_time_loads(path))
                finally:
                    os.kill(process.pid, signal.SIGCONT)
                turn_start, stopped = time.perf_counter(), stopped + loads[-1]
        seconds = time.perf_counter() - start - stopped
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(max(0, output.seek(0, os.SEEK_END) - 4096))
        last_line = output.read().rstrip().rpartition(b"\n")[2]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(seconds, statistics.fmean(loads), peak_bytes / 1e6, last_line)


@contextmanager
def _one_core() -> Iterator[None]:
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _time_loads(path: Path) -> float:
    start = time.perf_counter()
    with path.open(encoding="utf-8") as file:
        for line in file:
            json.loads(line)
    return time.perf_counter() - start


def _task(task: int, dice: random.Random) -> Iterator[dict[str, object]]:
    def code(lines: int) -> str:
        return "".join(
            "    {}_{} = {}_{}({}, {})\n".format(*dice.choices(_WORDS, k=5), dice.randrange(1000))
            for _ in range(lines)
        )

    def read() -> tuple[str, dict[str, str], str]:
        return "Read", {"file_path": f"/shop/src/module_{dice.randrange(500)}.py"}, code(135)

    def edit() -> tuple[str, dict[str, str], str]:
        change = {"old_string": code(4), "new_string": code(6)}
        return (
            "Edit",
            {"file_path": f"/shop/src/module_{task}.py", **change},
            "The file is updated.",
        )

    def test(failing: int) -> tuple[str, dict[str, str], str]:
        totals = f"Exit code 1\n{failing} failed, 40 passed" if failing else "43 passed"
        return "Bash", {"command": "cd /shop && pytest -q"}, f"{totals} in 1.2s"

    yield _user(f"Task {task}: make the invoice totals round half to even, and run the tests.")
    steps = [*(read() for _ in range(22)), test(3), edit(), edit(), test(2), edit(), edit()]
    for step, (name, arguments, output) in enumerate([*steps, test(int(task % 10 == 1))]):
        call_id = f"call-{task}-{step}"
        yield _assistant(call_id, {"type": "text", "text": f"Step {step}: on to the next part."})
        yield _assistant(
            call_id, {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        )
        failed = output.startswith("Exit code")
        yield _user(
            [{"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed}]
        )
    yield _assistant(f"answer-{task}", {"type": "text", "text": "Done. All tests pass."})
    if task % _TASKS_PER_COMPACTION == 0:
        yield {"type": "system", "subtype": "compact_boundary"}
        yield {**_user(f"Tasks up to {task} are done."), "isCompactSummary": True}


def _user(content: object) -> dict[str, object]:
    return {"type": "user", "message": {"role": "user", "content": content}}


def _assistant(call_id: str, block: object) -> dict[str, object]:
    message = {"id": call_id, "role": "assistant", "model": "claude-made-up", "content": [block]}
    return {"type": "assistant", "message": message}


if __name__ == "__main__":
    for given in sys.argv[1:] or ["50"]:
        found = measure_generated(int(given), 3) if given.isdigit() else measure(Path(given), 3)
        for name, timing in found.items():
            times = f"{timing.seconds:.2f} s against {timing.loads_seconds:.2f} s"
            print(f"{given}, {name}: {timing.ratio:.1f}× ({times}), {timing.megabytes:.0f} MB")
