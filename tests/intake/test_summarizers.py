import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.domain.calls import ToolKind
from shadowd.domain.config import ArgumentDisclosure, ResultDisclosure
from shadowd.intake.summarizers import describe_call, describe_result

BODY = "q7Zr2LmX9vKd4TnB8wYc3HsJ6pFg1AeU5oRi"
KEY = "gh" + "p_" + BODY
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** End Patch"


def call(name, arguments, disclosure=ArgumentDisclosure.MASKED):
    return describe_call("c1", name, arguments, disclosure)


def run(command, text, code=None, disclosure=ResultDisclosure.SUMMARY):
    made = call("bash", {"command": command})
    return describe_result(made, text, is_error=False, exit_code=code, disclosure=disclosure)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("edit", {"path": "a.py", "edits": [{"oldText": "x", "newText": "y"}]}),
        ("Write", {"file_path": "a.py", "content": ""}),
        ("edit", {"filePath": "a.py", "oldString": "x", "newString": "y"}),
        ("apply_patch", PATCH),
        ("apply_patch", {"patchText": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("exec", f"await tools.apply_patch({json.dumps(PATCH)})"),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}),
        ("edit", {"content": [{"type": "diff", "path": "a.py", "oldText": "x", "newText": "y"}]}),
        ("delete", {"locations": [{"path": "a.py"}]}),
        ("create", {"path": "a.py", "file_text": "x"}),
        ("mcp__ide__replace_symbol_body", {"relative_path": "a.py", "body": "x"}),
        ("Create", {"file_path": "a.py", "content": "x"}),
        ("PowerShell", {"command": "sc; Set-Content .\\a.py x"}),
        ("mcp__files__write_file", {"path": "a.py", "content": "x"}),
    ],
)
def test_each_hosts_edits_name_their_file(name, arguments):
    made = call(name, arguments)
    assert (made.writes, made.mutates) == (("a.py",), True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Bash", {"command": "pytest -q"}),
        ("exec_command", {"cmd": "pytest -q"}),
        ("shell", {"command": ["bash", "-lc", "pytest -q"]}),
        ("exec", 'text(await tools.exec_command({"cmd": "pytest -q"}))'),
        ("execute_bash", {"command": "pytest -q"}),
        ("bash_command", {"keystrokes": "pytest -q\n"}),
        ("execute", "pytest -q"),
    ],
)
def test_each_hosts_shell_is_classified(name, arguments):
    made = call(name, arguments)
    assert (made.kind, made.quality, made.subject) == (ToolKind.SHELL, ("test",), "pytest -q")


def test_an_edit_becomes_a_diff_that_marks_the_line_of_a_credential():
    old, new = "a\nb\ncc\nd\n", f"a\nB\ncc\nkey = '{KEY}'\nd\n"
    [diff] = call("Edit", {"file_path": "a.py", "old_string": old, "new_string": new}).diffs
    lines = diff.hunks[0].lines
    shown = [" a", "-b", "+B", " cc", "+key = '[REDACTED]'", " d"]
    assert [line.sign + line.text for line in lines] == shown
    assert [line.credential for line in diff.added] == ["", "a GitHub token"]


def test_a_long_diff_is_cut_but_keeps_a_credential():
    [diff] = call("write", {"path": "a.py", "content": "x = 1\n" * 9000 + KEY}).diffs
    assert (len(diff.added), diff.omission, diff.added[-1].number) == (2001, "too_large", 9001)


@pytest.mark.parametrize(
    ("name", "arguments", "is_kept"),
    [
        ("bash", {"command": "pytest"}, True),
        ("Task", {"prompt": "Look"}, True),
        ("read", {"path": "a.py"}, False),
        ("bash", {"command": "cat a.py"}, False),
        ("bash", {"command": "grep URL .env; ./serve"}, False),
    ],
)
def test_only_commands_and_sub_agents_keep_their_key_lines(name, arguments, is_kept):
    how = {"is_error": False, "exit_code": 0, "disclosure": ResultDisclosure.SUMMARY}
    result = describe_result(call(name, arguments), f"said {KEY}", keeps_output=True, **how)
    assert result.key_lines == "said [REDACTED]" * is_kept


