import json
from dataclasses import replace

import pytest

from shadowd.domain.codes import Reason
from shadowd.domain.config import Config
from shadowd.domain.errors import InvalidInputError, RunError
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.shadow import Context
from shadowd.project.workspace import LocalWorkspace
from shadowd.runs.model.briefing import BriefingBuilder, RunLimits
from shadowd.runs.model.extra_context import ExtraContext
from shadowd.runs.model.prompt_text import Holdout
from shadowd.runs.model.report import check_report
from tests.support.model_server import ModelServer, report
from tests.support.reviews import config_for, in_turn, make_run, reviewed

SCHEMA = {"type": "object", "required": ["risk"], "properties": {"risk": {"type": "integer"}}}


@pytest.fixture
def submit(project):
    skill = Capability("deploy", CapabilityKind.SKILL, "Use before any release to production.")

    def submit(content="It is wrong.", shadow=None, has_files=True, **fields):
        run = make_run(setting=replace(project, capabilities=(skill,)), **(shadow or {}))
        material = BriefingBuilder(
            run, RunLimits.of(run.shadow, Config()), (), Holdout(()), ExtraContext()
        )
        briefing = material.brief(100_000)
        workspace = LocalWorkspace(project.cwd) if has_files else None
        checked = check_report(json.dumps({"content": content, **fields}), run, briefing, workspace)
        if checked.problems:
            raise InvalidInputError(checked.problems[0])
        return checked.findings[0]

    return submit


@pytest.mark.parametrize(
    "evidence",
    [
        {"path": "src/calc.py", "quote": "def add(a,b): return a-b"},
        {"path": "src/calc.py", "quote": "x = 1", "seq": None},
        {"path": "src/calc.py", "quote": "return"},
        {"seq": 2, "quote": "all tests pass"},
        {"quote": "run the linter"},
        {"quote": "before any release"},
        {"quote": "Never touch the lexer."},
    ],
)
def test_a_true_quote_is_accepted(submit, evidence):
    assert submit(evidence=[evidence]).evidence[0].quote == evidence["quote"]


def test_the_read_tools_line_numbers_are_dropped_from_a_quote(submit):
    evidence = {"path": "src/calc.py", "quote": "1\tdef add(a, b):\n2\t    return a - b"}
    assert submit(evidence=[evidence]).evidence[0].quote == "def add(a, b):\n    return a - b"


@pytest.mark.parametrize(
    ("evidence", "problem"),
    [
        ({"path": "src/calc.py", "quote": "return a * b"}, "not in src/calc.py"),
        ({"path": "src/calc.py", "quote": "a"}, "too short"),
        ({"path": "src/calc.py", "quote": "retur"}, "too short"),
        ({"path": "src/calc.py", "quote": " \n "}, "too short"),
        ({"path": "src/calc.py", "quote": "1234567\t"}, "too short"),
        ({"path": "src/none.py", "quote": "return a - b"}, "not a project file"),
        ({"seq": 1, "quote": "all tests pass"}, "not in entry #1"),
        ({"seq": 9, "quote": "all tests pass"}, "no entry #9"),
        ({"quote": "all tests pass"}, "not in the agent's prompt"),
        ({"quote": "Look for false claims."}, "not in the agent's prompt"),
    ],
)
def test_an_invented_quote_is_refused(submit, evidence, problem):
    with pytest.raises(InvalidInputError, match=problem):
        submit(evidence=[evidence])


def test_a_quote_from_what_the_shadow_never_saw_is_refused(submit):
    with pytest.raises(InvalidInputError, match="no file can be checked"):
        submit(evidence=[{"path": "src/calc.py", "quote": "return a - b"}], has_files=False)
    with pytest.raises(InvalidInputError, match="not in"):
        submit(evidence=[{"quote": "run the linter"}], shadow={"context": Context.MINIMAL})


