"""What a person does with findings: `shadowd findings` and `/shadow`."""

import json

import pytest

from shadowd.definitions.home import Home
from shadowd.store import live
from shadowd.store.database import reading
from tests.e2e.test_findings import (
    DIVIDES,
    EMPTY,
    FAULTY,
    HALF_FIXED,
    UNCLOSED,
    finds,
)
from tests.support.model_server import ModelServer, call
from tests.support.repository import Repository
from tests.support.working import FILES, Working


@pytest.fixture
def server():
    with ModelServer(finds(UNCLOSED, EMPTY)) as running:
        yield running


@pytest.fixture
def work(home, project, spawn, server):
    """A session whose only review round has found two faults, which the agent has waved away."""
    repository = Repository.create(project, FILES)
    home.configure(**server.config())
    fields = {"triggers": ["completion"], "when_changed": ["**"], "sees": ["changes"]}
    home.shadow("review", name="Critic", final_response_rounds=1, **fields)
    return Working(spawn(), repository).prompt().write("stats.py", FAULTY).answer().answer("Fine.")


@pytest.fixture
def ids(work):
    return [each["id"] for each in work.host.call("findings_list")["findings"]]


@pytest.fixture
def shadowd(home, project):
    return lambda *words: home.cli(*words, cwd=project)


def states(shadowd, *options):
    found = json.loads(shadowd("findings", "--json", *options).stdout)["findings"]
    return {each["title"]: each["state"] for each in found}


def slash(work, text):
    return work.host.call("command", text=text)


def fixed(finding_id):
    verdict = {"id": finding_id, "state": "fixed", "why": "The divisor is at least 1."}
    return call("report_to_main", settled=[verdict])


def test_findings_are_listed_beside_their_code_worst_first(work, ids, shadowd, home, tmp_path):
    text = shadowd("findings").stdout
    assert text.startswith(f"stats.py:2  [Critic]  {ids[0]}\n  Empty list (the agent was told)\n")
    assert f"  > 2 +     {DIVIDES}\n" in text
    assert "\n2 open findings.\n" in text
    assert json.loads(shadowd("findings", "--json").stdout) == work.host.call("findings_list")
    (tmp_path / "elsewhere").mkdir()
    assert home.cli("findings", cwd=tmp_path / "elsewhere").stdout == "No open findings.\n"


def test_a_dismissal_can_be_undone_and_a_mistyped_id_changes_nothing(work, ids, shadowd):
    refused = shadowd("findings", "dismiss", ids[0], "f-nope")
    assert (refused.returncode, "no report or finding 'f-nope'" in refused.stderr) == (1, True)
    said = shadowd("findings", "dismiss", ids[0], "--why", "Never empty.").stdout
    assert said.startswith(f"{ids[0]} is now dismissed: Empty list\n")
    assert "Dismissed: Never empty.\n" in shadowd("findings", "--all").stdout
    assert states(shadowd) == {"Open file": "open"}
    shadowd(*said.partition("To undo that: shadowd ")[2].split())
    assert states(shadowd) == {"Empty list": "open", "Open file": "open"}


def test_reopening_withdraws_a_wrong_mark(work, ids, shadowd):
    assert "That dismisses it." in shadowd("feedback", ids[1], "wrong").stdout
    assert "is now open" in slash(work, f"reopen {ids[1]}")["text"]
    assert shadowd("feedback").stdout == "No feedback has been given.\n"

    report_id = work.host.report()["reports"][0]["short_id"]
    slash(work, f"feedback {report_id} wrong")
    assert states(shadowd) == {}
    advice = slash(work, f"reopen {ids[0]}")["text"]
    shadowd(*advice.partition("To reopen them: shadowd ")[2].split())
    assert len(states(shadowd)) == 2


