"""What snapshots cost in time and on disk, on generated repositories."""

import contextlib
import tempfile
import time
from pathlib import Path
from statistics import median

from scripts.benchmarks.latency import p99, paced
from scripts.benchmarks.pipe import project_of, scratch_home, serve
from tests.support.repository import Repository
from tests.support.tracking import Session

LARGE = 100_000
ROUNDS = 5


def name_of(number):
    return f"package_{number // 2500}/part_{number // 50 % 50}/module_{number}.py"


def text_of(number, lines):
    return "".join(f"value_{line} = compute({number}, {number * line})\n" for line in range(lines))


def generate(folder, count, lines):
    repo = Repository.create(folder)
    for number in range(count):
        repo.write({name_of(number): text_of(number, lines)})
    # Git reads a file whole for as long as it is no older than the index.
    time.sleep(1.1)
    repo.git("-c", "core.bigFileThreshold=1", "add", "-A")  # Into one pack, as after a clone.
    repo.git("commit", "-qm", "Begin")
    return repo


@contextlib.contextmanager
def large_project():
    with scratch_home() as home:
        yield home, generate(project_of(home), LARGE, lines=5)


def edit(repo, number):
    with (repo.path / name_of(number)).open("a") as file:
        file.write(f"edited = {time.time_ns()}\n")


def megabytes(folder):
    return sum(path.lstat().st_blocks for path in Path(folder).rglob("*")) * 512 / 1e6


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def costs(repo):
    """Medians, taken in turns: `git status`, a first snapshot, one after an edit, and the MB."""
    rounds = []
    for number in range(ROUNDS):
        with tempfile.TemporaryDirectory() as state:
            session = Session(repo.path, Path(state))
            status, first = timed(lambda: repo.git("status")), timed(session.prompt)
            size = megabytes(state)
            edit(repo, number)
            rounds.append((status, first, timed(session.turn), size))
            if [step.path for step in session.steps] != [name_of(number)]:
                raise RuntimeError("the snapshot missed the edit")
    return [median(column) for column in zip(*rounds, strict=True)]


def p99_while_snapshots_run(home, repo):
    with serve(home) as pipe:
        times = []
        for number in range(10):
            pipe.call("message", role="user", content="Fix the parser.")
            times += paced(pipe, 30)
            edit(repo, number)
            pipe.use_tool("bash", {"command": "./generate"}, "", exit_code=0)
            pipe.call("turn_end")
            times += paced(pipe, 70)
        pipe.call("drain")
        if not any(home.path.glob("snapshots/*/saved/*")):
            raise RuntimeError("the daemon took no snapshot")
    return p99(times)


def growth():
    """The MB that 200 prompts add, each with three small edits that are never committed."""
    with tempfile.TemporaryDirectory() as folder:
        repo, state = generate(Path(folder, "project"), 1000, lines=150), Path(folder, "state")
        session = Session(repo.path, state)
        session.prompt()
        before = megabytes(state)
        for prompt in range(200):
            for number in range(3):
                edit(repo, (prompt * 3 + number) % 1000)
            session.answer()
            session.prompt()
        return megabytes(state) - before
