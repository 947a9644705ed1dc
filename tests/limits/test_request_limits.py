"""docs/models.md: how much a request may hold."""

import re

import pytest

from tests.support.model_server import ModelServer


@pytest.mark.parametrize(
    ("model", "listed", "window"),
    [("a", {"context_window": 40_000}, 40_000), ("claude-a", {}, 200_000), ("a", {}, 128_000)],
)
def test_a_first_request_fills_three_quarters_of_the_window(home, host, model, listed, window):
    room = window * 3 // 4 * 3
    with ModelServer() as server:
        home.configure(**server.config(models={model: listed}), on_overflow="fail")
        home.shadow("critic", triggers=["completion"], run_with_model=f"mock/{model}")
        # The instructions and the tools take a few thousand bytes.
        for size, reason in (room, "CONTEXT_OVERFLOW"), (room - 8000, None):
            host.call("session_end")
            for _ in range(3):
                host.prompt("word " * (size // 15))
            host.answer()
            assert host.event("run_finished")["reason"] == reason
        assert len(server.requests) == 1


def test_skill_descriptions_stop_at_5000_tokens(home, server, host):
    home.shadow("critic", triggers=["completion"])
    skills = [{"id": f"s{n:02}", "kind": "skill", "description": "x" * 295} for n in range(51)]
    host.call("session_start", capabilities=skills)
    host.prompt()
    host.answer()
    assert host.event("run_finished")["outcome"] == "silent"
    assert len(re.findall(r"s\d\d: x+", server.requests[0].text)) == 50
