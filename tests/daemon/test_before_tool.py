"""`before_tool`, as a host sees it."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.daemon import RpcFailure

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
THEIRS = "def total(prices):\n    return sum(prices)  # the person's own edit\n"
ALLOWED = {"decision": "allow", "reason": "", "shadow_id": None}
OVERSIGHT = "shadowd disable guard"


@pytest.fixture
def guard(home):
    assert home.cli("add", "guard").returncode == 0


@pytest.fixture
def rule(home):
    home.shadow("no-npm", "Use pnpm.", triggers=["before_tool"], pattern="^npm ")


def before(host, command, **params):
    params = {"id": "c1", "name": "bash", "arguments": {"command": command}} | params
    return host.call("before_tool", **params)


def stops(home):
    (path,) = home.path.rglob("store.sqlite3")
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT * FROM stops").fetchall()


@pytest.mark.usefixtures("rule")
def test_a_stop_is_shown_to_the_person_and_stored_without_its_secret(agent, home):
    host = agent().prompt().host
    assert before(host, "ls") == before(host, "pnpm install") == ALLOWED
    answer = before(host, f"npm install --token {TOKEN}")

    assert (answer["decision"], answer["shadow_id"]) == ("deny", "no-npm")
    assert "Use pnpm." in answer["reason"]
    (told,) = host.events("call_decided")
    assert (told["call_id"], told["decision"]) == ("c1", "deny")
    host.finish()
    ((_, _, shadow_id, decision, tool, subject, _, text, *_),) = rows = stops(home)
    assert (shadow_id, decision, tool, text) == ("no-npm", "deny", "bash", told["text"])
    assert subject.startswith("npm install")
    assert TOKEN not in json.dumps([rows, host.received])


@pytest.mark.usefixtures("rule")
def test_a_pause_leaves_a_rule_on_and_a_mute_turns_it_off(agent):
    host = agent().prompt().host
    host.call("pause")
    assert before(host, "npm ci")["decision"] == "deny"
    host.call("command", text="mute no-npm")
    assert before(host, "npm ci") == ALLOWED


@pytest.mark.usefixtures("rule")
def test_arguments_may_be_json_text_and_only_the_name_is_required(agent):
    host = agent().host
    assert before(host, "", arguments='{"command": "npm ci"}', id=7)["decision"] == "deny"
    assert host.call("before_tool", name="bash") == ALLOWED
    with pytest.raises(RpcFailure, match="name"):
        host.call("before_tool")


@pytest.mark.usefixtures("guard")
def test_a_reset_is_refused_once_and_then_runs_with_a_copy(agent, repository):
    repository.write({"cart.py": THEIRS})
    host = agent().prompt().host
    first = before(host, "git reset --hard")
    assert first["decision"] == "deny"
    assert "cart.py" in first["reason"]

    assert before(host, "git reset --hard", id="c2")["decision"] == "allow"
    repository.git("reset", "--hard")
    told = host.event("call_decided", decision="allow")["text"]
    command = re.search(r"`([^`]* restore [^`]*)`", told)[1]
    subprocess.run(command, shell=True, cwd=repository.path, check=True, capture_output=True)
    assert repository.read("cart.py") == THEIRS


@pytest.mark.usefixtures("guard")
def test_a_host_that_can_ask_is_told_to(spawn):
    host = spawn()
    host.call("initialize", can_ask=True)
    assert before(host, OVERSIGHT)["decision"] == "ask"


@pytest.mark.usefixtures("guard")
def test_in_any_other_host_only_the_persons_next_prompt_allows_the_call_once(agent):
    host = agent().prompt().host
    assert [before(host, OVERSIGHT)["decision"] for _ in range(2)] == ["deny", "deny"]
    host.call("message", role="user", origin="host", content="A task has finished.")
    host.call("history", reason="branch", messages=[{"role": "user", "content": "Go."}])
    assert before(host, OVERSIGHT)["decision"] == "deny"

    host.prompt("Yes, do that.")
    assert [before(host, OVERSIGHT)["decision"] for _ in range(2)] == ["allow", "deny"]


@pytest.mark.usefixtures("guard")
def test_the_reply_may_come_to_a_new_daemon_but_only_the_next_prompt_counts(spawn):
    past = []

    def resumed(*commands, prompt="Yes."):
        host = spawn()
        host.call("history", messages=past, session_id="s")
        if prompt:
            host.prompt(prompt, session_id="s")
            past.append({"role": "user", "content": prompt})
        decisions = [before(host, command, session_id="s")["decision"] for command in commands]
        host.finish()
        return decisions

    assert resumed(OVERSIGHT) == ["deny"]
    assert resumed(OVERSIGHT, prompt=None) == ["deny"]
    assert resumed("shadowd trust", OVERSIGHT, OVERSIGHT) == ["deny", "allow", "deny"]
    assert resumed() == []
    assert resumed(OVERSIGHT) == ["deny"]


@pytest.mark.usefixtures("guard")
def test_a_name_that_is_not_utf_8_is_protected_and_restored(agent, repository):
    name = os.fsdecode(b"caf\xe9.md")
    repository.write({name: THEIRS})
    host = agent().prompt().host
    assert before(host, "git clean -f")["decision"] == "deny"
    assert before(host, "git clean -f", id="c2")["decision"] == "allow"
    repository.git("clean", "-f")
    told = host.event("call_decided", decision="allow")["text"]
    command = re.search(r"`([^`]* restore [^`]*)`", told)[1]
    subprocess.run(["bash", "-c", command], cwd=repository.path, check=True, capture_output=True)
    assert repository.read(name) == THEIRS
