"""Command Shadows, with the real daemon, real git and real commands."""

import json
import time

import psutil
import pytest

from shadowd.project.process import command_line
from tests.support.repository import Repository

LINT = "! grep -Hn BAD {files}"
ODD_NAMES = ["-rf.py", "a b.py", "$(touch pwned).py", "it's;.py", "@args.py", "日本.py"]


@pytest.fixture
def calls(tmp_path):
    """A file outside the project, in which a command notes its runs."""
    (tmp_path / "calls").touch()
    return tmp_path / "calls"


def wait_for_pid(file):
    while not file.read_text():
        time.sleep(0.02)
    return psutil.Process(int(file.read_text()))


def has_ended(process):
    deadline = time.monotonic() + 20
    try:
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.02)
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_failure_after_a_sub_agents_edit_reaches_the_agent_and_success_is_silent(home, agent):
    home.shadow("lint", "Fix these.", command=LINT, when_changed=["*.py"])
    work = agent().prompt().delegate({"cart.py": "BAD = 1\n", "notes.md": "BAD\n"}).answer()
    assert work.host.report()["delivery"] == "follow_up"
    (report,) = work.told
    assert report.startswith("Fix these.\n`! grep -Hn BAD cart.py` failed with exit code 1.")
    assert "cart.py:1:BAD = 1" in report
    assert "not been seen to pass" in report
    work.delegate({"cart.py": "GOOD = 1\n"}).answer()
    assert (work.outcomes("lint"), len(work.told)) == (["report", "silent"], 1)


def test_it_runs_only_after_the_agent_has_changed_a_matching_file(home, agent, repository):
    home.shadow("lint", command="false", when_changed=["*.py"])
    work = agent().prompt().answer()
    repository.write({"cart.py": "by_the_person = 1\n"})
    work.prompt().delegate({"notes.md": "More.\n"}).answer()
    work.prompt().write("cart.py", "x = 1\n").write("cart.py", "by_the_person = 1\n").answer()
    assert work.outcomes("lint") == []


def test_a_failure_is_told_again_only_when_it_differs_or_has_passed_between(home, agent):
    home.shadow("lint", command="echo took 0.$RANDOM s; ! grep -n BAD cart.py")
    work = agent()
    for text in ("BAD one\n", "\nBAD one\n", "BAD two\n", "fine\n", "BAD two\n"):
        work.prompt().delegate({"cart.py": text}).answer()
    assert [report.split(":")[-1].split("\n")[0] for report in work.told] == [
        "BAD one",
        "BAD two",
        "BAD two",
    ]
    assert "last passed under a minute ago, before your changes to `cart.py`" in work.told[-1]


def test_a_new_daemon_knows_when_the_command_last_passed(home, agent):
    home.shadow("lint", command=LINT)
    agent().prompt().delegate({"cart.py": "fine\n"}).answer().host.finish()
    assert "It last passed" in agent().prompt().delegate({"cart.py": "BAD\n"}).answer().told[0]


def test_a_file_that_failed_is_checked_again_with_the_next_change(home, agent, calls):
    home.shadow("lint", command=f"echo {{files}} >>{calls}; {LINT}")
    work = agent().prompt().delegate({"a.py": "BAD\n"}).answer()
    work.delegate({"b.py": "fine\n"}).answer().prompt().delegate({"a.py": "fine\n"}).answer()
    work.prompt().delegate({"c.py": "fine\n", "b.py": None}).answer()
    # A new failure is run twice, to see if it is flaky.
    assert calls.read_text().splitlines() == ["a.py", "a.py", "a.py b.py", "a.py b.py", "c.py"]


def test_a_name_is_never_syntax_or_an_option(home, agent, project, calls):
    home.shadow("list", command=f"printf '%s\\n' {{files}} >{calls}")
    agent().prompt().delegate(dict.fromkeys(ODD_NAMES, "x\n")).answer()
    given = calls.read_text().splitlines()
    assert sorted(name.removeprefix("./") for name in given) == sorted(ODD_NAMES)
    assert {"./-rf.py", "./@args.py"} <= set(given)
    assert not (project / "pwned").exists()


