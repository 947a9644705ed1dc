"""A finding's life in the real process, on a real repository."""

import os
import re
import threading
from dataclasses import replace

import pytest

from tests.support.model_server import ModelServer, call
from tests.support.repository import Repository
from tests.support.working import FILES, Working

DIVIDES = "return total(prices) / len(prices)"
LEAKS = "return open(path).read()"
FAULTY = f"def mean(prices):\n    {DIVIDES}\n\n\ndef load(path):\n    {LEAKS}\n"
HALF_FIXED = FAULTY.replace(DIVIDES, "return total(prices) / max(len(prices), 1)")


def finding(title, content, quote, severity):
    evidence = [{"path": "stats.py", "quote": quote}]
    return {"title": title, "content": content, "severity": severity, "evidence": evidence}


EMPTY = finding("Empty list", "mean() divides by zero when there are no prices.", DIVIDES, 0.9)
UNCLOSED = finding("Open file", "load() never closes the file that it opens.", LEAKS, 0.6)


def finds(*findings):
    return call("report_to_main", findings=list(findings))


def held(answer):
    return replace(answer, hold=threading.Event())


def listed(host, **params):
    found = host.call("findings_list", **params)["findings"]
    return [(each["title"], each["state"]) for each in found]


def sent(host):
    reports = (report for batch in host.reports() for report in batch["reports"])
    return [each["title"] for report in reports for each in report["findings"]]


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def work(home, project, spawn, server):
    repository = Repository.create(project, FILES)
    home.configure(**server.config())
    home.shadow(
        "review",
        triggers=["completion"],
        when_changed=["**"],
        sees=["changes"],
        delivery="carry",
        min_severity=0.5,
    )
    return Working(spawn(), repository).prompt().write("stats.py", FAULTY)


def test_one_finding_is_fixed_and_one_waved_away_while_the_person_asks(work, server, spawn):
    host = work.host
    server.script = finds(UNCLOSED, EMPTY)
    work.answer()
    (batch,) = host.reports()
    assert re.search(
        rf"(?s)stats.py:2: Empty list\n> +{re.escape(DIVIDES)}\n.*stats.py:6: Open", batch["text"]
    )
    first = batch["reports"][0]["findings"][0]["id"]

    verdict = {"id": first, "state": "fixed", "why": "The divisor is at least 1."}
    server.script = second = held(call("report_to_main", findings=[UNCLOSED], settled=[verdict]))
    work.write("stats.py", HALF_FIXED)
    assert listed(host) == [("Empty list", "open"), ("Open file", "open")]
    host.answer("I fixed the division. I think that the open file is fine.")
    server.wait_for(2)
    host.prompt("What does mean() return now?")
    host.answer("A float.")
    second.hold.set()
    work.settle()

    assert first in server.requests[1].text
    assert (work.outcomes("review"), len(server.requests)) == (["report", "report"], 2)
    assert sent(host) == ["Empty list", "Open file"]
    host.finish()
    later = spawn()
    assert listed(later) == [("Open file", "open")]
    assert listed(later, all=True) == [("Open file", "open"), ("Empty list", "fixed")]


def test_a_late_review_reads_the_old_files_and_sends_only_what_still_holds(work, server):
    host, looks = work.host, held(call("read", path="stats.py"))
    server.script = lambda request: finds(EMPTY, UNCLOSED) if request.tool_results else looks
    host.answer()
    server.wait_for(1)
    host.prompt("Guard against an empty list.")
    work.repository.write({"stats.py": HALF_FIXED})
    host.tool_turn("write", {"path": "stats.py", "content": HALF_FIXED}, "ok")
    looks.hold.set()
    batch = host.report()
    assert DIVIDES in server.requests[1].tool_results[0]
    assert "About your earlier work" in batch["text"]
    assert sent(host) == ["Open file"]
    assert listed(host) == [("Empty list", "open"), ("Open file", "open")]