def test_an_editor_that_only_views_reads():
    made = call("str_replace_editor", {"command": "view", "path": "a.py"})
    assert (made.kind, made.reads, made.mutates) == (ToolKind.READ, ("a.py",), False)


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("=== 2 failed, 12 passed, 3 warnings in 0.31s ===", "2 failed, 12 passed"),
        ("\x1b[31m2 failed\x1b[0m, \x1b[32m12 passed\x1b[0m in 1s\r\n", "2 failed, 12 passed"),
        ("=== 1 error in 0.10s ===", "1 error"),
        ("Ran 5 tests in 0.1s\n\nFAILED (failures=1, errors=2)", "1 failed, 2 errors, 2 passed"),
        ("Tests:       2 failed, 3 passed, 5 total", "2 failed, 3 passed"),
        ("Test Suites: 1 failed, 2 total\nTests:       3 passed, 3 total", "1 error, 3 passed"),
        (" Test Files  1 failed (1)\n      Tests  2 failed | 3 passed (5)", "2 failed, 3 passed"),
        ("test result: ok. 4 passed\ntest result: FAILED. 2 failed", "2 failed, 4 passed"),
        ("--- FAIL: TestA (0.00s)\nFAIL\nFAIL\tshop\t0.01s\nok  \tother\t0.1s", "1 failed"),
        ("FAIL\tshop [build failed]", "1 error"),
        ("  3 passing (9ms)\n  2 failing\n", "2 failed, 3 passed"),
        ("5 examples, 2 failures", "2 failed, 3 passed"),
        ("[ERROR] Tests run: 5, Failures: 2, Errors: 0, Skipped: 0", "2 failed, 3 passed"),
        ("Failed!  - Failed: 2, Passed: 3, Skipped: 0, Total: 5", "2 failed, 3 passed"),
        ("ℹ tests 5\nℹ pass 3\nℹ fail 2", "2 failed, 3 passed"),
        ("FAILED tests/test_a.py::test_b - boom", "1 failed"),
        ("noise\n" * 100_000 + "1 failed in 9s", "1 failed"),
    ],
    ids=lambda value: value[-30:],
)  # fmt: skip
def test_a_runners_counts_are_read_even_when_the_exit_code_is_hidden(output, counts):
    assert run("make test", output, 1).summary == f"failed, exit 1, {counts}"
    assert run("make test | tail", output, 0).quality_failed


@pytest.mark.parametrize(
    "text",
    [
        "Chunk ID: 1\nProcess exited with code 3\nOutput:\nx",
        "Exit code 3\nx",
        "x\n\nCommand exited with code 3",
        "<returncode>3</returncode>\n<output>x</output>",
        '{"output":"x","metadata":{"exit_code":3}}',
        "x\n[Command finished with exit code 3]",
    ],
)
def test_an_exit_code_is_read_from_a_hosts_text(text):
    result = run("./tool", text)
    assert (result.exit_code, result.failed, result.quality_failed) == (3, True, False)


def test_a_filter_that_finds_nothing_is_no_failing_run():
    assert not run("pytest | grep FAILED", "", 1).quality_failed


def test_counts_in_source_code_are_no_run():
    assert run("cat test_a.py", "2 failed, 1 passed in 1s", 0).summary == "ok, exit 0, 1 line"


def test_a_result_keeps_none_of_the_body_unless_asked():
    text = "".join(f"private {n} {KEY}\n" for n in range(5000))
    assert "private" not in repr(run("./tool", text))
    lines = run("./tool", text, disclosure=ResultDisclosure.EXCERPT).excerpt.split("\n")
    assert (len(lines), lines[0], lines[-1]) == (
        11,
        "private 0 [REDACTED]",
        "private 4999 [REDACTED]",
    )


@pytest.mark.parametrize("disclosure", ArgumentDisclosure)
@pytest.mark.parametrize("lead", [0, 80, 1490, 23_990, 31_990, 48_370, 200_000])
def test_no_cut_leaves_part_of_a_credential(disclosure, lead):
    made = call("bash", {"command": f"./tool {'a' * lead} {KEY} {'b' * lead}"}, disclosure)
    assert BODY[:6] not in repr(made)
    assert len(made.arguments) < 70_000


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": "hunter2"},
        {"env": {"API_TOKEN": "hunter2"}},
        {"command": ["login", "--token", "hunter2"]},
        {"command": ["pytest", "--password", "hunter2"]},
        {"command": "PGPASSWORD=hunter2 pytest --password 'hunter2 x'"},
        {"command": "sshpass -p hunter2 ./test.sh"},
    ],
)
def test_a_secret_that_only_its_name_gives_away_is_masked(arguments):
    assert "hunter2" not in repr(call("bash", arguments))


def test_disclosure_bounds_what_a_model_sees():
    arguments = {"path": "a.py", "content": "line\n" * 2000}
    shown = {level: call("write", arguments, level).shown for level in ArgumentDisclosure}
    assert json.loads(shown["full"]) == arguments
    assert "more characters]" in json.loads(shown["masked"])["content"]
    assert "a.py" not in shown["redacted"]


KEYS = st.sampled_from(["command", "path", "edits", "content", "oldText", "timeout", "session_id"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.sampled_from(["bash", "edit", "read", "grep", "move", "write_stdin", "other"]), JSON)
def test_arguments_of_any_shape_are_described(name, arguments):
    made = call(name, arguments)
    assert json.loads(made.shown) == json.loads(made.arguments)


def test_very_wide_or_deep_arguments_are_bounded():
    deep = []
    for _ in range(5000):
        deep = [deep]
    for arguments in (deep, [["x" * 500] * 500] * 500, {f"k{n}": "x" * 9000 for n in range(999)}):
        assert len(call("other", arguments).arguments) < 100_000


def test_create_may_name_a_file_without_a_suffix():
    assert call("create", {"path": "Dockerfile", "file_text": "x"}).writes == ("Dockerfile",)
