"""What a review costs the daemon as a session grows, with no compaction."""

import psutil

from scripts.benchmarks.pipe import scratch_home, serve
from tests.support.model_server import ModelServer

REVIEWS = 60


def cpu_seconds(turns=(1000, 5000)):
    """For one review after each number of edit turns. The window is full from the first on."""
    with ModelServer() as server, scratch_home() as home:
        home.configure(**server.config(models={"scripted": {"context_window": 32_000}}))
        home.shadow("review", triggers=["interval"], every_steps=10)
        with serve(home) as pipe:
            figures = []
            for turn in range(1, max(turns) + 1):
                if turn % 50 == 1:
                    pipe.call("message", role="user", content=f"Tidy part {turn}. " * 20)
                edit = {"path": f"src/part_{turn}.py", "oldText": "x = 1", "newText": "x = 2"}
                pipe.use_tool("edit", edit, "Edited.")
                pipe.call("turn_end")
                if turn % 10 == 0:
                    pipe.call("drain")
                if turn in turns:
                    figures.append(_one_review(pipe, server))
            return figures


def _one_review(pipe, server):
    server.requests.clear()
    process = psutil.Process(pipe.process.pid)
    before = sum(process.cpu_times()[:2])
    for _ in range(REVIEWS):
        pipe.call("run", shadow_id="review")
        pipe.call("drain")
    assert len(server.requests) == REVIEWS
    assert "left out to fit" in server.requests[0].text
    return (sum(process.cpu_times()[:2]) - before) / REVIEWS
