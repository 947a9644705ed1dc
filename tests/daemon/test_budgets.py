"""Every request that was sent counts, however it ended."""

import contextlib
import json
import os
import sqlite3

import pytest

from shadowd.store.database import FILE_NAME
from tests.support.model_server import Answer, HttpError, ModelServer, Reset, Tokens, call, stall
from tests.support.reviews import in_turn

# An answer's 10 tokens cost $0.0005, and the 2,000 that are assumed without one $0.10.
PRICE = {"input": 0, "output": 50}


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def configure(home, server):
    def configure(price=PRICE, api="openai-chat", **keys):
        models = {"scripted": {"price": price}} if price else {}
        home.configure(**server.config(api, models=models), **{"daily_budget_usd": 0.25, **keys})
        home.shadow("review", triggers=["tool_turn"])

    return configure


def totals(home):
    return json.loads(home.cli("stats", "--json").stdout)["shadows"][0]


def starts(host, server):
    """Whether a new prompt's turn is reviewed, once that review's request has arrived."""
    sent = len(server.requests)
    host.prompt()
    started = host.tool_turn()["started"]
    return bool(started and server.wait_for(sent + 1))


def test_cancelled_requests_use_up_the_day(configure, server, spawn, home):
    configure()
    server.script = stall()
    host = spawn()
    assert [starts(host, server) for _ in range(5)] == [True] * 3 + [False] * 2
    ended = host.event("run_finished", outcome="aborted")
    assert (ended["usage"]["cost_usd"], ended["estimate"]["cost_usd"]) == (None, pytest.approx(0.1))
    assert "$0.30 (est.)" in host.call("command", text="status")["text"]
    host.finish()
    assert "$0.30 (est.)" in home.cli("stats").stdout


def test_killed_daemons_use_up_the_day_and_leave_what_they_paid(configure, server, spawn, home):
    configure(daily_budget_usd=0.15)
    server.script = lambda request: stall() if request.tool_results else call("ls")
    for sent in (2, 4):
        host = spawn()
        host.tool_turn()
        server.wait_for(sent)
        host.process.kill()
        host.process.wait()
    assert spawn().tool_turn()["started"] == []
    spent = totals(home)
    assert spent["usage"]["cost_usd"] == pytest.approx(0.001)
    assert spent["estimate"]["cost_usd"] == pytest.approx(0.2)


def test_each_cut_attempt_counts_and_a_refused_one_does_not(configure, server, spawn):
    configure(daily_budget_usd=9)
    host = spawn()
    for script, estimate in (
        (in_turn(Answer("half", fault="early_end"), Reset(), "NO_FINDINGS"), 0.2),
        (in_turn(HttpError(429, headers={"Retry-After": "0"}), "NO_FINDINGS"), 0),
        (HttpError(401), 0),
        (Answer("NO_FINDINGS", usage=None), 0.1),
    ):
        server.script = script
        host.tool_turn()
        assert host.event("run_finished")["estimate"]["cost_usd"] == pytest.approx(estimate)


def test_a_provider_that_cannot_be_reached_costs_nothing(configure, home, spawn):
    configure()
    with ModelServer() as gone:
        home.configure(**gone.config())
    host = spawn()
    host.tool_turn()
    assert host.event("run_finished", outcome="failed")["estimate"] == {"tokens": 0, "cost_usd": 0}


def test_a_timed_out_request_counts_the_prompt_that_the_provider_reported(configure, server, spawn):
    configure({"input": 1, "output": 0}, "anthropic", hard_budget_tokens=50_000)
    host = spawn()
    host.tool_turn()
    host.event("run_finished")  # The SDK is loaded now, and takes none of the second below.
    configure({"input": 1, "output": 0}, "anthropic", default_shadow_timeout_seconds=1)
    server.script = Answer(hold=stall().hold, usage=Tokens(100_000))
    host.prompt()
    host.tool_turn()
    ended = host.event("run_finished", reason="SHADOW_TIMEOUT")
    assert ended["estimate"] == {"tokens": 102_000, "cost_usd": pytest.approx(0.1)}
    host.tool_turn()
    assert "hard_budget_tokens" in host.event("diagnostic", level="warning")["message"]


def test_an_unknown_price_is_estimated_and_said_once(configure, server, spawn, home):
    configure(price=None)
    server.script = Answer("NO_FINDINGS", usage=Tokens(10_000, 1000))
    host = spawn()
    for _ in range(2):
        host.tool_turn()
        ended = host.event("run_finished")
    assert ended["usage"]["cost_usd"] is None
    assert ended["estimate"] == {"tokens": 0, "cost_usd": pytest.approx(0.15)}
    (warning,) = host.events("diagnostic")
    assert "price of mock/scripted is unknown" in warning["message"]
    assert host.tool_turn()["started"] == []
    host.finish()
    home.cli("report", "--html", home.path / "page.html")
    assert "$0.30 (est.)" in (home.path / "page.html").read_text()


