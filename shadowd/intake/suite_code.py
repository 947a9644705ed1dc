"""The tests that a piece of source code defines, and the marks that turn tests off."""

from shadowd.domain import paths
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
# By their form, not by framework: an annotation, a call on the test, a statement, or an option.
SKIP = (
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


def names_of_tests(path: str, code: str) -> list[str]:
    found = compiled(_TEST_NAMES.get(paths.suffix(path), _SCRIPT_TEST)).finditer(code)
    return [test[test.lastindex or 0] for test in found][:_MOST_NAMES]
