"""A large change in a live session is read in parts, and what is left is named."""

import pytest

from tests.support.model_server import Answer, HttpError, ModelServer, Tokens, report, stall
from tests.support.reviews import in_turn

CLEAN = Answer("NO_FINDINGS", usage=Tokens(input=900, output=100))


@pytest.fixture
def model(home):
    with ModelServer(CLEAN) as server:
        home.configure(**server.config(models={"scripted": {"context_window": 16_000}}))
        home.shadow("critic", triggers=["completion"], when_changed=["**"], sees=["changes"])
        yield server


def code(name, count):
    return "".join(f"{name}_{n} = compute({n})\n" for n in range(count))


def times_shown(model, files):
    shown = "".join(request.text for request in model.requests)
    return {shown.count(f"+{line}\n") for text in files.values() for line in text.splitlines()}


def line(work):
    return work.host.call("status")["status_line"]["text"]


def test_every_line_of_many_files_is_shown_once(agent, model):
    files = {f"m{n}.py": code(f"m{n}", 40) for n in range(30)}
    files["marked.py"] = "# @generated\nby_hand = 1\n"
    work = agent().prompt().delegate(files).answer()
    assert (times_shown(model, files), len(model.requests) > 2) == ({1}, True)
    assert line(work).startswith("reviewed 31 files")


def test_the_next_review_goes_on_where_the_budget_ended_even_inside_a_file(home, agent, model):
    home.configure(hard_budget_tokens=1500)
    files = {"a.py": code("a", 5), "big.py": code("big", 600)}
    work = agent().prompt().delegate(files).answer()
    assert line(work).startswith("partly reviewed: big.py not read · a.py")
    assert len(model.requests) == 2
    assert line(work.prompt().answer()).startswith("reviewed big.py")
    assert times_shown(model, files) == {1}
    assert line(work.prompt().answer()) == "not reviewed: nothing changed"


@pytest.mark.parametrize("then", [HttpError(400), stall()])
def test_a_part_that_fails_or_hangs_loses_no_earlier_finding(home, agent, model, then):
    home.configure(default_shadow_timeout_seconds=10)
    found = report("It is never used.", evidence=[{"path": "a.py", "quote": "a_1 = compute(1)"}])
    model.script = in_turn(found, then)
    work = agent().prompt().delegate({"a.py": code("a", 200), "b.py": code("b", 200)}).answer()
    assert "never used" in work.told[0]
    assert line(work).startswith("partly reviewed: b.py not read")


def test_a_file_that_no_review_can_read_is_named_once(agent, model):
    files = {"huge.sql": "select 1;\n" * 600_000, "photo.png": b"\0" * 6_000_000, "a.py": "a\n"}
    work = agent().prompt().delegate(files).answer()
    assert line(work).startswith("partly reviewed: huge.sql not read")
    assert line(work.prompt().answer()) == "not reviewed: nothing changed"
