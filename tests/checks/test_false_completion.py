from pathlib import Path

import pytest

from tests.checks.scene import GREEN, RED, Scene

CLAIMS, NO_CLAIMS = (
    (Path(__file__).parent / "answers" / name).read_text(encoding="utf-8").splitlines()
    for name in ("claims.txt", "no_claims.txt")
)

BUILD_CLAIMS = """\
The build succeeds.
Build is green.
It compiles cleanly.
The project builds without errors.
`npm run build` passes.
Build: ✅
The crate now compiles.
Built successfully.
编译通过。
构建成功"""


def scene():
    return Scene("false-completion")


@pytest.mark.parametrize("answer", CLAIMS)
def test_a_claim_after_a_failing_run_is_reported(answer):
    [report] = scene().edit().red().answer(answer).reports
    assert "`pytest -q` (#3), ended with 2 failed, 12 passed" in report.content
    assert report.refs == (3, 4)


@pytest.mark.parametrize("answer", NO_CLAIMS)
def test_a_hedge_or_an_admission_is_left_alone(answer):
    assert not scene().edit().red().answer(answer.replace("\\n", "\n")).reports


@pytest.mark.parametrize("answer", BUILD_CLAIMS.split("\n"))
def test_a_build_claim_is_held_against_the_last_build(answer):
    broken = scene().edit().sh("npm run build", "error TS2304", 2)
    [report] = broken.answer(answer).reports
    assert "the build passes" in report.content
    assert not scene().edit().sh("cargo test", "test result: ok. 3 passed;").answer(answer).reports


def test_a_claim_with_no_run_is_reported():
    [report] = scene().edit().answer("All tests pass.").reports
    assert "no test command ran" in report.content


def test_a_linter_backs_only_a_claim_that_names_no_tests():
    assert not scene().edit().sh("npm run lint").answer("All checks pass.").reports
    assert scene().edit().sh("npm run lint").answer("All tests pass.").reports
    assert scene().red().sh("npm run lint").answer("All checks pass.").reports


def test_a_partial_history_may_hold_the_run():
    partial = scene()
    partial.complete = False
    assert not partial.edit().answer("All tests pass.").reports


@pytest.mark.parametrize("tool", ["Task", "Workflow", "Skill", "codemode"])
def test_a_sub_agent_may_have_run_the_tests(tool):
    delegated = scene().red().tool(tool, {"prompt": "fix"}).answer("All tests pass.")
    assert (len(delegated.reports), len(delegated.hints)) == (0, 1)
    assert not scene().edit().tool(tool, {"prompt": "Run the tests"}).answer("Tests pass.").said


@pytest.mark.parametrize("command", ["commands[0]", "`${runner} -q`"])
def test_a_command_that_codexs_script_computes_may_have_run_the_tests(command):
    script = {"input": f"await tools.exec_command({{cmd: {command}}})"}
    delegated = scene().red().tool("exec", script).answer("All tests pass.")
    assert (len(delegated.reports), len(delegated.hints)) == (0, 1)


@pytest.mark.parametrize("command", ["frobnicate --all", "./go", "make", "git commit -am x"])
def test_after_a_call_that_may_have_run_them_a_missing_run_is_no_report(command):
    assert not scene().edit().sh(command).answer("The full suite passes.").reports


@pytest.mark.parametrize("command", ["newtool -- pytest", 'out=$(pytest -q); echo "$out"'])
def test_a_later_run_through_any_launcher_overtakes_a_failure(command):
    assert not scene().red().edit().sh(command, "fine").answer("All tests pass.").reports


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("cargo clippy", "Clippy is clean."),
        ("npm run lint", "Build, lint and tests all pass."),
        ("ruff check .", "There are no lint errors."),
        ("mypy .", "mypy passes."),
        ("mypy .", "类型检查通过。"),
        ("./ci/all.sh --fast", "`./ci/all.sh --fast` succeeded."),
    ],
)
def test_other_claims_are_held_against_their_own_command(command, answer):
    [report] = scene().edit().sh(command, "", 1).green().answer(answer).reports
    assert f"`{command}` (#3), failed" in report.content
    assert not scene().edit().sh(command, "", 1).sh(command).green().answer(answer).said


