"""What two Shadows are billed over Claude Code's own connection, in the 30-turn task.

    scripts/install-hosts
    scripts/offline .venv/bin/python -m scripts.benchmarks.host_cache

The real Claude Code runs against the scripted model, and the requests are put through a cache that
follows Anthropic's rules: only a marked prefix is kept, and it is looked for up to 20 blocks back.
"""

import json
import tempfile
import time
from pathlib import Path

from scripts.benchmarks.footprint import BODIES
from scripts.benchmarks.pipe import FILE_BODY
from tests.hosts.support.real_hosts import ClaudeCode
from tests.hosts.support.sandbox import Sandbox, install_wheel
from tests.support.model_server import ModelServer, call

NEW, CACHED = 1.25, 0.1
LOOKBACK = 20
TURNS = 30


def blocks_of(body):
    """In the cache's order. The attribution block is Claude Code's, and no part of the prompt."""
    system = [b for b in body["system"] if not b["text"].startswith("x-anthropic-billing-header")]
    said = [message["content"] for message in body["messages"]]
    parts = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in said)
    return [*body.get("tools", ()), *system, *(block for part in parts for block in part)]


def split(requests):
    """The bytes that the cache could not serve, and those that it could."""
    kept, new, cached = set(), 0, 0
    for request in requests:
        blocks = blocks_of(request.body)
        marks = [end for end, block in enumerate(blocks, start=1) if "cache_control" in block]
        texts = tuple(json.dumps({**block, "cache_control": None}) for block in blocks)
        ends = (end for mark in marks for end in range(max(mark - LOOKBACK, 0), mark + 1))
        hit = max((end for end in ends if texts[:end] in kept), default=0)
        sizes = [_size(block) for block in blocks]
        cached += sum(sizes[:hit])
        new += sum(sizes[hit:])
        kept |= {texts[:mark] for mark in marks}
    return new, cached


def _size(block):
    content = {key: value for key, value in block.items() if key != "cache_control"}
    return len(json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode())


def _answers(host):
    project = host.sandbox.project
    for number in range(22):
        host.sandbox.write(project / f"h{number}.py", f"STATUS = 200\n{FILE_BODY}")
    reads = [call("Read", file_path=str(project / f"h{number}.py")) for number in range(22)]
    edits = [
        call("Edit", file_path=str(project / f"h{n}.py"), old_string="= 200", new_string="= 201")
        for n in range(4)
    ]
    tests = [host.shell(f"echo {failing} failed, 9 passed") for failing in (3, 1, 0)]
    return [*reads, tests[0], *edits[:2], tests[1], *edits[2:], tests[2], "Done."]


def measure(host):
    limits = {"max_runs_per_prompt": 99, "providers": None, "default_shadow_model": None}
    host.set_config(**limits)
    for number, body in enumerate(BODIES):
        host.add_shadow(f"r{number}", lambda _: "NO_FINDINGS", triggers=["tool_turn", "completion"])
        with (host.sandbox.shadowd_home / f"r{number}.md").open("a") as definition:
            definition.write(body)
    answers = _answers(host)

    def reviews():
        return [request for request in host.server.requests if "report_to_main" in request.tools]

    def agent(_):
        """Slower than its reviewers, as a real one is, so that no two turns share a review."""
        done = TURNS - len(answers)
        host.wait_until(lambda: len(reviews()) >= done * len(BODIES), "the reviews")
        time.sleep(0.2)
        return answers.pop(0)

    host.agent = agent
    argv = host.headless_argv("Make the handlers return 201, and test it.")
    host.finish(host.sandbox.start(*argv, "--permission-mode", "acceptEdits"))
    if len(reviews()) != TURNS * len(BODIES):
        raise RuntimeError(f"{len(reviews())} requests were made")
    return split(reviews())


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        Path(folder, "host").mkdir()
        sandbox = Sandbox(Path(folder, "host"), install_wheel(Path(folder)))
        try:
            new, cached = measure(ClaudeCode(sandbox, server))
        finally:
            sandbox.close()
    billed = new * NEW + cached * CACHED
    print(f"new {new / 1e3:.0f} KB, cached {cached / 1e3:.0f} KB, billed {billed / 1e3:.0f} KB")


if __name__ == "__main__":
    main()
