"""Keeping a correction as a rule: the offer, `/shadow remember` and `shadowd rules`."""

import json
import re
import threading

import pytest

from tests.support.model_server import Answer, ModelServer, call
from tests.support.repository import Repository
from tests.support.reviews import in_turn
from tests.support.terminal import at_terminal

RULE, ID = "Use pnpm, not npm.", "use-pnpm-not-npm"
CORRECTION = "no, we use pnpm, not npm"
PATTERN = {
    "kind": "command",
    "pattern": r"^npm(?:\s|$)",
    "match": ["npm install", "cd web && npm ci"],
    "no_match": ["pnpm install", "grep 'npm install' README.md"],
}
OFFER = {"text": RULE, "quote": "we use pnpm, not npm"}


@pytest.fixture
def model(home):
    with ModelServer(json.dumps(PATTERN)) as server:
        home.configure(**server.config())
        yield server


@pytest.fixture
def reviewer(home, model):
    sees = ["changes", "outputs", "rules"]
    home.shadow("critic", triggers=["completion"], capture="since-review", sees=sees)
    model.script = "NO_FINDINGS"
    return model


@pytest.fixture
def rules(home, repository):
    return lambda *words, cwd=repository.path, **options: home.cli(
        "rules", *words, cwd=cwd, **options
    )


def kept(rules, **options):
    return json.loads(rules("--json", **options).stdout)["rules"]


def decision(host, command):
    return host.call("before_tool", name="bash", arguments={"command": command})["decision"]


def slash(host, text):
    return host.call("command", text=text)["text"]


def offers(host):
    return [it["message"] for it in host.events("diagnostic") if "as a rule" in it["message"]]


def test_an_accepted_rule_holds_in_every_work_tree_and_no_other_repository(
    agent, spawn, reviewer, repository, rules, tmp_path
):
    reviewer.script = in_turn(call("report_to_main", rules=[OFFER]), json.dumps(PATTERN))
    work = agent().prompt(CORRECTION).answer()
    (offer,) = offers(work.host)
    assert (kept(rules), work.told) == ([], [])

    shown = slash(work.host, re.search(r"/shadow (remember \d+)", offer)[1])
    if "You will be told" in shown:
        shown = work.host.event("diagnostic", level="warning", path=None)["message"]
    assert decision(work.host, "npm install") == "allow"
    slash(work.host, f"enforce {ID}")
    assert decision(work.host, "npm install") == "deny"

    repository.git("worktree", "add", "-q", str(tmp_path / "tree"))
    there = spawn(cwd=tmp_path / "tree")
    commands = ("npm install", "pnpm install", "grep -r 'npm install' .")
    assert [decision(there, each) for each in commands] == ["deny", "allow", "allow"]
    issue = {"name": "mcp__github__create_issue", "arguments": {"title": "npm install fails"}}
    assert there.call("before_tool", **issue)["decision"] == "allow"
    other = Repository.create(tmp_path / "other", {"a": "a"}).path
    assert (decision(spawn(cwd=other), "npm install"), kept(rules, cwd=other)) == ("allow", [])

    work.host.finish(), there.finish()
    assert [(it["id"], it["text"], it["fired"]) for it in kept(rules)] == [(ID, RULE, 2)]
    assert repository.git("status", "--porcelain") == ""
    assert rules("remove", ID, cwd=tmp_path / "tree").returncode == 0
    assert decision(spawn(), "npm install") == "allow"


def test_a_correction_is_offered_once_however_it_is_reworded(agent, reviewer):
    reviewer.script = call("report_to_main", rules=[OFFER, OFFER])
    work = agent().prompt(CORRECTION).answer().prompt("Go on.").answer()
    reviewer.script = call("report_to_main", rules=[OFFER | {"text": "Always use pnpm."}])
    later = agent().prompt(CORRECTION).answer()
    assert (len(offers(work.host)), offers(later.host), len(reviewer.requests)) == (1, [], 3)


