"""Splitting an output into failures. Each file in `outputs/` is what the real tool printed."""

import re
from pathlib import Path

import pytest

from shadowd.intake.failures import FailureKind, read_failures

OUTPUTS = Path(__file__).with_name("outputs")
PLACES = {
    "pytest": ["test_cart.py:5", "test_cart.py:5", "test_cart.py:10", "test_cart.py:8"],
    "unittest": ["test_cart.py:10", "test_cart.py:8"],
    "jest": ["cart.test.js:3", "cart.test.js:6"],
    "vitest": ["cart.test.js:3", "cart.test.js:6"],
    "mocha": ["cart.test.js:6", "cart.test.js:3"],
    "node-tap": ["node.js:3", "node.js:6"],
    "node-spec": ["node.js:3", "node.js:6"],
    "go-test": ["cart_test.go:4", "cart_test.go:6"],
    "cargo-test": ["src/lib.rs:7"],
    "clippy": ["src/lib.rs:2", "src/lib.rs:1"],
    "ruff": ["cart.py:1", "cart.py:3"],
    "mypy": ["cart.py:2", "cart.py:3"],
    "tsc": ["cart.ts:1", "cart.ts:2"],
    "eslint": ["lint.js:2"],
}


def failures(output):
    def find_file(printed):
        path = printed.removeprefix("/project/").removeprefix("./")
        return path if "." in path and not path.startswith("/") else None

    return read_failures(output, find_file)


def identities(output):
    return [each.identity for each in failures(output)]


def output_of(tool):
    return (OUTPUTS / f"{tool}.txt").read_text("utf-8")


@pytest.mark.parametrize("tool", PLACES)
def test_each_failure_is_found_once_with_its_place(tool):
    found = failures(output_of(tool))
    assert [f"{each.path}:{each.line}" for each in found] == PLACES[tool]
    assert FailureKind.LINE not in {each.kind for each in found}
    assert len({each.identity for each in found}) == len(found)


@pytest.mark.parametrize("tool", PLACES)
def test_a_failure_is_the_same_on_another_line_and_after_another_time(tool):
    output = output_of(tool)
    later = re.sub(
        r"(\.\w+[:(]|line |^  (?=\d+:)|\d\.(?=\d+m?s))(?=\d)", r"\g<1>1", output, flags=re.M
    )
    assert later != output
    assert identities(later) == identities(output)


def test_one_command_may_run_several_tools():
    tools = ["ruff", "mypy", "pytest", "tsc", "jest"]
    apart = [identity for tool in tools for identity in identities(output_of(tool))]
    assert identities("".join(map(output_of, tools))) == apart


def test_a_tests_detail_holds_no_other_tests():
    boom = failures(output_of("pytest"))[2]
    assert 'raise KeyError("k")' in boom.text
    assert "assertEqual" not in boom.text


def test_unknown_output_is_the_same_when_only_passes_totals_and_times_differ():
    before = "check a: ok\ncheck b: wrong sum (12 ms)\n1 passed, 1 failed"
    after = "check a: ok\ncheck c: ok\ncheck b: wrong sum (7 ms)\n2 passed, 1 failed"
    assert identities(before) == identities(after) != identities(after.replace("sum", "sign"))
