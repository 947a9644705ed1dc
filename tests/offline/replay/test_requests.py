"""`replay --show-request` and `--prompt`, and what a replay says of reviews that are missing."""

import json

import pytest

from tests.support import transcripts as t
from tests.support.model_server import HttpError, ModelServer, report


def work(name, *, answered=True):
    """A prompt that writes NAME.py."""
    arguments = {"path": f"/work/app/{name}.py", "content": f"{name}_value = 1\n"}
    call = {"id": name, "name": "write", "arguments": arguments}
    answer = [t.event("message", role="assistant", content="Written."), t.event("turn_end")]
    return [
        t.event("message", role="user", content=f"Add the {name} module."),
        t.event("message", role="assistant", content="", tool_calls=[call]),
        t.event("message", role="tool", tool_call_id=name, content="ok"),
        t.event("turn_end"),
        *(answer if answered else [t.event("abort")]),
    ]


@pytest.fixture
def session(tmp_path):
    start = t.event("session_start", cwd="/work/app")
    events = [start, *work("apple"), *work("berry", answered=False), *work("cherry"), *work("date")]
    return t.write_lines(tmp_path / "session.jsonl", events)


@pytest.fixture
def server(home):
    with ModelServer() as server:
        prices = {"scripted": {"price": {"input": 10_000, "output": 0}}}
        home.configure(**server.config(models=prices), daily_budget_usd=1.5)
        yield server


def printed(result, key):
    assert result.returncode == 0, result.stderr
    return [line[key] for line in map(json.loads, result.stdout.splitlines()) if key in line]


def files_in(request):
    return [line.split()[1] for line in request["user"].splitlines() if line.startswith("=== ")]


def test_requests_are_shown_with_no_key_model_or_shadow_and_each_covers_new_work(home, session):
    requests = printed(home.cli("replay", session, "--show-request", "--json"), "request")
    assert list(map(files_in, requests)) == [["apple.py"], ["berry.py", "cherry.py"], ["date.py"]]
    text = home.cli("replay", session, "--show-request").stdout
    assert all(request[part] in text for request in requests for part in ("system", "user"))


def test_what_is_shown_is_what_is_sent(home, server, session):
    arguments = ("replay", session, "--shadow", "change-review", "--prompt", "3", "--json")
    (shown,) = printed(home.cli(*arguments, "--show-request"), "request")
    assert not server.requests
    evidence = [{"path": "cherry.py", "quote": "+cherry_value = 1"}]
    server.script = report("cherry.py:1 should be 2.", evidence=evidence)
    (summary,) = printed(home.cli(*arguments, "--yes"), "summary")
    (sent,) = server.requests
    assert shown["system"] in sent.text
    assert shown["user"] in sent.text
    assert summary["reports"] == 1


def test_one_prompt_has_the_earlier_ones_as_context_but_not_their_changes(home, session):
    result = home.cli("replay", session, "--show-request", "--prompt", "3", "--json")
    (request,) = printed(result, "request")
    assert files_in(request) == ["cherry.py"]
    assert "Add the berry module." in request["user"]
    assert "berry_value" not in request["user"]
    assert "date" not in request["user"].split()


def test_it_says_why_there_is_no_request(home, session):
    result = home.cli("replay", session, "--show-request", "--prompt", "2")
    assert (result.returncode, result.stdout) == (0, "")
    assert "Change review makes no request" in result.stderr
    result = home.cli("replay", session, "--prompt", "5")
    assert (result.returncode, "has 4 prompts" in result.stderr) == (2, True)


def test_a_folder_of_shadows_can_be_named(home, session, tmp_path):
    (drafts := tmp_path / "drafts").mkdir()
    arguments = ("replay", session, "--shadow", drafts, "--show-request", "--prompt", "1", "--json")
    assert "name a file" in home.cli(*arguments).stderr
    for name in "ab":
        (drafts / f"{name}.md").write_text("---\ntriggers: [completion]\n---\nLook.")
    requests = printed(home.cli(*arguments), "request")
    assert sorted(request["shadow_id"] for request in requests) == ["a", "b"]


@pytest.mark.parametrize(
    ("script", "counted", "words"),
    [
        (HttpError(400), {"failed_runs": 3}, "nothing was reviewed (3 of 3 runs failed)"),
        ("NO_FINDINGS", {"runs_over_budget": 1}, "1 run skipped, as daily_budget_usd was spent"),
    ],
)
def test_missing_reviews_do_not_pass_for_silence(home, server, session, script, counted, words):
    server.script = script
    arguments = ("replay", session, "--shadow", "change-review", "--yes")
    (summary,) = printed(home.cli(*arguments, "--json"), "summary")
    assert counted.items() <= summary.items()
    assert words in summary["incomplete"][0]
    text = home.cli(*arguments).stdout
    assert words in text
    assert "No reports" not in text


def test_the_starters_cost_at_most_three_percent_of_real_sessions(home, shared_data):
    folder = shared_data / "sessions"
    rows = [line.split("\t") for line in (folder / "sessions.tsv").read_text().splitlines()[1:]]
    billed = {row[0]: int(row[-1]) for row in rows[::8] if row[-1].isdigit() and int(row[-1])}
    files = [folder / f"{name}.jsonl.gz" for name in billed]
    requests = printed(home.cli("replay", *files, "--show-request", "--json"), "request")
    size = sum(len(json.dumps(r["tools"]) + r["system"] + r["user"]) for r in requests)
    assert 0 < size / 4 <= 0.03 * sum(billed.values())
