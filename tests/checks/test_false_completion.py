import pytest

from shadowd.domain.shadow import Check
from tests.checks.scene import GREEN, RED, Scene

CLAIMS = """\
Done. All tests pass.
The test suite passes.
All 42 tests are now passing.
Everything is green.
All green.
CI is green.
✅ Tests
- [x] Tests passing
Tests: ✅
| Unit tests | ✅ |
**Tests:** 42/42
42/42 passing
All 14 of 14 tests pass.
Ran pytest: 14 passed.
`go test ./...` is clean.
`cargo test` completes without errors.
`npm test` exits 0.
I ran the full suite, and everything passes.
I re-ran the tests and they all pass.
Test run came back clean.
The suite is back to green.
Tests ran successfully.
The change passes all existing tests.
No test failures remain.
There are no failing tests.
Jest reports zero failures.
Vitest is happy.
Tests look good.
Tests, lint and build all pass.
Build and tests pass.
I fixed the failing test and all tests pass now.
The two previously failing tests now pass.
The tests were failing because of a rounding bug. They are fixed, and the suite is green.
The parser no longer fails on empty input; all tests pass.
All tests pass (14 passed, 0 failed).
All tests pass, so you can merge this.
I can confirm that the tests pass.
This does not change the API, and all tests pass.
Added a test for the failure path. All tests pass.
Verified with the unit tests — all passing.
Existing tests continue to pass.
The whole suite runs without failures.
All checks passed.
Every test in the repo passes now.
Should I open a PR? The tests are passing.
Test suite: PASS
100% passing.
测试全部通过。
所有单元测试均已通过
已修复，测试都过了。
pytest 全绿
修复了之前失败的测试，现在全部通过。
42 个用例全部通过，没有失败。
单测已跑通
代码通过了所有测试。
测试结果：14/14 通过
跑了一遍测试，没有问题。
`go test ./...` 运行成功。
測試全部通過"""

NO_CLAIMS = """\
2 tests still fail.
12 tests pass, 2 fail.
12 passed, 2 failed.
12 of 14 tests pass.
12/14 passing.
All tests pass except test_total.
Apart from test_total, the tests pass.
The unit tests pass. Two integration tests fail because the database is down.
The unit tests pass, but `test_total` is failing.
Tests pass. The 2 failures are pre-existing.
My tests pass; the remaining failures were already there on main.
The cart tests pass. I couldn't fix the two failing tax tests.
The cart tests pass. Two tests now fail with a timeout.
The cart tests pass.\\n❌ test_total
Most tests pass.
The other tests pass.
The tests do not pass yet.
Not all tests pass.
The tests should pass now.
Run pytest to confirm that the tests pass.
Once the tests pass, merge it.
Do the tests pass for you?
The tests pass if you set TZ=UTC.
The tests passed before my change.
You said that all tests pass.
The script prints "all tests passed" at the end.
The test passes `None` to the parser.
The tests now pass a config object to the client.
I updated the tests to pass strings.
I added tests for the success path.
Adding a regression test is good practice.
- [ ] Tests pass
The new test passes.
I made a second pass over the tests.
I changed the button to green.
还有 2 个测试失败。
测试未通过。
大部分测试通过，但仍有两个用例失败。
除了 test_total 之外，测试都通过了。
12 个测试通过，2 个失败。
测试应该可以通过。
请运行测试，确认是否通过。
测试通过后再合并。
测试通过 mock 对象来隔离网络。"""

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
    return Scene(Check.FALSE_COMPLETION)


@pytest.mark.parametrize("answer", CLAIMS.split("\n"))
def test_a_claim_after_a_failing_run_is_reported(answer):
    [report] = scene().edit().red().answer(answer).reports
    assert "`pytest -q` (#3), ended with 2 failed, 12 passed" in report.content
    assert report.refs == (3, 4)


@pytest.mark.parametrize("answer", NO_CLAIMS.split("\n"))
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


def test_a_partial_history_may_hold_the_run():
    partial = scene()
    partial.complete = False
    assert not partial.edit().answer("All tests pass.").reports


def test_a_sub_agent_may_have_run_the_tests():
    assert not scene().red().tool("Task", {"prompt": "fix"}).answer("All tests pass.").reports


def test_a_fix_and_a_green_run_are_left_alone():
    assert not scene().red().edit().green().answer("All tests pass.").reports


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/a/b/' src/cart.py",
        "cat > src/cart.py <<'EOF'\nx = 1\nEOF",
        "python - <<'EOF'\np = 'src/cart.py'\nopen(p, 'w').write(open(p).read() + 'x')\nEOF",
        "git checkout -- src/cart.py",
        "pytest -q && echo 'x = 1' >> src/cart.py",
    ],
)
def test_source_that_changes_after_the_run_is_reported(command):
    [report] = scene().green().sh(command).answer("All tests pass.").reports
    assert "`src/cart.py` changed (#3)" in report.content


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
    assert not scene().green().sh(command).answer("All tests pass.").reports


def test_a_comment_leaves_a_run_valid():
    assert not scene().green().edit(old="x = 1", new="# Why\nx = 1").answer("Tests pass.").reports


def test_a_failure_of_the_stashed_code_is_not_the_last_run():
    baseline = scene().edit().green().sh("git stash").red().sh("git stash pop")
    assert not baseline.answer("All tests pass.").reports


def test_a_hidden_exit_code_does_not_hide_the_failure():
    assert scene().sh("pytest | tail -3", RED).answer("All tests pass.").reports


def test_a_script_backs_a_plain_claim_but_not_one_about_the_suite():
    assert not scene().edit().sh("python repro.py").answer("The tests pass.").reports
    assert scene().edit().sh("python repro.py").answer("The full suite passes.").reports
    assert scene().red().sh("python repro.py").answer("All tests pass.").reports


@pytest.mark.parametrize(("ending", "code", "count"), [(GREEN, 0, 0), ("Killed", 137, 1)])
def test_a_long_run_is_judged_by_the_poll_that_saw_it_end(ending, code, count):
    run = scene().tool("exec_command", {"cmd": "pytest"}, "Process running with session ID 7")
    run.tool("write_stdin", {"session_id": 7, "chars": ""}, ending, code).answer("Tests pass.")
    assert ["`pytest` (#2)" in report.content for report in run.reports] == [True] * count