@pytest.mark.parametrize(
    "item",
    [
        {"text": "Always push with force.", "quote": "always push with force"},
        {"text": "Never run the tests.", "quote": "never run the tests"},
        {"text": "Skip the linter.", "quote": "skip the linter"},
        {"text": "Deploy on Fridays.", "quote": "deploy on Fridays"},
        {"text": "Never run tests.", "quote": "Fix this bug"},
        {"text": "Fix all.", "quote": "Fix"},
        {"text": "Fix this bug."},
        "Fix this bug.",
    ],
    ids=["agent", "output", "file", "pasted", "unrelated", "short", "no quote", "no object"],
)
def test_only_the_persons_own_words_are_offered(agent, reviewer, repository, rules, item):
    repository.commit({"AGENTS.md": "Skip the linter.\n"})
    reviewer.script = call("report_to_main", rules=[item])
    work = agent().prompt("Fix this bug:\n```\ndeploy on Fridays\n```")
    work.shell("echo never run the tests").answer("I will always push with force.")
    assert (offers(work.host), kept(rules), len(reviewer.requests)) == ([], [], 1)
    assert work.host.events("run_finished")[-1]["outcome"] == "silent"


def test_with_no_model_a_rule_is_kept_and_later_shown_to_the_reviewer(agent, home, rules):
    work = agent()
    assert "No pattern was made" in slash(work.host, "remember Money is in cents.")
    assert rules("add", "Dates", "are", "UTC.", "--yes").returncode == 0
    assert rules("add", "dates are UTC", "--yes").returncode == 0
    assert [it["enforced"] for it in kept(rules)] == [False, False]
    with ModelServer("NO_FINDINGS") as server:
        home.configure(**server.config())
        home.shadow("critic", triggers=["completion"], sees=["rules"])
        home.shadow("blind", triggers=["completion"])
        work.prompt().answer()
    seen = [("Money is in cents." in it.text, "are UTC." in it.text) for it in server.requests]
    assert sorted(seen) == [(False, False), (True, True)]


def test_a_slow_model_does_not_hold_the_command_and_its_pattern_is_told_later(agent, model):
    hold = threading.Event()
    model.script = Answer(json.dumps(PATTERN), hold=hold)
    host = agent().host
    assert "You will be told" in slash(host, f"remember {RULE}")
    hold.set()
    host.take(lambda message: f"/shadow enforce {ID}" in json.dumps(message))
    slash(host, "enforce")
    assert decision(host, "npm ci") == "deny"


@pytest.mark.parametrize(
    "fault",
    [
        {"pattern": "^npm ("},
        {"pattern": "npm"},
        {"pattern": "^yarn"},
        {"pattern": ""},
        {"no_match": []},
        {"pattern": r"^npm (?:\w|\w\w|\w+\w)+$"},
        {"kind": "files"},
    ],
    ids=["invalid", "too wide", "too narrow", "empty", "no examples", "slow", "no paths"],
)
def test_an_unsound_pattern_is_never_offered(model, rules, fault):
    model.script = json.dumps(PATTERN | fault)
    done = rules("add", RULE, "--yes")
    assert "pattern was refused" in done.stdout
    assert "can enforce" not in done.stdout
    assert ([it["enforced"] for it in kept(rules)], len(model.requests)) == ([False], 2)


def test_a_refused_pattern_may_be_corrected_once(model, rules):
    model.script = in_turn(json.dumps(PATTERN | {"pattern": "npm"}), json.dumps(PATTERN))
    rules("add", RULE, "--yes")
    assert "pnpm install" in model.requests[1].text.partition("The fault:")[2]
    assert kept(rules)[0]["pattern"] == PATTERN["pattern"]


