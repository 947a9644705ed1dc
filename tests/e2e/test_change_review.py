"""The starter `change-review` in the real process, on a real repository."""

import re

import pytest

from tests.support.model_server import ModelServer, report, stall
from tests.support.repository import Repository

CALC = "def add(a, b):\n    total = a + b\n    return total\n"
FILES = {"calc.py": CALC, "notes.py": "x = 1\n", "AGENTS.md": "Every function needs a docstring.\n"}


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def repository(project):
    return Repository.create(project, FILES)


@pytest.fixture
def host(home, repository, spawn, server):
    home.configure(**server.config())
    home.cli("add", "change-review")
    return spawn()


def prompt(host, text="Tidy the calculator."):
    host.prompt(text)
    host.call("drain")


def act(host, work, tool="bash", arguments=None, output="ok"):
    """The files change while the call is open, as they do in a host."""
    call = {"id": "c", "name": tool, "arguments": arguments or {"command": "./tidy"}}
    host.call("message", role="assistant", content="", tool_calls=[call])
    work()
    host.call("message", role="tool", tool_call_id="c", content=output)
    host.call("turn_end")
    host.call("drain")


def answer(host):
    host.answer()
    host.call("drain")


def changed_files(request):
    changes = request.text.rpartition("<agent_changes>")[2]
    return re.findall(r"^=== (\S+)", changes, re.MULTILINE)


def break_calc(repository):
    repository.write({"calc.py": CALC.replace("a + b", "a - b")})


def test_an_edit_is_reviewed_once_and_an_answer_without_one_is_not(host, repository, server):
    quotes = [
        {"path": "calc.py", "quote": q} for q in ("2 +    total = a - b", "-    total = a + b")
    ]
    server.script = report("calc.py:2 now subtracts.", evidence=quotes)
    prompt(host)
    act(host, lambda: break_calc(repository), arguments={"command": "make"}, output="error: plum")
    host.answer()
    (sent,) = host.report()["reports"]
    assert [evidence.get("path") for evidence in sent["evidence"]] == ["calc.py", None]
    prompt(host, "Explain it.")
    answer(host)
    (request,) = server.requests
    parts = ("1  def add(a, b):", "2 +    total = a - b", "error: plum", "needs a docstring")
    assert [part for part in parts if part not in request.text] == []
    assert "[Partial" not in request.text


def test_the_diff_is_the_agents_work_and_nobody_elses(host, repository, server):
    repository.git("switch", "-qc", "theirs")
    repository.git("config", "user.name", "Someone")
    repository.commit({"merged.py": "theirs = 1\n"})
    repository.git("switch", "-q", "main")
    prompt(host, "Hello.")
    answer(host)
    repository.write({"notes.py": "x = 'by the person'\n"})
    prompt(host)
    merge = {"command": "git merge theirs"}
    act(host, lambda: repository.git("merge", "-q", "theirs"), arguments=merge)
    by_helper = {"helper.py": "by_helper = 1\n", ".env": "FRUIT=plum\n"}
    act(host, lambda: repository.write(by_helper), "Task", {"prompt": "Add a helper."})

    def commit():
        break_calc(repository)
        repository.git("commit", "-qm", "Tidy", "calc.py")

    act(host, commit, arguments={"command": "./tidy && git commit -m Tidy calc.py"})
    answer(host)
    (request,) = server.requests
    assert set(changed_files(request)) - {".env"} == {"calc.py", "helper.py"}
    assert not re.search("plum|by the person|theirs = 1", request.text)


def test_a_cancelled_review_leaves_no_hole_and_nothing_is_paid_for_twice(host, repository, server):
    server.script = stall()
    prompt(host)
    act(host, lambda: repository.write({"a.py": "a = 1\n"}))
    host.answer()
    server.wait_for(1)
    host.call("abort")
    server.script = "NO_FINDINGS"
    for name in "bc":
        prompt(host, f"Now add {name}.")
        act(host, lambda name=name: repository.write({f"{name}.py": f"{name} = 1\n"}))
        answer(host)
    assert list(map(changed_files, server.requests)) == [["a.py"], ["a.py", "b.py"], ["c.py"]]
    assert "Tidy the calculator." in server.requests[2].text


@pytest.mark.parametrize(
    ("config", "seen"),
    [
        ({}, ["a - b", "plum", "docstring"]),
        ({"argument_disclosure": "redacted"}, ["plum", "docstring"]),
        ({"result_disclosure": "summary"}, ["a - b", "docstring"]),
    ],
)
def test_only_a_shadow_that_asks_is_shown_more_and_only_what_is_allowed(
    home, host, repository, server, config, seen
):
    home.configure(**server.config(), **config)
    home.shadow("plain", "You are the plain one.", triggers=["completion"])
    prompt(host)
    act(host, lambda: break_calc(repository), arguments={"command": "make"}, output="error: plum")
    answer(host)
    shown = {
        "plain one" in request.text: [
            m for m in ("a - b", "plum", "docstring") if m in request.text
        ]
        for request in server.requests
    }
    assert shown == {True: [], False: seen}


def test_init_says_what_the_starter_sends(home):
    said = " ".join(home.cli("init").stdout.split())
    assert re.search("sends its model the diff.*command output.*rule files", said)
