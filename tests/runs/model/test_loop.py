from dataclasses import replace

import pytest

from shadowd.domain.codes import Outcome, Reason, Stage, Thinking, Verdict
from shadowd.domain.findings import Evidence, Finding
from shadowd.domain.shadow import Sight
from shadowd.domain.usage import Usage
from tests.support.model_server import APIS, Answer, Call, HttpError, call, report
from tests.support.reviews import config_for, in_turn, make_run, reviewed

ESSAY = " ".join(f"Thought {n}." for n in range(40))


@pytest.mark.parametrize("api", APIS)
async def test_a_shadow_reads_a_file_and_reports(server, project, api):
    quote = {"path": "src/calc.py", "quote": "return a - b"}
    server.script = in_turn(
        call("read", path="src/calc.py"),
        report("src/calc.py:2 subtracts.", verdict="gap", severity=1, refs=[2], evidence=[quote]),
    )
    done = await reviewed(make_run(setting=project), config_for(server, api))

    assert [str(place) for place in done.finding.locations] == ["src/calc.py:2"]
    assert replace(done.finding, locations=()) == Finding(
        content="src/calc.py:2 subtracts.",
        verdict=Verdict.GAP,
        severity=1,
        refs=(2,),
        evidence=(Evidence(**quote),),
    )
    assert "return a - b" in server.requests[1].tool_results[0]
    assert (done.progress.usage, done.progress.tools) == (Usage(200, 20), {"read": 1})
    assert (done.progress.stage, done.progress.thinking_level) == (Stage.VALIDATE, Thinking.LOW)
    assert done.progress.first_token_ms is not None


@pytest.mark.parametrize(
    ("answer", "outcome", "reason", "requests"),
    [
        ("NO_FINDINGS", Outcome.SILENT, None, 1),
        ("**NOT_RELEVANT**", Outcome.NOT_RELEVANT, None, 1),
        ("", Outcome.SILENT, Reason.NO_VERDICT, 1),
        ("The parser is wrong.", Outcome.SILENT, None, 1),
        (f"{ESSAY}\nNO_FINDINGS.", Outcome.SILENT, None, 1),
        (f"{ESSAY[:299]}.", Outcome.SILENT, None, 1),
        (f"{ESSAY[:300]}.", Outcome.SILENT, Reason.NO_VERDICT, 2),
        (Answer("Well", stop="max_tokens"), Outcome.FAILED, Reason.PROVIDER_MAX_TOKENS, 1),
        (Answer("No.", stop="refusal"), Outcome.FAILED, Reason.PROVIDER_REFUSAL, 1),
        (HttpError(401), Outcome.FAILED, Reason.PROVIDER_ERROR, 1),
    ],
)
async def test_text_is_never_forwarded(server, answer, outcome, reason, requests):
    server.script = answer
    result = (await reviewed(make_run(), config_for(server))).result
    assert (result.outcome, result.reason, result.findings) == (outcome, reason, ())
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Let me read a.py first.",
        'report_to_main({"content": "It divides by zero."})',
        "It divides by zero, so I cannot answer NO_FINDINGS.",
        "NO_FINDINGS would be wrong here.",
    ],
)
async def test_a_shadow_that_sees_the_diff_gets_one_reminder_to_give_a_verdict(server, text):
    run = make_run(sees=(Sight.CHANGES,))
    server.script = text
    result = (await reviewed(run, config_for(server))).result
    assert (result.outcome, len(server.requests)) == (Outcome.FAILED, 2)
    assert text in result.error
    server.script = lambda request: "NO_FINDINGS" if "Nobody" in request.last_text else text
    assert (await reviewed(run, config_for(server))).result.outcome is Outcome.SILENT


async def test_a_reminder_can_turn_an_essay_into_a_report(server):
    server.script = lambda request: report("Found.") if "Nobody" in request.last_text else ESSAY
    assert (await reviewed(make_run(), config_for(server))).finding.content == "Found."


@pytest.mark.parametrize("api", APIS)
async def test_a_model_that_calls_tools_for_ever_stops_at_max_turns(server, project, api):
    server.script = lambda request: call("ls")
    done = await reviewed(make_run(setting=project, max_turns=3), config_for(server, api))
    assert done.result.reason is Reason.TURN_LIMIT
    assert ["last turn" in r.last_text for r in server.requests] == [False, False, True]


async def test_calls_past_the_budget_are_refused_and_end_the_run(server, project):
    server.script = lambda request: Answer(calls=[Call("ls"), Call("made_up")])
    done = await reviewed(make_run(setting=project), config_for(server, default_max_tool_calls=3))
    assert done.result.reason is Reason.TURN_LIMIT
    assert done.progress.tools == {"ls": 2, "unknown": 1}
    assert len(server.requests) == 3
    assert server.requests[-1].tool_results[-1] == "No tool calls are left."


@pytest.mark.parametrize("answer", [ESSAY, call("ls"), report("")])
async def test_one_turn_is_one_request(server, answer):
    server.script = answer
    await reviewed(make_run(max_turns=1, default_tools=False, think_first=True), config_for(server))
    (request,) = server.requests
    assert request.tools == ["report_to_main"]
    assert "only turn" in request.last_text


@pytest.mark.parametrize("api", APIS)
async def test_broken_tool_json_gets_an_error_in_band(server, project, api):
    broken = Answer(calls=[Call("report_to_main", '{"content": "cut'), Call("read", "{")])
    server.script = in_turn(broken, report("Whole."))
    done = await reviewed(make_run(setting=project), config_for(server, api))
    assert done.finding.content == "Whole."
    assert ["not valid JSON" in text for text in server.requests[1].tool_results] == [True, True]


@pytest.mark.parametrize("api", APIS)
async def test_think_first_asks_for_a_plan_that_is_never_a_report(server, project, api):
    early = Answer("1. Check #2.", [Call("report_to_main", {"content": "Early."})])
    server.script = in_turn(early, report("Late."))
    done = await reviewed(make_run(setting=project, think_first=True), config_for(server, api))
    plan, work = server.requests
    assert (plan.tools, done.finding.content) == ([], "Late.")
    assert "read" in work.tools
    assert "1. Check #2." in work.text


async def test_a_refused_thinking_level_is_not_recorded_as_used(server):
    server.script = in_turn(HttpError(400, "This model does not support thinking"), "NO_FINDINGS")
    assert (await reviewed(make_run(), config_for(server))).progress.thinking_level is None