def test_a_price_of_nothing_says_free(configure, server, spawn):
    configure({"input": 0, "output": 0}, daily_budget_usd=0.0001)
    server.script = stall()
    host = spawn()
    assert all(starts(host, server) for _ in range(3))
    assert host.events("diagnostic") == []


def test_the_hosts_model_counts_when_cancelled_and_not_when_refused(home, spawn):
    home.configure(daily_budget_usd=0.01)
    home.shadow("review", triggers=["tool_turn"])
    host = spawn()
    host.call("initialize", serves_models=True)
    host.call("session_start", model="anthropic/claude-opus-5")
    host.tool_turn()
    refusal = {"message": {"errorMessage": "401"}, "stop_reason": "error"}
    host.reply(host.request("shadow-model-call"), refusal)
    assert host.event("run_finished")["estimate"]["cost_usd"] == 0
    host.tool_turn()
    host.request("shadow-model-call")
    host.prompt()
    assert host.tool_turn()["started"] == []


def test_discovery_that_times_out_counts(configure, server, spawn, home):
    configure(daily_budget_usd=0.05, discovery={"capability_prediction": True})
    server.script = stall()
    host = spawn()
    host.call("session_start", capabilities=[{"id": "pdf", "kind": "skill", "description": "PDFs"}])
    host.begin("prepare", prompt="Read the PDF.")
    server.wait_for(1)
    host.call("abort")
    assert host.tool_turn()["started"] == []
    host.finish()
    assert totals(home)["estimate"]["cost_usd"] == pytest.approx(0.1)


@pytest.mark.parametrize("fault", ["damaged", "locked"])
def test_without_the_store_a_budget_sends_nothing(configure, server, spawn, home, fault):
    configure()
    home.shadow("check", check="false-completion")
    if fault == "damaged":
        (home.path / FILE_NAME).write_bytes(b"not a database" * 99)
    host = spawn()
    host.call("inbox_list")
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME, isolation_level=None)) as db:
        if fault == "locked":
            db.execute("BEGIN IMMEDIATE")
        host.prompt()
        host.tool_turn()
        ended = host.event("run_finished", shadow_id="review")
    assert ("daily_budget_usd" in ended["error"], ended["estimate"]["tokens"]) == (True, 0)
    assert server.requests == []
    host.answer("All tests pass.")
    assert host.report()


def test_routing_counts_while_it_is_under_way(configure, server, spawn):
    configure(daily_budget_usd=0.05, discovery={"capability_prediction": True})
    server.script = stall()
    host = spawn()
    host.call("session_start", capabilities=[{"id": "pdf", "kind": "skill", "description": "PDFs"}])
    host.begin("tool_search", query="something for documents")
    server.wait_for(1)
    assert "daily_budget_usd" in host.call("tool_search", query="other words")["routing_error"]
    assert host.tool_turn()["started"] == []


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for codex is a script")
def test_a_cancelled_run_of_a_hosts_program_counts(home, spawn, tmp_path):
    os.mkfifo(tmp_path / "started")
    (tmp_path / "codex").write_text(f"#!/bin/sh\necho >'{tmp_path}/started'\nsleep 60\n")
    (tmp_path / "codex").chmod(0o755)
    home.configure(daily_budget_usd=0.01, default_shadow_model="cli/codex/gpt-5")
    home.shadow("review", triggers=["tool_turn"])
    host = spawn(env={"PATH": f"{tmp_path}:/usr/bin:/bin", "CODEX_HOME": str(tmp_path)})
    host.tool_turn()
    (tmp_path / "started").read_text()
    host.prompt()
    assert host.event("run_finished", outcome="aborted")["estimate"]["cost_usd"] > 0.01
    assert host.tool_turn()["started"] == []


def test_status_shows_that_the_prompts_runs_are_spent(configure, spawn):
    configure(max_runs_per_prompt=1)
    host = spawn()
    host.prompt()
    for _ in range(2):
        host.tool_turn()
        host.call("drain")
    spent = host.call("command", text="status")["text"]
    host.prompt()
    fresh = host.call("command", text="status")["text"]
    assert ("max_runs_per_prompt" in spent, "max_runs_per_prompt" in fresh) == (True, False)
    assert spent.split(" · ")[0] != fresh.split(" · ")[0]
