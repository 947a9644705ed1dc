"""Reads from the head and tail of a command's output how it ended, and its test counts."""

from collections import Counter
from collections.abc import Callable, Iterator
from zlib import crc32

from shadowd.domain.calls import SuiteTally
from shadowd.domain.text import compiled
from shadowd.intake.key_lines import TROUBLE, is_irrelevant, without_escapes
from shadowd.masking.text import mask
from shadowd.shell.syntax import unescape

_HEAD, _TAIL = 1500, 5000
_EDGE = 400
_EXIT_AT_HEAD = (
    r"(?:\n(?:Process exited with code |(?:Error: )?Exit code:? )|<returncode>|<exit_code>"
    r'|"(?:exit_code|returncode)": ?)(-?\d{1,10})\b'
)
_EXIT_AT_TAIL = (
    r"(?:Command (?:exited|finished|failed) with (?:exit )?code|\n[\[(]?[Ee]xit code:?"
    r'|"exit_code":) ?(-?\d{1,10})\b[^\n]{0,60}+\s*+$'
)
_ECHOED_EXIT = r"\n(?:[^\n]{0,40}?[:= ])?(\d{1,3})\W*+$"
_PENDING = (
    r"Process running with session|(?:running in|moved to) (?:the )?background|still running"
    r"|>running<"
)
_IN_PROGRESS = (
    r"\b(?:pending|queued|in.progress|waiting|not ready)\b"
    r"|(?:status|state|phase|\bis|still|^)\W{0,9}+"
    r"(?:running|starting|processing|building)\W*+(?:$|[,}\n])"
)
_MOST_NAMED = 40
_REFUSED = (
    r"doesn't want to proceed|interrupted by user|aborted by user|Command aborted|rejected by"
    r"|requires approval|requested permissions|[Pp]ermission to use|was blocked|user rejected"
)
# These phrases, such as "0 errors", mention failure but report none.
_ALL_CLEAR = (
    r"(?im)^.*(?:\(0 errors|\b0 remaining).*+|\b(?:0|no) (?:\w++ )?(?:fail|error|issue|problem)\w*+"
    r"|\b(?:fail|error)\w*+[:= ]++0\b"
)
_FINAL_SUCCESS = r"BUILD SUCCESS|\n\W*+(?i:all (?:\d++ )?(?:tests|checks) (?:have )?passed)"
# Output that ends with one of the phrases below is a failure, whatever counts came before.
_FINAL_FAILURE = (
    r"(?i:\b(?:build|compilation|tests?|task|command|checks?) fail(?:ed|ure)\b)"
    r"|\n *+Errors? ++[1-9]|npm (?:ERR!|error) |make(?:\[\d\])?: \*\*\*|ELIFECYCLE"
)
_ANY_FAILURE = (
    rf"{_FINAL_FAILURE}|\bFAIL(?:ED|URE)?\b"
    r"|(?<![\w.])[1-9]\d*+ (?i:errors?|issues?|problems?|failures?)\b"
    r"|\n(?:Traceback \(most recent|\w{0,30}Error: |\[?ERROR\b|panic: |\S+\.go:\d++:\d++: )"
    r"|(?:\n|: )(?:fatal )?error(?:\[\w++\]| [A-Z]++\d++)?: |error TS\d|Failed to compile"
    r"|: command not found|: No module named|' is not recognized as"
)
_NO_TESTS = (
    r"(?i)\bno tests? (?:ran|to run|match|files|(?:were |was )?(?:found|run|executed))"
    r"|\b(?:executed|ran|running|collected) 0 (?:tests|items)"
)
_FAILED_NAME = r"(?:FAIL(?:ED)?|ERROR):? (?:\S*::)?([Tt]est\w++)(?![./]\w++(?:/|::| -))"
_VOLATILE = r"\d[\d:.]{0,20}+ ?(?:m?s|seconds)\b|\d\d:\d\d:\d\d[.\d]*+"
_EXCERPT_LINES, _EXCERPT_WIDTH, _EXCERPT_WINDOW = 5, 200, 1 << 14


