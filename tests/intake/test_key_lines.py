import pytest

from shadowd.intake.key_lines import key_lines

BODY = "q7Zr2LmX9vKd4TnB8wYc3HsJ6pFg1AeU5oRi"
KEY = "gh" + "p_" + BODY
CHATTER = "".join(f"loading module number {n}\n" for n in range(300))
FAILURES = {
    "pytest": (
        "____ test_total ____\n\n    def test_total():\n>       assert total() == 4\n"
        "E       assert 3 == 4\n\ntests/test_cart.py:9: AssertionError",
        ["E       assert 3 == 4", "tests/test_cart.py:9"],
    ),
    "go": (
        "=== RUN   TestFailureIsLogged\n--- FAIL: TestTotal (0.00s)\n    cart_test.go:12: 3, not 4",
        ["--- FAIL: TestTotal", "cart_test.go:12: 3, not 4"],
    ),
    "jest": (
        "  ● cart › adds up\n\n    Expected: 4\n    Received: 3\n"
        "      at run (node_modules/jest/run.js:1:1)\n      at src/cart.test.ts:5:20",
        ["adds up", "Received: 3", "cart.test.ts:5:20"],
    ),
    "rustc": (
        "\x1b[31merror[E0308]\x1b[0m: mismatched types\n --> src/lib.rs:4:5",
        ["error[E0308]: mismatched types", "src/lib.rs:4:5"],
    ),
    "ruff": ("cart.py:1:8: F401 `os` imported but unused", ["cart.py:1:8: F401"]),
}


@pytest.mark.parametrize("tool", FAILURES)
def test_a_failure_in_the_middle_is_kept_with_its_place_and_the_end(tool):
    failure, wanted = FAILURES[tool]
    told = key_lines(f"{CHATTER}{failure}\n{CHATTER}1 failed, 9 passed\ndone\n", 600)
    assert len(told) <= 600
    assert all(line in told for line in [*wanted, "1 failed, 9 passed", "done"])
    assert "node_modules" not in told


def test_short_output_stays_whole_without_its_progress_bars():
    assert key_lines("a\r\n 10%|█  |\r 99%|███|\n..... [100%]\nb\n", 100) == "a\nb"


@pytest.mark.parametrize("limit", [0, 30, 200, 5000])
@pytest.mark.parametrize("lead", [0, 225, 40_000])
def test_no_cut_leaves_part_of_a_credential(limit, lead):
    pem = "-----BEGIN " + "PRIVATE KEY-----\n" + f"{BODY}{BODY}\n" * 9 + "-----END PRIVATE KEY-----"
    told = key_lines(f"{CHATTER}error {'a' * lead} {KEY}\n{pem}", limit)
    assert BODY[:6] not in told
    assert len(told) <= limit