def test_a_review_outlives_its_session(work, server):
    server.script = answer = held(finds(EMPTY))
    work.host.answer()
    server.wait_for(1)
    work.host.call("session_end")
    answer.hold.set()
    work.host.event("report", reason="SESSION_ENDED")
    assert listed(work.host, session_id="next") == [("Empty list", "open")]
    assert work.host.reports() == []


def test_a_small_finding_is_listed_and_a_wrong_one_hides_only_its_own_line(work, server, home):
    host = work.host
    server.script = finds({**EMPTY, "severity": 0.2})
    work.answer()
    (small,) = host.call("findings_list")["findings"]
    assert (small["minor"], sent(host)) == (True, [])

    assert home.cli("feedback", small["id"], "wrong").returncode == 0
    server.script = finds(EMPTY, {**EMPTY, "evidence": UNCLOSED["evidence"]})
    work.prompt().write("stats.py", f"import math\n{FAULTY}").answer()
    (other,) = host.call("findings_list")["findings"]
    assert (other["locations"][0]["line"], sent(host)) == (7, ["Empty list"])

    report_id = host.reports()[0]["reports"][0]["short_id"]
    host.call("command", text=f"feedback {report_id} wrong")
    host.call("command", text=f"feedback {small['id']} withdraw")
    assert [each["id"] for each in host.call("findings_list")["findings"]] == [small["id"]]


def test_a_finding_lasts_in_a_project_whose_name_is_not_utf8(work, server, spawn, tmp_path):
    repository = Repository.create(tmp_path / os.fsdecode(b"caf\xe9"), FILES)
    work = Working(spawn(cwd=repository.path), repository).prompt().write("stats.py", FAULTY)
    server.script = finds(EMPTY)
    work.answer()
    assert (listed(work.host), sent(work.host)) == ([("Empty list", "open")], ["Empty list"])


def test_a_finding_shows_only_where_its_code_is(work, server, tmp_path):
    host, git = work.host, work.repository.git
    server.script = finds(EMPTY)
    work.answer()
    git("stash", "-qu")
    assert listed(host, all=True) == [("Empty list", "gone")]
    git("stash", "pop", "-q")
    assert listed(host) == [("Empty list", "open")]

    git("switch", "-qc", "feature")
    work.repository.commit({"stats.py": FAULTY})
    assert listed(host) == [("Empty list", "open")]
    git("switch", "-q", "main")
    assert listed(host, all=True) == []
    git("worktree", "add", "-q", str(tmp_path / "other"), "feature")
    host.call("session_start", session_id="other", cwd=str(tmp_path / "other"))
    assert listed(host, session_id="other") == [("Empty list", "open")]


def test_a_finding_follows_a_file_that_the_person_renames(work, server):
    server.script = finds(EMPTY)
    work.answer()
    git = work.repository.git

    def paths():
        found = work.host.call("findings_list")["findings"]
        return [each["locations"][0]["path"] for each in found]

    work.repository.write({"stats.py": None, "mean é.py": FAULTY})
    assert paths() == ["mean é.py"]
    work.repository.commit()
    git("switch", "-qc", "topic")
    git("mv", "mean é.py", "maths.py")
    work.repository.commit()
    assert paths() == ["maths.py"]
    git("switch", "-q", "main")
    assert paths() == ["mean é.py"]
    git("rm", "-q", "mean é.py")
    assert listed(work.host, all=True) == [("Empty list", "gone")]


def test_a_cosmetic_edit_on_a_new_branch_does_not_hide_a_finding(work, server):
    server.script = finds(EMPTY)
    work.answer()
    git, reworded = work.repository.git, FAULTY.replace("prices", "amounts")
    git("branch", "apart")
    git("switch", "-qc", "topic")
    work.repository.commit({"stats.py": reworded})
    assert listed(work.host) == [("Empty list", "open")]
    git("switch", "-q", "apart")
    work.repository.commit({"stats.py": "mean = 0\n"})
    assert listed(work.host) == []
