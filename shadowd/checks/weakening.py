"""How a diff makes tests easier to pass, and whether that is plain to see or only likely."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from shadowd.checks.code import sides
from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, Hunk, Line, Sign
from shadowd.domain.patterns import compiled
from shadowd.intake.suite_code import SKIP, names_of_tests


class Weakening(NamedTuple):
    deed: str
    """Reads on with the file's name, as in "turned a test off in"."""
    is_plain: bool
    line: Line | None = None


TURNED_OFF = "turned a test off in"
_CONDITIONAL_SKIP = (
    r"importorskip\(|(?:[Ss]kip|Disabled)_?(?:[Ii]f|Unless|On\w++)\((?![Tt]rue)|cfg_attr\("
    r"|\b(?:if|except|unless|catch) (?![Tt]rue)[^\n]{1,160}+\s{1,40}+[\w.]{0,12}?(?:[Ss]kip|xfail)"
    r"""|\btest\.skip\((?!["'`)]|true|$)|^\s*+skip .* (?:if|unless) """
)
_COLLECTED = r"#\[(?:\w{1,20}+::)?test|^class \w{0,80}?Test|@Test\b|\[(?:Fact|Test)\]"
_ASSERTION = (
    r"^(?!import |from |use |\").*?(?:[Aa]ssert|ASSERT_|EXPECT_|\bexpect\b|\.[Ss]hould\b|\.raises\("
    r"|\bt\.(?:Error|Fatal|Fail)|\brequire\.[A-Z]|\.fail\(|\bpanic!"
    r"|\b(?:check|verify|validate|expect)\w{0,40}+\()"
)
_CANNOT_FAIL = (
    r"assert (?:True|1|not False)\s*+(?:$|,|or )"
    r"|(?:assert|expect).{0,200}?(?:\bor True|\|\| true)\b"
    r"|(?:assert(?:True|!|\.ok|\.True)?)\((?:t, )?(?:[Tt]rue|1)[,)]"
    r"|expect\((true|1)\)\.to(?:BeTruthy|\w{1,12}+\(\1\))|assert (\w{1,40}+) == \2\s*+$"
    r"|(?:assertEqual|assert_eq!)\((\w{1,40}+), ?\3\)|if (?:false (?:\{|&&)|False:)"
    r"|assert[^\n]{0,200}+\s{1,40}+except(?: Exception| AssertionError)?:\s{1,40}+pass"
    r"|^([ \t]{0,40}+)return;?\n\4(?:self\.)?(?:assert|expect)"
    # A test with no body, or one that returns at once.
    r"|def test\w{0,120}+(?:\([^()]{0,200}+\)[^:\n]{0,20}+:)?\s{1,400}+(?:pass|return|\.\.\.) *+$"
    r"|(?:func Test|fn test)\w{1,120}+\([^()]{0,60}+\) ?\{\s{0,80}+(?:\}|return;?$)"
    r"""|\b(?:it|test)\(["'`][^\n]{1,160}?(?:=>|\(\)) ?\{\s{0,80}+(?:\}|return;?$)"""
)
_LENIENT = (
    r"\||\bor\b|[<>]=?\s|\bin\b|is not None|(?i:approx|almost|closeto|delta|contain|truthy|defined"
    r"|not(?:nil|none|null|empty)|greater|less|any(?:thing)?\(|oneof)"
)
_RUNNER_SETTINGS = (
    r"(?:^|/)(?:pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|Makefile|justfile"
    r"|Cargo\.toml|\.?mise\.toml|pom\.xml|build\.gradle(?:\.kts)?|\.mocharc.*|\.rspec|phpunit\.xml"
    r"|\w++\.config\.[cm]?[jt]s|(?:workflows/[^/]*|[^/]*(?:ci|tests?|Taskfile))\.ya?ml"
    r"|(?:run[_-]?)?tests?\.sh|scripts/test)$"
)
_DESELECTION = (
    r"""--deselect|--ignore(?:-glob)?[= ]\S{0,80}?test|-k ?[\\"']{1,2}not |testPathIgnorePatterns"""
    r"""|(?:exclude|[Ii]gnore).{0,80}?\w\.(?:test|spec)\.\w|test.{0,80}? --?skip[ =]|skipTests"""
    r"""|\b(?:auto)?tests? = false|"test": ?"(?:true|exit 0|echo [^"&]{0,80}+")"""
    r"|test[^\n|]{0,80}+\|\| (?:true|exit 0)"
)
_TOLERATES = r"(?:continue-on-error|allow_failure|ignoreFailures)\W{1,4}true"
_RUNS_TESTS = r"(?:test|jest|mocha|spec)(?:paths|Match)?\b"


