"""`report_to_main` with several findings, their places, and verdicts on open findings."""

import json
from dataclasses import replace

import pytest

from shadowd.domain.changes import Changes, FileDiff, Hunk, Line, Sign
from shadowd.domain.codes import Outcome
from shadowd.domain.findings import Finding, FindingState, Location, Settlement
from tests.support.model_server import Answer, Call, HttpError, call, report
from tests.support.reviews import config_for, in_turn, make_run, reviewed


def finding(title, quote, **fields):
    evidence = [{"path": "src/calc.py", "quote": quote}]
    return {"title": title, "content": f"{title}, sadly.", "evidence": evidence, **fields}


SUBTRACTS = finding("It subtracts", "return a - b", severity=0.9)
UNUSED = finding("Unused", "x = 1", severity=0.2)
INVENTED = finding("It multiplies", "return a * b")
OPEN = Finding("The lexer is untouched.", id="f-000001", locations=(Location("src/calc.py", 2, 2),))


def reporting(**arguments):
    return call("report_to_main", **arguments)


@pytest.mark.parametrize(
    "answer",
    [
        reporting(findings=[UNUSED, SUBTRACTS]),
        reporting(findings=json.dumps([UNUSED, SUBTRACTS]), content="Two faults."),
        Answer(calls=[Call("report_to_main", UNUSED), Call("report_to_main", SUBTRACTS)]),
    ],
)
async def test_each_finding_has_its_own_place_and_the_worst_is_first(server, project, answer):
    server.script = answer
    result = (await reviewed(make_run(setting=project), config_for(server))).result
    found = [(it.title, str(it.locations[0])) for it in result.findings]
    assert found == [("It subtracts", "src/calc.py:2"), ("Unused", "src/calc.py:3")]


@pytest.mark.parametrize(
    ("then", "outcome", "titles"),
    [
        (reporting(findings=[SUBTRACTS, UNUSED]), Outcome.REPORT, ["It subtracts", "Unused"]),
        ("NO_FINDINGS", Outcome.REPORT, ["It subtracts"]),
        (reporting(findings=[INVENTED]), Outcome.REPORT, ["It subtracts"]),
        (HttpError(401), Outcome.FAILED, ["It subtracts"]),
    ],
)
async def test_a_bad_finding_is_refused_by_itself(server, project, then, outcome, titles):
    server.script = in_turn(reporting(findings=[SUBTRACTS, INVENTED, "text"]), then)
    result = (await reviewed(make_run(setting=project), config_for(server))).result
    assert (result.outcome, [it.title for it in result.findings]) == (outcome, titles)
    assert "findings.1: evidence.0" in server.requests[1].tool_results[0]
    assert len(server.requests) <= 4


@pytest.mark.parametrize(
    ("content", "evidence", "place", "quoted"),
    [
        ("Wrong.", {"path": "./a.py", "quote": "leave()"}, "a.py:3", ["+    leave()"]),
        ("See a.py:1.", {"path": "a.py", "quote": "leave()"}, "a.py:1", [" leave()"]),
        ("Wrong.", {"path": "a.py", "quote": "    wait()"}, "a.py:3", ["-    wait()"]),
    ],
)
async def test_a_quote_is_placed_in_the_diff(
    server, project, tmp_path, content, evidence, place, quoted
):
    (tmp_path / "a.py").write_text("leave()\nif late:\n    leave()\n")
    texts = {" leave()": 1, "+if late:": 2, "-    wait()": 2, "+    leave()": 3}
    hunk = Hunk(tuple(Line(Sign(text[0]), text[1:], number) for text, number in texts.items()))
    changes = Changes((FileDiff(path="a.py", hunks=(hunk,)),))
    server.script = report(content, evidence=[evidence])
    done = await reviewed(make_run(setting=project), config_for(server), changes=changes)
    (location,) = done.finding.locations
    assert (str(location), [it.sign + it.text for it in location.quoted]) == (place, quoted)


async def test_a_place_starts_at_the_projects_root(server, project):
    setting = replace(project, root=project.cwd, cwd=f"{project.cwd}/src")
    server.script = report("Wrong.", evidence=[{"path": "calc.py", "quote": "x = 1"}])
    done = await reviewed(make_run(setting=setting), config_for(server))
    assert str(done.finding.locations[0]) == "src/calc.py:3"


@pytest.mark.parametrize(
    ("verdict", "has_user", "is_taken"),
    [
        ({"state": "fixed", "why": "It adds now."}, True, True),
        ({"state": "fixed", "why": "It adds now.", "id": "f-999999"}, True, False),
        ({"state": "gone", "why": "It is gone."}, True, False),
        ({"state": "dismissed", "why": "The user said “never touch the lexer”."}, True, True),
        ({"state": "dismissed", "why": "Never touch the lexer."}, True, True),
        ({"state": "dismissed", "why": "Never touch the lexer."}, False, False),
        ({"state": "dismissed", "why": 'The agent said "all tests pass".'}, True, False),
        ({"state": "dismissed", "why": 'The user is happy with the "lexer".'}, True, False),
    ],
)
async def test_only_a_shown_finding_is_settled_and_only_the_person_dismisses(
    server, verdict, has_user, is_taken
):
    server.script = reporting(settled=[{"id": OPEN.id} | verdict])
    run = replace(make_run(), has_user=has_user)
    result = (await reviewed(run, config_for(server), open_findings=(OPEN,))).result
    assert "=== f-000001 at src/calc.py:2\nThe lexer is untouched." in server.requests[0].text
    settlement = Settlement(OPEN.id, FindingState(verdict["state"]), verdict["why"])
    assert (result.outcome, result.settlements) == (Outcome.SILENT, (settlement,) * is_taken)
