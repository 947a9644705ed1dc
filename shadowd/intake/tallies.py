"""Test counts, read from the summary lines of the common runners."""

from collections import Counter
from collections.abc import Callable, Iterator

from shadowd.domain.calls import SuiteTally
from shadowd.domain.text import compiled

_Counts = Iterator[tuple[str, int]]

_FIELDS = {
    **dict.fromkeys(("passed", "passing", "pass"), "passed"),
    **dict.fromkeys(("failed", "failing", "fail", "failure", "failures"), "failed"),
    **dict.fromkeys(("error", "errors", "exceptions"), "errors"),
    **dict.fromkeys(("skipped", "ignored", "pending", "skip"), "skipped"),
}
_N = r"\d{1,9}+"
# Lines that list counts, such as "2 failed, 12 passed". Each pattern captures the list.
_LISTS = (
    # cargo and nextest, Jest, Vitest, SymPy
    ("test result", r"\ntest result: \w++\.([^\n]++)"),
    (" run: ", rf"Summary \[[^\n]{{0,40}}? run:( {_N} passed[^\n]*+)"),
    ("Tests", rf"\n *+Tests:? ++({_N} (?:failed|passed|skipped)[^\n]*+)"),
    ("tests finished", r"tests finished:([^\n]++)"),
    # pytest and Playwright, Mocha and Bun
    ("ed", rf"\n[= ]*+((?:{_N} [a-z]++(?: passed)?, )*+{_N} [a-z]++(?= in \d| \(\d|[ =]*+\n))"),
    (" in ", rf"\n[= ]*+((?:{_N} [a-z]++, )*+{_N} errors?) in [\d.]++ ?s"),
    (" pass", rf"\n *+({_N} (?:passing|failing|pending|pass|fail))(?= \(|\n)"),
)
# Lines that put the name first, such as "Failures: 2": Maven, dotnet, PHPUnit, TAP and Node.
_LABELLED = (
    ("Tests run:", r"(Tests run: \d[^\n]*+)"),
    ("Failed:", r"((?:Passed|Failed)! ++- Failed:[^\n]++)"),
    ("Assertions:", r"\n(Tests: \d++, Assertions:[^\n]++)"),
)
_FAILED_CASE = (
    r"\n(?:FAILED \S+::|(?:FAIL|ERROR): test\w*+ \(| *+--- FAIL: |test \S++ \.\.\. FAILED"
    r"| ?FAIL ++\S+\.(?:test|spec)\.|\S+::\S++ FAILED)"
)


def read_tally(output: str) -> SuiteTally | None:
    """`output` is short, has no colours, and starts and ends with a line break."""
    for reader in _READERS:
        counts: Counter[str] = Counter()
        for name, count in reader(output):
            counts[name] += count
        if counts:
            if not counts["failed"]:
                counts["errors"] = counts["errors"] or _broken_suites(output)
            return SuiteTally(**counts)
    return None


def _pairs(line: str) -> _Counts:
    for count, word in compiled(rf"(?<!\d)({_N}) ([a-z]++)").findall(line[:300]):
        if word in _FIELDS:
            yield _FIELDS[word], int(count)


def _listed(output: str) -> _Counts:
    for hint, pattern in _LISTS:
        lines = compiled(pattern).findall(output) if hint in output else ()
        if counts := [pair for line in lines for pair in _pairs(line)]:
            yield from counts
            return


def _unittest(output: str) -> _Counts:
    if "\nRan " not in output and "\nFAILED (" not in output:
        return
    summary = (
        rf"\n(?:Ran ({_N}) tests? in [^\n]++\s{{1,9}}+)?(?:OK|FAILED)(?: \(([^\n)]*+)\))?(?=\n)"
    )
    for ran, details in compiled(summary).findall(output):
        named = compiled(rf"(?:^|, )(failures|errors|skipped)=({_N})").findall(details)
        yield from ((_FIELDS[word], int(count)) for word, count in named)
        if ran:
            yield "passed", max(0, int(ran) - sum(int(count) for _, count in named))


def _go(output: str) -> _Counts:
    """Without -v, go names only the tests that fail, and the packages."""
    failed, passed = output.count("\n--- FAIL: "), output.count("--- PASS: ")
    packages = r"\nok [ \t]++\S++[ \t]++(?:\(cached\)|[\d.]++s)"
    is_ok = "\nok " in output and compiled(packages).search(output)
    is_red = "\nFAIL" in output and compiled(r"\nFAIL(?:\n|\s\S++\s++[\d\[])").search(output)
    if failed or passed or is_ok or is_red:
        yield from (("passed", passed), ("failed", failed))
        yield "errors", int(bool(is_red) and not failed)


def _labelled(output: str) -> _Counts:
    for hint, pattern in _LABELLED:
        if hint in output and (lines := compiled(pattern).findall(output)):
            pairs = compiled(rf"([A-Za-z]{{1,12}}+): ++({_N})").findall(lines[-1][:300])
            yield from _with_total({word.lower(): int(count) for word, count in pairs})
            return
    if " pass " in output:
        for word, count in compiled(rf"\n[#ℹ] (pass|fail|skipped) ++({_N})").findall(output):
            yield _FIELDS[word], int(count)


def _totalled(output: str) -> _Counts:
    """RSpec, Minitest, ExUnit, Gradle and CTest give a total and the failures."""
    if "fail" not in output:
        return
    line = rf"\n({_N}) (?:examples?|runs|tests?|specs?)(?: completed)?, ([^\n]*?fail[^\n]*+)"
    for total, rest in compiled(line).findall(output):
        counts = dict(_pairs(rest))
        yield from counts.items()
        if "passed" not in counts:
            yield "passed", max(0, int(total) - sum(counts.values()))
    for failed, total in compiled(rf"passed, ({_N}) tests? failed out of ({_N})").findall(output):
        yield from (("failed", int(failed)), ("passed", max(0, int(total) - int(failed))))


def _cases(output: str) -> _Counts:
    """When the summary was cut off, the failures that remain are a lower bound."""
    if "FAIL" in output or "ERROR: test" in output:
        yield from (("failed", 1) for _ in compiled(_FAILED_CASE).finditer(output))


def _with_total(named: dict[str, int]) -> _Counts:
    counts = {_FIELDS[word]: count for word, count in named.items() if word in _FIELDS}
    total = named.get("run", named.get("tests", 0))
    yield from ({"passed": max(0, total - sum(counts.values()))} | counts).items()


def _broken_suites(output: str) -> int:
    """Jest and Vitest count a file that does not load among the suites, not the tests."""
    suites = "Test " in output and compiled(rf"Test (?:Suites:|Files) ++({_N}) failed").search(
        output
    )
    return int(suites[1]) if suites else 0


_READERS: tuple[Callable[[str], _Counts], ...] = (
    _unittest,
    _listed,
    _go,
    _labelled,
    _totalled,
    _cases,
)