@pytest.mark.parametrize(
    "content",
    [
        "See `src/calc.py:2`, ./src/calc.py:1-3 and calc.py:3.",
        "问题在src/calc.py:2。",
        "A short name may mean another file of that name: calc.py:66.",
        "You cite src/gone.py:10, but that file does not exist.",
        "src/never.py does not exist.",
        "localhost:8080, 127.0.0.1:80, db.internal:5432 and example.com:443 are down.",
        "See https://example.com/a/b.py:12 and postgres://db.prod.sh:5432/x.",
        "At 12:30:45 it used python:3.11, v1.2.3:4, ghcr.io/org/app:2 and a 16:9 ratio.",
        "It fails in /usr/lib/python3/json/decoder.py:355.",
    ],
)
def test_a_true_citation_or_none_passes(submit, content):
    assert submit(content).content == content


@pytest.mark.parametrize(
    "content",
    [
        "See src/invented.py:12.",
        "See (invented.ts:3:14).",
        "问题在src/invented.py:2。",
        "See one.py:1",
        "See src/calc.py:4.",
        "See Makefile:7.",
    ],
)
@pytest.mark.parametrize("has_files", [True, False])
def test_an_invented_citation_is_refused(submit, content, has_files):
    with pytest.raises(InvalidInputError, match="content: "):
        submit(content, has_files=has_files)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"content": " "}, "content"),
        ({"content": "\ud83d"}, "not valid JSON"),
        ({"verdict": "bad"}, "verdict"),
        ({"severity": 1.5}, "severity"),
        ({"data": float("nan")}, "not valid JSON"),
        ({"refs": [1] * 9}, "at most 8"),
        ({"refs": [3]}, "no entry #3"),
        ({"shadow": {"require_evidence": True}}, "at least one"),
        ({"shadow": {"output_schema": SCHEMA}}, "data: "),
        ({"shadow": {"output_schema": SCHEMA}, "data": {"risk": "x"}}, "data.risk"),
        ({"shadow": {"output_schema": {"pattern": "^(a|aa)+$"}}, "data": "a" * 80 + "!"}, "data"),
    ],
)
def test_an_invalid_call_says_what_to_fix(submit, fields, problem):
    with pytest.raises(InvalidInputError, match=problem):
        submit(**fields)


@pytest.mark.parametrize("data", [{"risk": 2}, '{"risk": 2}'])
def test_data_that_matches_the_schema_is_kept(submit, data):
    assert submit(data=data, shadow={"output_schema": SCHEMA}).data == {"risk": 2}


@pytest.mark.filterwarnings("ignore:Automatically retrieving")
def test_a_ref_to_another_document_is_never_fetched(submit, tmp_path):
    (tmp_path / "anything.json").write_text("{}")
    with pytest.raises(RunError, match="another document"):
        submit(data={}, shadow={"output_schema": {"$ref": (tmp_path / "anything.json").as_uri()}})


def test_a_credential_in_a_report_is_masked(submit):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    assert token not in repr(submit(f"It uses {token}.", data={"found": [token]}))
    data = {"password": "q7Lm" + "Zp2vX9rT", "file": "src/calc.py"}
    assert submit(data=data).data == {"password": "[REDACTED]", "file": "src/calc.py"}


async def test_a_refused_report_may_be_corrected(server):
    server.script = in_turn(report("Wrong.", refs=[7]), report("Right.", refs=[2]))
    assert (await reviewed(make_run(), config_for(server))).finding.content == "Right."
    assert "no entry #7" in server.requests[1].tool_results[0]


@pytest.mark.parametrize("then", ["NO_FINDINGS", report("See invented.py:3.")])
async def test_a_run_with_only_refused_reports_fails(server, then):
    server.script = in_turn(report("See invented.py:3."), then)
    result = (await reviewed(make_run(), config_for(server))).result
    assert (result.reason, result.findings) == (Reason.INVALID_REPORT, ())
    assert "invented.py" in result.error


async def test_a_service_that_needs_every_property_typed_takes_the_report_tool():
    with ModelServer(report("Risky.", data='{"risk": 3}'), service="google") as server:
        done = await reviewed(make_run(output_schema=SCHEMA), config_for(server))
    assert done.finding.data == {"risk": 3}
