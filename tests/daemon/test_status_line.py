"""The person's one line, with the real daemon."""

import re
import threading
from dataclasses import replace

import pytest

from tests.support.model_server import Answer, HttpError, ModelServer, Tokens, report, stall

CLEAN = Answer("NO_FINDINGS", usage=Tokens(input=900, output=100))


@pytest.fixture
def model(home):
    with ModelServer(CLEAN) as server:
        provider = server.provider(models={"m": {"price": {"input": 10, "output": 10}}})
        home.configure(providers={"mock": provider}, default_shadow_model="mock/m")
        fields = {"triggers": ["completion"], "when_changed": ["*.py"], "sees": ["changes"]}
        home.shadow("critic", name="Critic", **fields)
        yield server


def line(work):
    """As events have told it, which `status` must bear out."""
    status = work.host.call("status")["status_line"]
    assert work.host.events("status_line")[-1]["text"] == status["text"]
    return status["text"]


def change(work, text="x = 1\n"):
    return work.prompt().write("cart.py", text).answer()


def test_a_clean_review_names_its_files_commands_and_cost(home, agent, model):
    home.shadow("lint", command="true {files}")
    work = change(agent())
    assert line(work) == "reviewed cart.py · no findings · lint passed · $0.0100"
    *running, last = work.host.events("status_line")
    assert ({event["state"] for event in running}, last["indicator"]) == ({"reviewing"}, "🐙")
    assert line(work.prompt()) == "watching"
    assert line(work.answer()) == "not reviewed: nothing changed"
    work.prompt().delegate({"a.py": "a\n", "b.py": "b\n", "c.py": "c\n"}).answer()
    assert line(work).startswith("reviewed 3 files · ")
    assert "reviewed" not in "".join(request.last_text for request in model.requests)


def test_a_report_is_named_until_the_next_prompt(agent, model):
    model.script = replace(report("total() in cart.py is gone."), usage=CLEAN.usage)
    work = change(agent())
    expected = f"reviewed cart.py · {work.host.report()['reports'][0]['short_id']} sent · $0.0100"
    assert line(work) == expected
    assert line(work.answer("It is meant to be.")) == expected


def test_work_without_a_verdict_is_not_reviewed_and_is_shown_again(agent, model):
    model.script = "cart.py:1 divides by zero."
    work = change(agent())
    assert line(work).startswith("not reviewed: Critic gave no verdict")
    assert "divides by zero" in work.host.events("run_finished")[-1]["error"]
    model.script = CLEAN
    assert line(work.prompt().answer()).startswith("reviewed cart.py")


def test_a_failure_never_passes_for_a_clean_review(home, agent, model):
    model.script = HttpError(400)
    work = change(agent())
    assert line(work) == "not reviewed: Critic failed (provider error)"
    home.shadow("lint", command="true")
    assert line(change(work, "y\n")).startswith("partly reviewed: Critic failed")
    home.configure(default_shadow_model=None)
    assert line(change(work, "z\n")).startswith("partly reviewed: no model for Critic")


def test_a_cancelled_review_says_so_with_its_estimate(agent, model):
    model.script = stall()
    work = agent().prompt().write("cart.py", "x = 1\n")
    work.host.answer()
    model.wait_for()
    assert line(work) == "reviewing: Critic"
    work.prompt()
    assert re.fullmatch(r"not reviewed: cancelled by your new prompt · \$\S+ \(est\.\)", line(work))
    model.script = CLEAN
    assert line(work.answer()) == "reviewed cart.py · no findings · $0.0100"


def test_a_spent_budget_a_pause_a_mute_and_an_interrupt_are_named(home, agent, model):
    home.configure(daily_budget_usd=0)
    work = agent().prompt().delegate({"cart.py": "x = 1\n"}).answer()
    assert line(work) == "not reviewed: today's budget is spent"
    work.host.call("pause")
    assert line(change(work)) == "not reviewed: paused"
    work.host.call("resume")
    work.host.call("command", text="mute critic")
    assert line(change(work, "y\n")) == "not reviewed: muted"
    work.prompt().host.call("abort")
    assert line(work.settle()) == "not reviewed: you interrupted the agent"


def test_a_refusal_in_mid_work_still_shows_after_the_answer(home, agent, model):
    home.configure(max_runs_per_prompt=0)
    home.shadow("edits", triggers=["mutation"])
    expected = "partly reviewed: this prompt's run budget is spent"
    work = agent().prompt().delegate({"cart.py": "by_a_sub_agent = 1\n"}).answer()
    assert line(work).startswith(expected)
    assert line(change(work)).startswith(expected)


def test_changes_after_the_last_round_are_not_called_reviewed(home, agent, model):
    home.shadow("critic", triggers=["completion"], final_response_rounds=1)
    work = change(agent()).write("tax.py", "y = 1\n").answer()
    assert line(work).startswith("partly reviewed: the latest changes came after it · cart.py ·")


def test_checks_alone_are_no_review(home, agent):
    home.shadow("claims", check="false-completion")
    assert line(change(agent())) == "not reviewed: no model Shadow is on · checks found nothing"


def test_a_files_name_stays_one_line_of_text(agent, model):
    work = agent().prompt().delegate({"a\x1b[2J\nb.py": "x = 1\n"}).answer()
    assert line(work).startswith("reviewed a\\x1b[2J b.py · ")


def test_long_names_do_not_push_a_failure_off_the_line(home, agent, model):
    for word in ("integration", "end-to-end", "acceptance"):
        home.shadow(word, name=f"The {word} suite of the shop", command="true")
    home.shadow("lint", command="! grep -q x *.py")
    files = {f"{word * 6}.py": "x = 1\n" for word in ("orders", "invoices")}
    text = line(agent().prompt().delegate(files).answer())
    assert text.startswith("reviewed 2 files · 1 finding sent, 1 open · lint failed")
    assert len(text) <= 100


def test_a_command_says_whether_its_failures_are_old(home, agent, repository):
    repository.commit({"cart.py": "old = 'FIXME'\n"})
    home.shadow("lint", command="! grep -H FIXME cart.py")
    work = change(agent(), "old = 'FIXME'\n# A comment.\n").answer()
    assert line(change(work, "old = 'FIXME'\nx = 1\n")).endswith("lint had only old failures")
    assert line(change(work, "old = 'FIXME'\nnew = 'FIXME'\n")).endswith("lint failed")
    work.answer()
    assert line(change(work, "old = 'FIXME'\nnew = 'FIXME'\nx = 1\n")).endswith("still failing")


def test_a_budget_that_another_daemon_has_just_spent_is_named(home, agent, model):
    home.configure(daily_budget_usd=1, max_parallel_shadows=1)
    home.shadow("second", triggers=["completion"])
    first = replace(CLEAN, hold=threading.Event())
    model.script = first
    work = agent().prompt().write("cart.py", "x = 1\n")
    work.host.answer()
    model.wait_for()
    model.script = replace(CLEAN, usage=Tokens(input=200_000, output=100))
    other = agent().prompt().answer()
    other.host.finish()
    first.hold.set()
    assert line(work.settle()).startswith("partly reviewed: today's budget is spent")
