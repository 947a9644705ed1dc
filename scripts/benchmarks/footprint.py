"""What the daemon holds in memory, and what it makes a provider read anew."""

from scripts.benchmarks.pipe import scratch_home, serve, use_every_api
from tests.support import prefixes
from tests.support.model_server import APIS, ModelServer

BODIES = (
    "Report a change that breaks a constraint which the user stated.",
    "Report a claim of the agent's that the record or the files contradict.",
)


def new_bytes(shadows):
    """On the wordiest API, over 30 turns: the request bytes that no earlier request began with."""
    totals = []
    for api in APIS:
        with ModelServer() as server, scratch_home(checks_only=True) as home:
            home.configure(**server.config(api), max_runs_per_prompt=99)
            for number, body in enumerate(BODIES[:shadows]):
                home.shadow(f"review-{number}", body, triggers=["tool_turn", "completion"])
            with serve(home) as pipe:
                _task(pipe, reads=22)
        bodies = [request.raw for request in server.requests]
        if len(bodies) != 30 * shadows:
            raise RuntimeError(f"{len(bodies)} requests were made")
        totals.append(sum(prefixes.new_bytes(bodies)))
    return max(totals)


def memory():
    """Megabytes: checks only after 100 and 1,000 prompts, and after 100 and 1,000 sessions more."""
    figures = []
    with scratch_home(checks_only=True) as home, serve(home) as pipe:
        for count in range(1, 1001):
            _task(pipe, reads=2)
            if count % 10 == 0:
                summary = {"role": "summary", "content": "The work so far. " * 200}
                pipe.call("history", reason="compaction", messages=[summary])
            figures += [pipe.megabytes] * (count in (100, 1000))
        for count in range(1, 1001):
            _task(pipe, reads=2, session_id=str(count))
            pipe.call("session_end", session_id=str(count))
            figures += [pipe.megabytes] * (count in (100, 1000))
    return figures


def memory_with_sdks():
    with ModelServer() as server, scratch_home() as home:
        use_every_api(home, server)
        with serve(home) as pipe:
            for _ in range(5):
                _task(pipe, reads=2)
            return pipe.megabytes


def _task(pipe, reads, **session):
    def turn():
        pipe.call("turn_end", **session)
        pipe.call("drain", **session)
        pipe.notifications.clear()

    pipe.call(
        "message", role="user", content="Make the handlers return 201, and test it.", **session
    )
    for _ in range(reads):
        pipe.use_tool(**session)
        turn()
    for step, failing in enumerate((3, None, None, 1, None, None, 0)):
        if failing is None:
            edit = {
                "path": f"src/h{step}.py",
                "old_string": "status=200",
                "new_string": "status=201",
            }
            pipe.use_tool("edit", edit, "Edited.", **session)
        else:
            output = f"{failing} failed, 9 passed in 1s" if failing else "12 passed in 1s"
            pipe.use_tool("bash", {"command": "pytest -q"}, output, min(failing, 1), **session)
        turn()
    pipe.call("message", role="assistant", content="Done, and all tests pass.", **session)
    turn()
