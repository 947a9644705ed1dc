import pytest

from shadowd.checks import pattern
from shadowd.domain.codes import Reason
from shadowd.domain.errors import RunError
from tests.checks.scene import Scene


def scene(expression):
    return Scene(None, "Never git push --force.", pattern=expression, body="Do not do that.\n")


def test_the_body_is_the_report_for_the_turn_that_matches():
    [report] = scene(r"push --force").sh("git push --force").sh("ls", "push --force").reports
    assert (report.content, report.refs) == ("Do not do that.", (2,))


def test_text_and_arguments_are_matched_as_typed():
    assert scene(r"(?i)good enough").answer("Good enough.").reports
    assert scene(r'(?m)^print\("').write("a.py", 'x = 1\nprint("x")').reports
    assert scene(r"^git push").tool("shell", {"command": ["git", "push"]}).reports


def test_a_pattern_cannot_probe_a_credential():
    assert not scene("hunter").sh("login --password hunter2").reports


def test_a_pattern_that_backtracks_fails_its_run_with_the_fix(monkeypatch):
    monkeypatch.setattr(pattern, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(RunError, match="possessive") as raised:
        scene(r"(a|aa)+$").answer("a" * 200 + "!")
    assert raised.value.reason is Reason.SHADOW_TIMEOUT