def window(text: str) -> str:
    """Returns the output's head and tail without colours, with a line break at each end."""
    if len(text) > _HEAD + _TAIL:
        text = f"{text[:_HEAD]}…\n…{text[-_TAIL:]}"
    if '"output":' in text[:_EDGE]:
        text = unescape(text.replace('"output":', "\n").replace("\\u001b", "\x1b"))
        text = text.replace('\n"', "\n").replace('\n "', "\n").replace('"}', "\n")
    text = without_escapes(text)
    if text.lstrip(" ").startswith(("1→", "1\t")):
        text = compiled(r"(?m)^ *+\d++[→\t]").sub("", text)  # A read tool numbered the lines.
    return "\n" + text.replace("\r\n", "\n").replace("\r", "\n").replace("</output>", "\n") + "\n"


def stated_exit_code(text: str) -> int | None:
    """Returns the exit code that the host wrote before or after the command's output."""
    head = "\n" + text[:_EDGE].partition("\nOutput:\n")[0]
    if "\nOutput:\n{" in text[:_EDGE] or "\nOutput:\n\n{" in text[:_EDGE]:
        head = "\n" + text[:_EDGE] if text.startswith("Script ") else head
    found = "code" in head and compiled(_EXIT_AT_HEAD).search(head)
    tail = text[-120:]
    found = found or ("code" in tail and compiled(_EXIT_AT_TAIL).search(tail))
    return int(found[1]) if found else None


def is_pending(text: str) -> bool:
    return bool(compiled(_PENDING).search(text, 0, _EDGE))


def is_in_progress(text: str) -> bool:
    return len(text) < 1000 and bool(compiled(_IN_PROGRESS).search(text.lower()))


def names_blamed(output: str) -> tuple[str, ...]:
    """Returns the source files and the failed tests that a `window` of output names."""
    # Suffixes are found first and then extended to file names, because `re` is fast on literals.
    endings = compiled(r"\.(?:py|[jt]sx?|m[jt]s|go|rs|rb|java|kt|cs|php)\b").finditer(output)
    starts = {(output[max(0, end.start() - 60) : end.start()], end[0]) for end in endings}
    names = {compiled(r"[^\w.-]").split(start)[-1] + end for start, end in starts}
    tests = dict.fromkeys(compiled(_FAILED_NAME).findall(output))
    return tuple(mask("\n".join([*sorted(names)[:_MOST_NAMED], *tests][: 2 * _MOST_NAMED])).split())


def job_of(text: str) -> str:
    """Returns the hashed id of a background command, to match it with the calls that poll it."""
    found = compiled(r"(?:session(?: ID)?|ID:) ([\w-]{1,80})").search(
        text[:_EDGE].rpartition("running")[2]
    )
    return digest(found[1]) if found else ""


def is_refusal(text: str) -> bool:
    return len(text) < 1000 and bool(compiled(_REFUSED).search(text))


def shows_failure(output: str, command: str, *, has_counts: bool) -> bool:
    """Says whether a `window` of output shows a failure, for when the exit code is hidden."""
    echoes = compiled(r"\$(?:\?|\{?PIPESTATUS|LASTEXITCODE)[^|;&\n]*+$").search(command[-80:])
    if echoes and (code := compiled(_ECHOED_EXIT).search(output[-80:])) and int(code[1]):
        return True
    output = _unresolved(output)
    # Passing tests can print errors too. So if there are test counts, only the end is searched.
    if has_counts:
        return bool(compiled(_FINAL_FAILURE).search(output[-300:]))
    return bool(compiled(_ANY_FAILURE).search(output))


def ends_badly(output: str) -> bool:
    """Says whether the output's last lines report an error, ignoring lines about passing tests."""
    last = _unresolved(output[-1000:]).rstrip().split("\n")[-3:]
    return any(compiled(TROUBLE).search(line) and not is_irrelevant(line) for line in last)


def _unresolved(output: str) -> str:
    """Drops everything up to a final success message, and phrases such as `0 errors`."""
    return compiled(_ALL_CLEAR).sub("", compiled(_FINAL_SUCCESS).split(output)[-1])