def test_fix_hands_a_finding_over_and_the_fix_is_reviewed(work, ids, server, shadowd):
    assert f"stats.py:6  [Critic]  {ids[1]}\n  Open file" in slash(work, "findings")["text"]
    answer = slash(work, f"fix {ids[0]}")
    text = answer["batch"]["text"]
    assert ("stats.py:2: Empty list" in text, "Open file" in text) == (True, False)
    assert answer["batch"]["wake"]
    server.script = fixed(ids[0])
    work.write("stats.py", HALF_FIXED).answer()
    assert "1 open finding, 1 fixed." in slash(work, "findings all")["text"]
    assert slash(work, f"fix {ids[0]}").keys() == {"text"}
    assert "is already fixed" in slash(work, f"dismiss {ids[0]}")["text"]
    slash(work, f'findings dismiss {ids[1]} --why "It is a script."')
    assert states(shadowd, "--all") == {"Empty list": "fixed", "Open file": "dismissed"}
    assert slash(work, "fix") == {"text": "There are no open findings."}
    assert "guide" in slash(work, "fix the critic's prompt")


def test_fix_works_as_the_first_thing_in_a_new_session(work, ids, server, spawn, shadowd, tmp_path):
    work.host.finish()
    later = Working(spawn(), work.repository)
    assert slash(later, "fix")["text"] == f"Handed 2 findings to the agent: {', '.join(ids)}."
    assert later.host.call("status")["status_line"]["state"] == "watching"
    server.script = fixed(ids[0])
    later.settle().write("stats.py", HALF_FIXED).answer()
    assert states(shadowd) == {"Open file": "open"}
    assert shadowd("report", "--html", str(tmp_path / "page.html")).returncode == 0


def test_the_line_status_and_stats_count_findings(work, ids, server, shadowd, spawn):
    def line(host):
        return host.call("status")["status_line"]["text"]

    assert line(work.host).startswith("reviewed stats.py · 2 findings sent, 2 open · ")
    server.script = fixed(ids[0])
    work.prompt().write("stats.py", HALF_FIXED).answer()
    assert line(work.host).startswith("reviewed stats.py · 1 finding fixed, 1 open · ")
    assert "1 open: shadowd findings" in shadowd("status").stdout
    (totals,) = json.loads(shadowd("stats", "--json").stdout)["shadows"]
    assert (totals["findings"], totals["fixed_share"]) == ({"open": 1, "fixed": 1}, 0.5)

    later = spawn()
    later.call("session_start")
    later.event("status_line", text="watching · 1 finding open")
    shadowd("findings", "dismiss", ids[1])
    later.event("status_line", text="watching")


def test_a_shadow_goes_by_its_name_and_is_listed_with_its_id(work, shadowd):
    text = slash(work, "status")["text"]
    assert "\nFindings\n  2 open: /shadow findings\nShadows\n  Critic (review): " in text
    assert "\nRecent\n  Critic: reported" in text
    assert shadowd("stats").stdout.startswith("Critic (review)\n")
    slash(work, "mute critic")
    assert work.host.call("status")["muted"] == ["review"]


def test_a_branch_reviews_findings_are_not_counted_as_sent(home, project, server, shadowd):
    Repository.create(project, FILES).write({"stats.py": FAULTY})
    home.configure(**server.config())
    home.shadow("review", triggers=["completion"], when_changed=["**"], sees=["changes"])
    assert shadowd("review", "--yes").returncode == 1
    shadows = json.loads(shadowd("stats", "--json").stdout)["shadows"]
    (totals,) = (each for each in shadows if each["shadow_id"] == "review")
    assert (list(totals["reports"]), totals["findings"]) == (["shown"], {"open": 2})
    assert "Empty list (not sent)" in shadowd("findings").stdout


def test_a_dashboard_can_hand_findings_over(work, ids, home):
    state_dir = Home.locate(home.path).state_dir
    work.host.forget()
    with reading(state_dir) as db:
        (session,) = db.execute("SELECT id FROM open_sessions").fetchone()
        live.leave_request(db, session, live.DashboardAction.FIX, ids[1])
    live.ring(state_dir)
    assert "stats.py:6: Open file" in work.host.report()["text"]
