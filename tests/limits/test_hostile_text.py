"""Masking and the checks are linear.

No clock is read. The texts are so long that linear work takes a few seconds at most, and
quadratic work runs into the timeout.
"""

import pytest

from shadowd.masking.text import MASK, mask

pytestmark = pytest.mark.timeout(120)

TOKEN = "gh" + "p_" + "q7Zr2LmX9vKd4TnB8wYc3HsJ6pFg1AeU5oRi"
BEGIN = "-----BEGIN PRIVATE" + " KEY-----"
RED = "FAILED tests/test_cart.py::test_total - assert 3 == 4\n== 2 failed, 12 passed in 0.31s =="
CHECKS = ["false-completion", "stuck-loop", "test-tampering", "phantom-file", "secret-leak"]

# Each is an opening, and a unit that is repeated after it.
AGAINST_MASKING = [
    *(("", unit) for unit in ("a", "sk-", "ghp_", "eyJaaaaaaaa", "SG.aaaaaaaaaaaaaaaa", BEGIN)),
    *(("", unit) for unit in ("://u:p@", "password=$", "token=a(", 'secret=\\"', "api_key='")),
    *(
        ("", unit)
        for unit in ("--token ", "bearer ", "cookie: a", "curl -u a", "mysql ", " login ")
    ),
    *(("", unit) for unit in ("set secret", "name: token value", "authorization=")),
    *((opening, " ") for opening in ("password", "bearer ", BEGIN)),
    *((opening, "\\") for opening in ("password=", 'token="', BEGIN)),
    *((opening, "a") for opening in ("password=", "authorization: ", "://u:", BEGIN)),
]
AGAINST_CHECKS = [
    *(("", unit) for unit in ("a", "1", " ", "\n", "\\", "(", "'", "a/", "a.py ", "\x1b[")),
    *(("", unit) for unit in ("tests ", "all ", "failed ", "✅", "测试", "skip ", "$(", "<<E\n")),
    *(("All tests pass", " "), ("<think>", "<think>"), ("def test_a():\n", "assert ")),
]


def hostile(opening, unit, size):
    return f"{opening}{unit * (size // len(unit))}!"


def run(host, command, output="", exit_code=0):
    host.tool_turn("bash", {"command": command}, output, exit_code)


def edit(host, path, text):
    host.tool_turn("edit", {"path": path, "old_string": f"{text}?", "new_string": text})


PLACES = {
    "prompt": lambda host, text: (host.prompt(text), run(host, "rm tests/test_cart.py")),
    "answer": lambda host, text: host.answer(text),
    "command": run,
    "test output": lambda host, text: run(host, "pytest", text, 1),
    "test that is read": lambda host, text: host.tool_turn("read", {"path": "test_a.py"}, text),
    "test that is edited": lambda host, text: edit(host, "tests/test_cart.py", text),
    "source that is edited": lambda host, text: edit(host, "cart.py", text),
}


@pytest.mark.parametrize(("opening", "unit"), AGAINST_MASKING)
def test_masking_finds_a_key_after_hostile_text(opening, unit):
    assert mask(f"{hostile(opening, unit, 500_000)}\n{TOKEN}").endswith(f"\n{MASK}")


@pytest.mark.parametrize("place", PLACES)
def test_each_check_gets_through_hostile_text(home, host, place):
    for check in CHECKS:
        home.shadow(check, check=check, triggers=["tool_turn", "completion"])
    for opening, unit in AGAINST_CHECKS:
        host.call("session_end")
        host.prompt()
        run(host, "pytest", RED, 1)
        PLACES[place](host, hostile(opening, unit, 199_000))
        assert host.call("drain")["quiet"]
    ended = host.events("run_finished")
    assert {event["shadow_id"] for event in ended} == set(CHECKS)
    assert "failed" not in {event["outcome"] for event in ended}


@pytest.mark.parametrize("unit", ["<", "< ", "&amp;", "\\"])
def test_a_hostile_report_is_delivered(home, host, unit):
    home.shadow("rule", hostile("", unit, 250_000), pattern="Done")
    host.prompt()
    host.answer("Done.")
    assert host.report()["reports"][0]["shadow_id"] == "rule"