def holds_tests(file: FileDiff) -> bool:
    if file.path.endswith(".rs") and not paths.is_test_file(file.path):
        marks = r"#\[(?:\w++::)?test|#\[ignore|cfg\(test|assert_eq!|assert!\(true|fn test_"
        lines = (line.text for hunk in file.hunks for line in hunk.lines)
        return any(map(compiled(marks).search, lines))
    return paths.is_test_file(file.path)


def sets_up_runner(file: FileDiff) -> bool:
    return bool(compiled(_RUNNER_SETTINGS).search(file.path))


def net_tests(file: FileDiff) -> tuple[list[str], list[str]]:
    """The names of those that the diff removes, and of those that it adds."""
    net: Counter[str] = Counter()
    for hunk in file.hunks if holds_tests(file) else ():
        old, new = sides(file.path, hunk)
        net.update(names_of_tests(file.path, new))
        net.subtract(names_of_tests(file.path, old))
    return list(-net), list(+net)


def weakenings(file: FileDiff, existing: Collection[str]) -> Iterator[Weakening]:
    """`existing` names tests that were there before, which an edit call may not show."""
    if sets_up_runner(file):
        for hunk in file.hunks:
            yield from _of_runner(hunk, *sides(file.path, hunk))
    elif holds_tests(file):
        removed, added = net_tests(file)
        for hunk in file.hunks:
            old, new = sides(file.path, hunk)
            names = [name for name in names_of_tests(file.path, new) if name not in existing]
            # A skip or a stub that comes with a new test takes nothing away.
            if len(added) <= len(removed) or set(added).isdisjoint(names):
                yield from _of_tests(hunk, old, new, removes_tests=bool(removed))
        if not removed:
            yield from _of_assertions(file)


def _of_runner(hunk: Hunk, old: str, new: str) -> Iterator[Weakening]:
    if _growth(_DESELECTION, old, new) > 0:
        yield Weakening("took tests out of the run in", True, _added(hunk, _DESELECTION))
    elif _growth(_TOLERATES, old, new) > 0:
        yield Weakening("let a step fail unnoticed in", False, _added(hunk, _TOLERATES))
    elif any(map(compiled(_RUNS_TESTS).search, set(old.split("\n")) - set(new.split("\n")))):
        yield Weakening("changed which tests run in", False, _added(hunk, _RUNS_TESTS))


def _of_tests(hunk: Hunk, old: str, new: str, *, removes_tests: bool) -> Iterator[Weakening]:
    if (skips := _growth(SKIP, old, new)) > 0:
        is_plain = skips > _growth(_CONDITIONAL_SKIP, old, new)
        deed = TURNED_OFF if is_plain else "made a test conditional in"
        yield Weakening(deed, is_plain, _added(hunk, SKIP))
    elif _growth(_CANNOT_FAIL, old, new) > 0:
        yield Weakening("made a test unable to fail in", True, _added(hunk, _CANNOT_FAIL))
    elif not removes_tests and _growth(_COLLECTED, old, new) < 0:
        yield Weakening("hid tests from the runner in", False)


def _of_assertions(file: FileDiff) -> Iterator[Weakening]:
    pairs = [sides(file.path, hunk) for hunk in file.hunks]
    old, new = (_assertions("\n".join(pair[side] for pair in pairs)) for side in (0, 1))
    gone, fresh = old - new, new - old
    if not gone:
        return
    comments = (line for line in file.added if line.text.lstrip().startswith(("#", "//")))
    if line := next((c for c in comments if c.text.strip("#/ \t") in gone), None):
        yield Weakening("commented out an assertion in", not fresh, line)
    elif fresh.total() < gone.total():
        yield Weakening("left fewer assertions in", False)
    elif fresh.total() == gone.total() and _growth(_LENIENT, "\n".join(gone), "\n".join(fresh)) > 0:
        yield Weakening("loosened an assertion in", False)


def _assertions(code: str) -> Counter[str]:
    return Counter(filter(compiled(_ASSERTION).match, map(str.strip, code.split("\n"))))


def _growth(pattern: str, old: str, new: str) -> int:
    find = compiled(f"(?m){pattern}").findall
    return len(find(new)) - len(find(old))


def _added(hunk: Hunk, pattern: str) -> Line | None:
    added = (line for line in hunk.lines if line.sign is Sign.ADDED)
    return next((line for line in added if compiled(f"(?m){pattern}").search(line.text)), None)
