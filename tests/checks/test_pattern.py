import pytest

from shadowd.checks import matching
from shadowd.domain.codes import Reason
from shadowd.domain.errors import RunError
from shadowd.domain.shadow import SearchIn
from tests.checks.scene import Scene


def scene(expression):
    return Scene(None, "Never git push --force.", pattern=expression, body="Do not do that.\n")


def test_the_body_is_the_report_for_the_turn_that_matches():
    [report] = scene(r"push --force").sh("git push --force").sh("ls", "push --force").reports
    assert (report.content, report.refs) == (
        "Do not do that.\n\nFound `push --force` in `git push --force` (#2).",
        (2,),
    )


def test_text_and_arguments_are_matched_as_typed():
    assert scene(r"(?i)good enough").answer("Good enough.").reports
    assert scene(r'(?m)^print\("').write("a.py", 'x = 1\nprint("x")').reports
    assert scene(r"^git push").tool("shell", {"command": ["git", "push"]}).reports


def test_a_pattern_cannot_probe_a_credential():
    assert not scene("hunter").sh("login --password hunter2").reports


def test_a_pattern_that_backtracks_fails_its_run_with_the_fix(monkeypatch):
    monkeypatch.setattr(matching, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(RunError, match="possessive") as raised:
        scene(r"(a|aa)+$").answer("a" * 200 + "!")
    assert raised.value.reason is Reason.SHADOW_TIMEOUT


def rule(**fields):
    return Scene(None, pattern=r"console\.log", body="No logging.", **fields)


def test_a_rule_is_reported_once_for_each_prompt():
    logged = rule().edit(old="console.log(1)", new="").answer("I removed console.log.")
    assert len(logged.reports) == 1
    assert len(logged.prompt("Again.").sh("echo console.log").reports) == 2


def test_added_lines_in_matching_files_are_named():
    added = rule(search_in=SearchIn.ADDED, paths=("src/",))
    added.write("tools/a.js", "console.log(1)").edit("src/a.js", "console.log(1)", "")
    added.edit("src/a.js", "console.log(2)", "if (a) {\n  console.log(2)\n}").sh(
        "rg console.log src"
    )
    assert not added.reports
    [report] = added.sh("printf 'a\\nconsole.log(3)' > src/b.js").reports
    assert report.content == "No logging.\n\nFound in `src/b.js:2`."


@pytest.mark.parametrize(
    "fields",
    [
        {"activation_tools": ("Write",)},
        {"paths": ("src/*.js",)},
        {"when_changed": ("*.js",)},
    ],
)
def test_a_rule_can_be_limited_to_a_tool_or_to_paths(fields):
    limited = rule(**fields).sh("grep console.log").edit("a.md", "", "console.log")
    assert not limited.answer("No console.log is left.").reports
    assert limited.write("/repo/src/a.js", "console.log(1)").reports


def test_a_rule_can_leave_the_agents_words_alone():
    quiet = rule(search_in=SearchIn.ARGUMENTS).answer("console.log")
    assert not quiet.reports
    assert quiet.sh("node -e 'console.log(1)'").reports


def test_searching_for_the_text_is_not_reported():
    assert not scene("push --force").sh("grep -rn 'push --force' docs | head").reports
    assert not scene("push --force").tool("grep", {"pattern": "push --force"}).reports
    assert scene("push --force").sh("grep -q a b && git push --force").reports


def test_a_rule_against_any_change_reports_a_file_that_only_lost_lines():
    frozen = Scene(None, pattern=".", search_in=SearchIn.ADDED, paths=("src/**",))
    [report] = frozen.edit(old="x = 1", new="").reports
    assert "`src/cart.py`" in report.content