def test_on_windows_names_travel_in_variables_too():
    line, names = command_line("ruff check {files}", ["a&b.py", "-x.py"], windows=True)
    assert line == 'ruff check "%SHADOWD_FILE_0%" "%SHADOWD_FILE_1%"'
    assert list(names.values()) == ["a&b.py", "./-x.py"]


def test_more_files_than_one_command_line_holds_are_all_checked(home, agent):
    home.shadow("lint", command=LINT)
    files = {f"{'d' * 200}/{number:03}.py": "fine\n" for number in range(400)}
    assert "zz.py:1:BAD" in agent().prompt().delegate(files | {"zz.py": "BAD\n"}).answer().told[0]


def test_the_placeholder_in_quotes_is_refused(home):
    home.shadow("lint", command='bash -c "ruff check {files}"')
    done = home.cli("validate")
    assert done.returncode == 1
    assert "in quotes" in done.stdout + done.stderr


def test_the_agents_own_passing_run_spares_ours_until_something_changes(home, agent, calls):
    command = f"echo ran >>{calls}"
    home.shadow("tests", command=command)
    work = agent().prompt().delegate({"a.py": "1\n"}).shell(command).answer()
    assert calls.read_text().count("ran") == 1
    work.prompt().shell(command).delegate({"a.py": "2\n"}).answer()
    assert calls.read_text().count("ran") == 3


@pytest.mark.parametrize(
    ("fields", "reason", "advice"),
    [
        ({"command": "no-such-program"}, "COMMAND_UNAVAILABLE", "cannot start"),
        ({"command": "sleep 60", "timeout_seconds": 2}, "SHADOW_TIMEOUT", "timeout_seconds"),
    ],
)
def test_a_command_that_cannot_finish_is_the_persons_problem(home, agent, fields, reason, advice):
    home.shadow("tests", **fields)
    work = agent().prompt().delegate({"a.py": "1\n"}).answer()
    assert (work.outcomes("tests"), work.told) == ([reason], [])
    assert advice in work.host.event("diagnostic", level="error")["message"]


@pytest.mark.parametrize("ending", ["prompt", "abort", "shutdown", "kill"])
def test_what_a_command_started_ends_with_it(home, agent, calls, ending):
    # `timeout` moves what it runs into a process group of its own.
    home.shadow("tests", command=f"timeout 100 sh -c 'sleep 100 & echo $! >{calls}; wait'; true")
    work = agent().prompt().delegate({"a.py": "1\n"})
    work.host.answer()
    child = wait_for_pid(calls)
    if ending == "kill":
        work.host.call("status")
        work.host.process.kill()
    else:
        work.host.prompt() if ending == "prompt" else work.host.call(ending)
    assert has_ended(child)


def test_it_gets_no_key_and_its_output_is_masked(home, agent):
    token = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
    home.shadow("tests", command='echo "key=[$OPENAI_API_KEY]"; cat a.py; false')
    work = agent(env={"OPENAI_API_KEY": "sk-of-the-provider"}).prompt()
    (report,) = work.delegate({"a.py": f"{token}\n"}).answer().told
    assert "key=[]" in report
    assert token not in report


@pytest.mark.parametrize("on_bedrock", [False, True])
def test_it_gets_no_login_of_any_model_but_keeps_other_variables(home, agent, project, on_bedrock):
    logins = [
        *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN", "ANTHROPIC_OAUTH_TOKEN"),
        *("ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_API_KEY"),
        *("COPILOT_GITHUB_TOKEN", "GOOGLE_API_KEY", "GROQ_API_KEY", "OPENCODE_AUTH_CONTENT"),
    ]
    others = ["CLAUDE_CODE_MAX_OUTPUT_TOKENS", "OPENAI_BASE_URL", "STRIPE_API_KEY"]
    (logins if on_bedrock else others).append("AWS_SECRET_ACCESS_KEY")
    env = dict.fromkeys([*logins, *others], "made-up")
    home.shadow("tests", command="env >seen.txt")
    work = agent(env=env | {"CLAUDE_CODE_USE_BEDROCK": str(int(on_bedrock))})
    work.prompt().delegate({"a.py": "1\n"}).answer()
    seen = {line.partition("=")[0] for line in (project / "seen.txt").read_text().splitlines()}
    assert seen & set(env) == set(others)