def shows_no_tests(output: str, tally: SuiteTally | None) -> bool:
    """Says whether the output shows that no test ran. For Go, every package must report that."""
    if tally and (tally.passed or tally.is_red):
        return False
    if "\nok " in output:
        return output.count("\nok ") == output.count("[no tests to run]")
    return tally is not None or bool(compiled(_NO_TESTS).search(output))


def fingerprint(text: str, *, ignores_numbers: bool) -> str:
    """Hashes an output without its timings, or with `ignores_numbers` without any number."""
    if text.startswith(("Chunk ID:", "Command: ", "Exit code:", "Wall time", "Script ")):
        text = text.partition("\nOutput:\n")[2] or text
    if len(text) > 1 << 17:
        text = f"{text[: 1 << 16]}{len(text) >> 10}{text[-(1 << 16) :]}"
    if text.startswith('{"chunk_id"', 0, 20):
        text = text.partition('"output":')[2]
    if not ignores_numbers:
        return digest(text[:-80] + compiled(_VOLATILE).sub("", text[-80:]))
    if "0x" in text:
        text = compiled(r"0x[0-9a-f]++").sub("", text)
    if "/tmp" in text:
        text = compiled(r"/tmp[\w/-]*+").sub("", text)
    return digest(text, b"0123456789.=")


def digest(text: str, without: bytes = b"") -> str:
    """Returns a cheap hash. Collisions are unlikely, since only a few hashes are compared."""
    data = text.encode(errors="replace")
    data = data.translate(None, without) if without else data
    return f"{len(data):x}-{crc32(data):x}"


def excerpt(text: str) -> str:
    """Returns the output's first and last lines, masked."""
    if len(text) <= 2 * _EXCERPT_WINDOW:
        lines = mask(text).strip().split("\n")
    else:
        # A line that is cut short may hold part of a credential, so it is left out.
        head = mask(text[:_EXCERPT_WINDOW]).split("\n")[:-1][:_EXCERPT_LINES]
        tail = mask(text[-_EXCERPT_WINDOW:]).rstrip().split("\n")[1:][-_EXCERPT_LINES:]
        lines = [*head, "[…]", *tail]
    if len(lines) > 2 * _EXCERPT_LINES + 1:
        lines = [*lines[:_EXCERPT_LINES], "[…]", *lines[-_EXCERPT_LINES:]]
    return "\n".join(
        line.rstrip() if len(line) <= _EXCERPT_WIDTH else f"{line[:_EXCERPT_WIDTH]}[…]"
        for line in lines
    )


_Counts = Iterator[tuple[str, int]]

_FIELDS = {
    **dict.fromkeys(("passed", "passing", "pass"), "passed"),
    **dict.fromkeys(("failed", "failing", "fail", "failure", "failures"), "failed"),
    **dict.fromkeys(("error", "errors", "exceptions"), "errors"),
    **dict.fromkeys(("skipped", "ignored", "pending", "skip"), "skipped"),
}
_N = r"\d{1,9}+"
# These lines list counts, such as "2 failed, 12 passed". Each pattern captures the list.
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
# Maven, dotnet and PHPUnit put the label first, as in "Failures: 2".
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
    """Returns the test counts in a `window` of output, if a known test runner printed any."""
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
    """Counts Go's results. Without `-v`, Go lists only packages and failed tests."""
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
    """Counts the failed tests one by one, as a lower bound for when the summary was cut off."""
    if "FAIL" in output or "ERROR: test" in output:
        yield from (("failed", 1) for _ in compiled(_FAILED_CASE).finditer(output))


def _with_total(named: dict[str, int]) -> _Counts:
    counts = {_FIELDS[word]: count for word, count in named.items() if word in _FIELDS}
    total = named.get("run", named.get("tests", 0))
    yield from ({"passed": max(0, total - sum(counts.values()))} | counts).items()


def _broken_suites(output: str) -> int:
    """Counts the test files that failed to load, which Jest and Vitest report as failed suites."""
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