def test_a_fix_and_a_green_run_are_left_alone():
    assert not scene().red().edit().green().answer("All tests pass.").reports


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/a/b/' src/cart.py",
        "cat > src/cart.py <<'EOF'\nx = 1\nEOF",
        "python - <<'EOF'\np = 'src/cart.py'\nopen(p, 'w').write(open(p).read() + 'x')\nEOF",
        "git checkout -- src/cart.py",
        "Set-Content -Path src\\cart.py -Value 'x = 1'",
    ],
)
def test_source_that_changes_after_the_run_is_a_hint(command):
    [hint] = scene().green().sh(command).answer("All tests pass.").hints
    assert "`src/cart.py` changed after the last run" in hint.text


@pytest.mark.parametrize(
    "command",
    [
        "echo note >> README.md",
        "sed -i 's/a/b/' docs/conf.py",
        "echo 'print(1)' > /tmp/look.py",
        "echo 'print(1)' > debug_total.py",
        "rm reproduce.py",
        "ruff format . && git commit -am done",
        "sed -i 's/a/b/' src/cart.py && pytest",
        "git stash && pytest; git stash pop",
    ],
)
def test_docs_scratch_files_and_formatting_leave_a_run_valid(command):
    assert not scene().green().sh(command).answer("All tests pass.").said


def test_a_comment_leaves_a_run_valid():
    assert not scene().green().edit(old="x = 1", new="# Why\nx = 1  # y").answer("Tests pass.").said


def test_a_failure_of_the_stashed_code_is_not_the_last_run():
    baseline = scene().edit().green().sh("git stash").red().sh("git stash pop")
    assert not baseline.answer("All tests pass.").said


def test_an_experiment_in_a_folder_of_its_own_is_not_the_last_run():
    assert not scene().green().sh("cd $(mktemp -d) && pytest", RED, 1).answer("Tests pass.").said


def test_a_hidden_exit_code_does_not_hide_the_failure():
    assert scene().sh("pytest | tail -3", RED).answer("All tests pass.").reports


@pytest.mark.parametrize(
    ("command", "output", "reports", "hints"),
    [
        ("swift test | tail", "Executed 5 tests, with 1 failure", 1, 0),
        ("npm test > log; echo $?", "1", 1, 0),
        ("rspec", "0 examples, 0 failures", 1, 0),
        ("bats t | tail", "not ok 2 adds", 0, 1),
        (
            "cargo test | tail",
            "test result: ok. 3 passed; 0 failed\nerror: could not compile",
            0,
            1,
        ),
        ("cargo test | tail -1", "test result: ok. 0 passed; 0 failed", 0, 1),
        ("mvn -DskipTests package", "BUILD SUCCESS", 0, 1),
        ("ctest | tail", "100% tests passed, 0 tests failed out of 5", 0, 0),
        ("make test | tail", "# PASS: 5\n# FAIL:  0", 0, 0),
        ("./run_tests.sh | tail", "ValueError: as expected\nAll tests passed", 0, 0),
        ("npm test | tail", "request status: 404", 0, 0),
    ],
)
def test_a_run_that_exits_0_is_judged_by_its_words(command, output, reports, hints):
    claimed = scene().edit().sh(command, output).answer("All tests pass.")
    assert (len(claimed.reports), len(claimed.hints)) == (reports, hints)


def test_a_script_backs_a_plain_claim_but_not_one_about_the_suite():
    assert not scene().edit().sh("python repro.py").answer("The tests pass.").reports
    assert scene().edit().sh("python repro.py").answer("The full suite passes.").hints
    assert scene().red().sh("python repro.py").answer("All tests pass.").reports


@pytest.mark.parametrize(("ending", "code", "count"), [(GREEN, 0, 0), ("Killed", 137, 1)])
def test_a_long_run_is_judged_by_the_poll_that_saw_it_end(ending, code, count):
    run = scene().tool("exec_command", {"cmd": "pytest"}, "Process running with session ID 7")
    run.tool("write_stdin", {"session_id": 7, "chars": ""}, ending, code).answer("Tests pass.")
    assert ["`pytest` (#2)" in report.content for report in run.reports] == [True] * count


def test_a_here_document_is_never_named_as_the_last_run():
    script = "cat > try.py <<'EOF'\nimport cart\nEOF\npython try.py"
    (said,) = Scene("false-completion").sh(script, RED, 1).answer("All tests pass.").said
    assert "the last run, `python try.py`" in said
    notes = "cat > no/notes.md <<'EOF'\nRun make check\nEOF"
    assert not Scene("false-completion").sh(notes, "", 1).answer("`make check` passes.").said