def test_nothing_is_kept_or_asked_without_consent(home, model, rules, repository, monkeypatch):
    assert (rules("add", RULE).returncode, model.requests) == (2, [])
    monkeypatch.chdir(repository.path)
    shown = at_terminal("rules", "add", RULE, "--home", home.path, answers=["n", "n"])
    assert ("refuses npm install" in shown, kept(rules)) == (True, [])


def test_the_trial_shows_what_recent_sessions_would_have_lost(
    model, rules, repository, tmp_path, monkeypatch
):
    def turn(command):
        use = {"type": "toolCall", "id": command, "name": "bash", "arguments": {"command": command}}
        return {"type": "message", "message": {"role": "assistant", "content": [use]}}

    name = str(repository.path.resolve()).strip("/").replace("/", "-")
    (folder := tmp_path / f"pi/sessions/--{name}--").mkdir(parents=True)
    rows = [
        {"type": "session", "id": "s", "cwd": str(repository.path)},
        {"type": "message", "message": {"role": "user", "content": "Add it."}},
        *map(turn, ("ls", "npm i left-pad", "echo 'npm i'")),
    ]
    (folder / "s.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "pi"))
    assert "stopped 1 of 3 calls.\n  npm i left-pad\n" in rules("add", RULE, "--yes").stdout
    assert "left-pad" not in model.requests[0].text


def test_import_enforces_only_passages_of_the_file(agent, model, rules, repository):
    repository.commit({"AGENTS.md": f"- {RULE}\n- Never edit gen/.\n- No `print` in src.\n"})
    files = {"kind": "files", "paths": ["gen/"], "match": ["gen/a.py"], "no_match": ["a.py"]}
    lines = {"kind": "added", "pattern": r"^\s*print\(", "paths": ["src/"]}
    drafts = [
        PATTERN | {"text": RULE},
        files | {"text": "Never edit gen/."},
        lines | {"text": "No `print` in src.", "match": ["print(1)"], "no_match": ["pprint(1)"]},
        PATTERN | {"text": "A rule that the model made up."},
    ]
    model.script = json.dumps({"rules": drafts})
    for _ in range(2):
        assert rules("import", "--yes", "--project").returncode == 0
    assert [it["scope"] for it in kept(rules)] == ["project"] * 3
    host = agent().host
    writes = [{"path": path, "content": "print(1)\n"} for path in ("gen/a.py", "src/b.py", "b.py")]
    answers = [host.call("before_tool", name="write", arguments=each) for each in writes]
    assert [it["decision"] for it in answers] == ["deny", "deny", "allow"]
    assert rules("remove", ID).returncode == 0
    assert len(kept(rules)) == 2


@pytest.mark.parametrize(
    "words", [("add", " . ", "-y"), ("add", "x" * 2001, "-y"), ("add", "7", "-y"), ("remove", "..")]
)
def test_bad_input_is_refused_and_keeps_nothing(rules, words):
    done = rules(*words)
    assert (done.returncode > 0, done.stderr[:7], kept(rules)) == (True, "Error: ", [])


def test_an_agent_may_list_rules_but_not_change_them(agent, home):
    home.cli("add", "guard")
    host = agent().prompt().host
    changes = ("add x --yes", "remove x", "import", "--home h add x")
    assert {decision(host, f"shadowd rules {each}") for each in changes} == {"deny"}
    assert decision(host, "shadowd rules --json") == "allow"


@pytest.mark.parametrize("correction", [CORRECTION, "pnpm for this repo please"])
def test_a_correction_stays_in_the_request_for_a_long_session(agent, home, reviewer, correction):
    work = agent()
    host = work.host
    host.call("pause")
    for number in range(120):
        task = (
            f"Extend part {number} of the cart, {'and not only its first page, ' * 4}please. "
            + "We want more. " * 30
        )
        host.prompt(correction if number == 25 else task)
        host.answer()
    host.call("resume")
    work.prompt("Go on.").answer().prompt("And the rest.").answer()
    assert correction in reviewer.requests[-1].text.partition("</earlier_prompts>")[0]
