"""docs/discovery.md, through the real daemon."""

import json
import os
import re

import pytest


@pytest.fixture
def host(host, home, server):
    switches = dict.fromkeys(("capability_prediction", "action_prediction", "shell_actions"), True)
    home.configure(discovery={**switches, "timeout_seconds": 80, "max_suggested_actions": 9})
    server.script = "{}"
    return host


@pytest.fixture
def prepare(host, server):
    def prepare(*actions, prompt="Fix the parser."):
        server.script = json.dumps({"actions": actions})
        host.prompt(prompt)
        return host.call("prepare", prompt=prompt)["actions"]

    return prepare


@pytest.fixture
def offer(host, put, project):
    """Files as skills, which unlike indexed ones are on offer however busy the machine is."""

    def offer(*texts):
        paths = [str(project / f"{number}.md") for number in range(len(texts))]
        put(dict(zip(paths, texts, strict=True)))
        skills = [{"id": f"skill:{n}", "kind": "skill", "path": p} for n, p in enumerate(paths)]
        host.call("session_update", capabilities=skills)
        return [{"tool": "read", "path": path} for path in paths]

    return offer


def test_the_model_gets_the_ends_of_a_long_prompt_and_of_the_trajectory(host, server, prepare):
    for middle, shown in ("", ""), ("-", " […] "):
        prepare(prompt=f"{'<' * 2000}{middle}{'>' * 2000}")
        assert f'"{"<" * 2000}{shown}{">" * 2000}"' in server.requests[-1].text
    for _ in range(61):
        host.call("message", role="assistant", content="§" * 100)
    prepare()
    assert 5000 < server.requests[-1].text.count("§") <= 6000


def test_the_model_gets_60_000_characters_of_the_catalog(host, server, prepare):
    tools = [{"id": f"tool:t{n:03}", "kind": "tool", "description": "x" * 90} for n in range(601)]
    host.call("session_update", capabilities=tools)
    prepare()
    listed = re.findall(r".*tool:t\d+.*\n", server.requests[-1].text)
    assert 60_000 - len(listed[0]) < len("".join(listed)) <= 60_000


def test_files_are_read_up_to_50_000_bytes_each_and_100_000_in_all(prepare, offer):
    reads = offer("word " * 10_000 + "!", "word " * 10_000, "text " * 10_000, "!")
    assert [each["path"] for each in prepare(*reads)] == [each["path"] for each in reads[1:3]]


def test_a_plan_past_8_actions_is_dropped(prepare, offer):
    reads = offer(*"123456789")
    assert prepare(*reads) == []
    assert len(prepare(*reads[:8])) == 8


@pytest.mark.timeout(30)
def test_files_that_nearly_close_their_quotation_are_quoted(prepare, offer):
    for blank in " \t\n\f":
        texts = ["<".ljust(50_000, blank)] * 2
        assert [each["text"] for each in prepare(*offer(*texts))] == texts


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_a_command_past_2000_characters_is_not_run(prepare, project):
    assert prepare({"tool": "bash", "command": "touch ran".ljust(2001)}) == []
    assert not (project / "ran").exists()
    assert prepare({"tool": "bash", "command": "touch ran".ljust(2000)})
    assert (project / "ran").exists()


def test_a_search_gives_8_matches_unless_asked(host):
    host.call("session_update", capabilities=[{"id": f"t{n}", "kind": "tool"} for n in range(9)])
    found = host.call("tool_search", query="*")
    assert (found["total"], len(found["suggestions"])) == (9, 8)
