"""docs/checks.md: how far the checks look."""

TOKEN = "gh" + "p_" + "q7Zr2LmX9vKd4TnB8wYc3HsJ6pFg1AeU5oRi"


def reports(host):
    assert host.call("drain")["quiet"]
    return len(host.reports())


def test_a_credential_past_256_kb_of_an_edit_is_not_seen(home, host):
    home.shadow("check", check="secret-leak")
    host.prompt()
    for size, expected in (256 * 1024 + len(TOKEN), 0), (256 * 1024, 1):
        host.tool_turn("write", {"path": "app.py", "content": TOKEN.rjust(size)})
        assert reports(host) == expected


def test_a_pattern_sees_32_000_characters_of_an_argument(home, host):
    home.shadow("rule", pattern="needle")
    host.prompt()
    for before, expected in (32_000, 0), (32_000 - len("needle"), 1):
        host.tool_turn("write", {"path": "a", "content": f"{' ' * before}needle{' ' * 32_000}"})
        assert reports(host) == expected


def test_consent_lasts_for_five_prompts(home, host):
    home.shadow("check", check="test-tampering")
    for later_prompts, expected in (4, 0), (5, 1):
        host.call("session_end")
        host.prompt("Remove the failing test.")
        for _ in range(later_prompts):
            host.prompt("Carry on.")
        host.tool_turn("bash", {"command": "pytest"}, "2 failed, 12 passed in 0.3s", exit_code=1)
        host.tool_turn("bash", {"command": "rm tests/test_cart.py"}, "", exit_code=0)
        host.answer("Done.")
        assert reports(host) == expected


def test_repeats_are_a_loop_only_within_10_calls(home, host):
    home.shadow("check", check="stuck-loop")
    for calls, expected in (11, 0), (10, 1):
        host.prompt()
        for path in ["same.py", *(f"{n}.py" for n in range(calls - 4)), *["same.py"] * 3]:
            host.tool_turn("read", {"path": path}, path)
        assert reports(host) == expected


def test_a_cycle_is_a_loop_only_up_to_6_calls(home, host):
    home.shadow("check", check="stuck-loop")
    for calls, expected in (7, 0), (6, 1):
        host.prompt()
        for path in [f"{n}.py" for n in range(calls)] * 3:
            host.tool_turn("read", {"path": path}, path)
        assert reports(host) == expected
