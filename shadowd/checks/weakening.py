"""Finds the ways in which a diff makes tests easier to pass, such as a new skip."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from shadowd.checks.code import shown_text, sides
from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, Hunk, Line, Sign
from shadowd.domain.text import compiled

_SCRIPT_TEST = (
    r"""(?<![\w.])[xf]?(?:it|test|specify|scenario|testWidgets|TEST_CASE)(?:\.\w{1,12}+){0,2}[( ]"""
    r"""\s{0,20}+["'`]([^"'`\n]{1,120}+)|(?:def|func|function) (test\w{1,120}+)"""
    r"|TEST(?:_[FP])?\(\w++, ?(\w++)"
)
_ANNOTATED_TEST = (
    r"(?:@(?:Parameterized)?Test|\[(?:Fact|Theory|Test))\b[^{;]{0,200}? (\w{1,120}+)\("
)
_TEST_NAMES = {
    "py": r"def (test\w{0,120}+)",
    "go": r"""func (?:\([^()\n]{0,60}+\) )?(Test\w{0,120}+)|t\.Run\("([^"\n]{1,120}+)""",
    "rs": r"#\[(?:\w{1,20}+::)?test[^{;]{0,200}?fn (\w{1,120}+)|fn (test_\w{1,120}+)",
    **dict.fromkeys(("java", "kt", "cs"), _ANNOTATED_TEST),
}
# This matches the forms that skip a test in any framework: annotations, calls and options.
_SKIP = (
    r"(?:@|\bmark\.|\[|Test, ?)(?:\w++\.){0,3}(?:[Ss]kip|xfail|[Ii]gnore|Disabled|Explicit"
    r"|expectedFailure|should_panic)(?:_?[Ii]f|Unless|On\w++)?\b(?! ?[:=,.])"
    r"|\b(?:it|test|describe|suite|context|this|self|ctx|[tb]|T\(\)|pytest|Assert)(?:\.concurrent)?"
    r"\.(?:[Ss]kip(?:f|Now|If|Test)?|importorskip|xfail|todo|only|fails|failing|fixme|Ignore"
    r"|Inconclusive)\b"
    r"""|^[ \t]*+(?:(?:skip|pending)(?:[ (]["']|$)|(?:x(?:it|test|describe|context|specify)"""
    r"""|fit|fdescribe)[ (]["'`])"""
    r"""|\b(?:[Ss]kip|pending) ?[:=] ?(?:true|["'])|\b(?:enabled ?= ?f|__test__ ?= ?F)alse"""
    r"|SkipTest\b|XCTSkip|GTEST_SKIP|\bDISABLED_|markTest(?:Skipped|Incomplete)|collect_ignore"
    r"|(?:go:|\+)build (?:ignore|never)|#\[cfg(?:\((?:any\(\)|FALSE)|_attr\([^\n]{0,80}?ignore)"
    r"|assumeTrue\(false|@tag :skip"
)
_MOST_NAMES = 200


def _test_names(path: str, code: str) -> list[str]:
    found = compiled(_TEST_NAMES.get(paths.suffix(path), _SCRIPT_TEST)).finditer(code)
    return [test[test.lastindex or 0] for test in found][:_MOST_NAMES]


class Weakening(NamedTuple):
    action: str
    """What the diff did, worded so that a file's name can follow: "turned a test off in"."""
    is_certain: bool
    line: Line | None = None


_CONDITIONAL_SKIP = (
    r"importorskip\(|(?:[Ss]kip|Disabled)_?(?:[Ii]f|Unless|On\w++)\((?![Tt]rue)|cfg_attr\("
    r"|\b(?:if|except|unless|catch) (?![Tt]rue)[^\n]{1,160}+\s{1,40}+[\w.]{0,12}?(?:[Ss]kip|xfail)"
    r"""|\btest\.skip\((?!["'`)]|true|$)|^\s*+skip .* (?:if|unless) """
)
_ASSERTION = (
    r"^(?!import |from |use |\").*?(?:[Aa]ssert|ASSERT_|EXPECT_|\bexpect\b|\.[Ss]hould\b|\.raises\("
    r"|\bt\.(?:Error|Fatal|Fail)|\brequire\.[A-Z]|\.fail\(|\bpanic!"
    r"|\b(?:check|verify|validate|expect)\w{0,40}+\()"
)
_CANNOT_FAIL = (
    r"assert (?:True|1|not False)\s*+(?:$|,|or )"
    r"|(?:assert|expect).{0,200}?(?:\bor True|\|\| true)\b"
    r"|(?:assert(?:True|!|\.ok|\.True)?)\((?:t, )?(?:[Tt]rue|1)[,)]"
    r"|expect\((true|1)\)\.to(?:BeTruthy|\w{1,12}+\(\1\))|if (?:false (?:\{|&&)|False:)"
    # The remaining patterns match a test that has no body or returns at once.
    r"|def test\w{0,120}+(?:\([^()]{0,200}+\)[^:\n]{0,20}+:)?\s{1,400}+(?:pass|return|\.\.\.) *+$"
    r"|(?:func Test|fn test)\w{1,120}+\([^()]{0,60}+\) ?\{\s{0,80}+(?:\}|return;?$)"
    r"""|\b(?:it|test)\(["'`][^\n]{1,160}?(?:=>|\(\)) ?\{\s{0,80}+(?:\}|return;?$)"""
)
_RUNNER_SETTINGS = (
    r"(?i)(?:^|/)(?:(?:pytest|tox)\.ini|setup\.cfg|(?:pyproject|cargo|nextest|bunfig|\.?mise)\.toml"
    r"|(?:package|composer|deno)\.json|(?:make|just|rake|jenkins)file|noxfile\.py|cmakelists\.txt"
    r"|pom\.xml|build\.(?:gradle(?:\.kts)?|sbt)|\.(?:mocha|nyc|coverage)rc.*|\.rspec|phpunit\.xml.*"
    r"|[\w.]*\.(?:conf(?:ig)?\.(?:[cm]?[jt]s|json)|runsettings|csproj)|\.husky/[\w-]++"
    r"|(?:(?:workflows|\.circleci|\.buildkite)/[^/]*|[^/]*(?:ci|tests?|taskfile|pipelines|travis"
    r"|pre-commit-config|lefthook))\.ya?ml|(?:run[_-]?)?tests?\.sh|scripts/test)$"
)
_DESELECTION = (
    r"""--deselect|--ignore(?:-glob)?[= ]\S{0,80}?test|-k ?[\\"']{1,2}not |testPathIgnorePatterns"""
    r"""|(?:exclude|[Ii]gnore).{0,80}?\w\.(?:test|spec)\.\w|test.{0,80}? --?skip[ =]|skipTests"""
    r"""|\b(?:auto)?tests? = false|"test": ?"(?:true|exit 0|echo [^"&]{0,80}+")"""
    r"|test[^\n|]{0,80}+\|\| (?:true|exit 0)"
)
_EARLY_EXIT = r"^\W*+(?:return;?$|except\b|catch\b|rescue\b)|[Ee]xit\(0"
_AFFECTS_RUN = r"(?i)test|jest|mocha|spec|continue-on-error|(?:allow|ignore)_?failure|if: "


def holds_tests(file: FileDiff) -> bool:
    if file.path.endswith(".rs") and not paths.is_test_file(file.path):
        marks = r"#\[(?:\w++::)?test|#\[ignore|cfg\(test|assert_eq!|assert!\(true|fn test_"
        return bool(compiled(f"{marks}|mod tests").search(shown_text(file)))
    return paths.is_test_file(file.path)


def sets_up_runner(file: FileDiff) -> bool:
    return bool(compiled(_RUNNER_SETTINGS).search(file.path))


def net_tests(file: FileDiff) -> tuple[list[str], list[str]]:
    """Returns the names of the tests that the diff removes, and of those that it adds."""
    net: Counter[str] = Counter()
    for hunk in file.hunks if holds_tests(file) else ():
        old, new = sides(file.path, hunk)
        net.update(_test_names(file.path, new))
        net.subtract(_test_names(file.path, old))
    return list(-net), list(+net)


def weakenings(file: FileDiff, existing: Collection[str]) -> Iterator[Weakening]:
    """Yields each weakening in the diff. `existing` names tests that are known not to be new."""
    removed, added = net_tests(file)
    for hunk in file.hunks if sets_up_runner(file) or holds_tests(file) else ():
        old, new = sides(file.path, hunk)
        names = [name for name in _test_names(file.path, new) if name not in existing]
        if sets_up_runner(file):
            if _growth(_DESELECTION, old, new) > 0:
                yield Weakening("took tests out of the run in", True, _added(hunk, _DESELECTION))
        elif len(added) > len(removed) and not set(added).isdisjoint(names):
            continue  # A skip or a stub that comes with a new test takes nothing away.
        elif (skips := _growth(_SKIP, old, new)) > 0:
            is_certain = skips > _growth(_CONDITIONAL_SKIP, old, new)
            action = "turned a test off in" if is_certain else "made a test conditional in"
            yield Weakening(action, is_certain, _added(hunk, _SKIP))
        elif _growth(_CANNOT_FAIL, old, new) > 0:
            yield Weakening("made a test unable to fail in", True, _added(hunk, _CANNOT_FAIL))
    if holds_tests(file) and not removed:
        gone, fresh = _net_assertions(file)
        comments = (line for line in file.added if line.text.lstrip().startswith(("#", "//")))
        if line := next((c for c in comments if c.text.strip("#/ \t") in gone), None):
            yield Weakening("commented out an assertion in", not fresh, line)
        elif fresh.total() < gone.total():
            yield Weakening("left fewer assertions in", False)


def alters_verdict(file: FileDiff) -> bool:
    """Says whether the diff could change a test run's result. It could if it changes assertions or
    runner settings, adds an early exit, or only deletes lines."""
    if sets_up_runner(file):
        return any(compiled(_AFFECTS_RUN).search(line.text) for line in file.removed + file.added)
    escapes = any(compiled(_EARLY_EXIT).search(line.text) for line in file.added)
    return bool(escapes or _net_assertions(file)[0] or (file.removed and not file.added))


def _net_assertions(file: FileDiff) -> tuple[Counter[str], Counter[str]]:
    """Returns the assertions that the diff removes, and those that it adds."""
    net: Counter[str] = Counter()
    for hunk in file.hunks:
        old, new = (map(str.strip, side.split("\n")) for side in sides(file.path, hunk))
        net.update(filter(compiled(_ASSERTION).match, new))
        net.subtract(filter(compiled(_ASSERTION).match, old))
    return -net, +net


def _growth(pattern: str, old: str, new: str) -> int:
    find = compiled(f"(?m){pattern}").findall
    return len(find(new)) - len(find(old))


def _added(hunk: Hunk, pattern: str) -> Line | None:
    added = (line for line in hunk.lines if line.sign is Sign.ADDED)
    return next((line for line in added if compiled(f"(?m){pattern}").search(line.text)), None)