def test_what_it_writes_is_not_the_agents_change(home, agent):
    home.shadow("tests", command="date +%N >coverage.txt; false")
    work = agent().prompt().delegate({"a.py": "1\n"}).answer().shell("true").answer()
    assert work.outcomes("tests") == ["report"]


def test_it_needs_no_model_slot_and_no_budget(home, agent):
    home.configure(max_parallel_shadows=1, daily_budget_usd=0)
    for name in ("one", "two"):
        home.shadow(name, command=f"echo {name}; false")
    assert len(agent().prompt().delegate({"a.py": "1\n"}).answer().told) == 2


def test_without_git_the_edit_calls_tell_of_the_change(home, spawn, project):
    home.shadow("lint", command=LINT, when_changed=["src/"])
    (project / "src").mkdir()
    (project / "src/a.py").write_text("BAD\n")
    host = spawn()
    host.prompt()
    host.tool_turn("write", {"path": str(project / "src/a.py"), "content": "BAD\n"})
    host.answer()
    assert "src/a.py:1:BAD" in host.report()["text"]


def test_a_recording_replays_exactly_and_no_replay_runs_it(home, agent, project, calls, tmp_path):
    home.shadow("tests", command=f"echo ran >>{calls}; false")
    recording = tmp_path / "recording.jsonl"
    work = agent("--record", recording).prompt().write("a.py", "1\n")
    work.delegate({"caf\udce9.py": "1\n"}).answer().host.finish()
    exact = home.cli("replay", recording, "--exact")
    assert (exact.returncode, "skipped" in exact.stdout) == (0, False)
    assert "snapshot_taken" in {
        json.loads(row).get("event") for row in recording.read_text().splitlines()
    }
    assert home.cli("replay", recording, "--cwd", project).returncode == 0
    assert calls.read_text() == "ran\n" * 2  # The session ran it again, to see if it is flaky.


@pytest.mark.parametrize(("by_person", "carried"), [({}, True), ({"a.py": "fixed\n"}, False)])
def test_a_late_failure_is_carried_unless_the_person_changed_its_files(
    home, agent, repository, by_person, carried
):
    home.configure(completion_gate_seconds=0)
    home.shadow("lint", command=LINT, delivery="carry")
    work = agent()
    work.host.call("initialize", delivery="pull", can_wake=False)
    work.prompt().delegate({"a.py": "BAD\n"}).host.answer()
    work.host.event("run_finished", shadow_id="lint")
    work.settle().repository.write(by_person)
    time.sleep(0.01)
    work.host.prompt("Something else.")
    batches = work.host.call("drain", timeout_seconds=0)["batches"]
    assert ["earlier work" in batch["text"] for batch in batches] == [True] * carried


def test_a_script_after_the_agents_own_run_in_the_same_turn_does_not_spare_ours(home, agent):
    home.shadow("lint", command="! grep BAD a.py")
    work = agent().prompt()
    steps = [
        ("write", {"path": "a.py", "content": "fine\n"}),
        ("bash", {"command": "! grep BAD a.py"}),
        ("bash", {"command": "python generate.py"}),
    ]
    for name, arguments in steps:
        call = {"id": name, "name": name, "arguments": arguments}
        work.host.call("message", role="assistant", content="", tool_calls=[call])
        work.host.call("message", role="tool", tool_call_id=name, content="", exit_code=0)
    work.repository.write({"a.py": "BAD\n"})
    work.host.call("turn_end")
    assert len(work.answer().told) == 1


def test_another_wrong_value_is_another_failure(home, agent):
    home.shadow("tests", command="cat result; false")
    work = agent()
    for value in ("9.5", "250.75"):
        work.prompt().delegate({"result": f"assert {value} == 10.0\n"}).answer()
    assert len(work.told) == 2


def test_a_typo_in_a_script_that_the_agent_changed_is_the_agents(home, agent):
    home.shadow("tests", command="sh check.sh")
    assert "ehco" in agent().prompt().delegate({"check.sh": "ehco hello\n"}).answer().told[0]


def test_the_changes_of_one_project_do_not_follow_the_session_to_another(home, agent, tmp_path):
    home.shadow("lint", command=LINT)
    other = Repository.create(tmp_path / "other", {"a.py": "BAD\n"})
    work = agent().prompt().write("a.py", "fine\n")
    work.host.call("session_update", cwd=str(other.path))
    assert work.settle().answer().outcomes("lint") == []
