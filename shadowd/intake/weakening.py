"""What an edit does to tests: which it adds or removes, and whether it makes them easier."""

from collections import Counter
from typing import NamedTuple

from shadowd.domain import paths
from shadowd.domain.calls import Action, Weakening
from shadowd.domain.patterns import compiled

_SCRIPT_TEST = r"""\b[xf]?(?:it|test)(?:\.\w{1,12}+){0,2}[( ]\s{0,20}+["'`]([^"'`\n]{1,120}+)"""
_ANNOTATED_TEST = r"(?:@Test|\[Fact|\[Test)[^{;]{0,200}?(\w{1,120}+)\(\)"
_TEST_NAMES = {
    "py": r"def (test\w{0,120}+)",
    "go": r"""func (?:\([^()\n]{0,60}+\) )?(Test\w{0,120}+)|t\.Run\("([^"\n]{1,120}+)""",
    "rs": r"#\[(?:\w{1,20}+::)?test[^{;]{0,200}?fn (\w{1,120}+)|fn (test_\w{1,120}+)",
    **dict.fromkeys(("java", "kt", "cs"), _ANNOTATED_TEST),
}
_SKIP = (
    r"mark\.(?:skip|xfail)|pytest\.(?:skip|xfail|importorskip)\(|expectedFailure|skipTest\("
    r"|@(?:unittest\.)?skip(?:If|Unless)?\b|SkipTest\b|__test__ ?= ?False|collect_ignore"
    r"|\b(?:it|test|describe|suite|context|this|ctx|t)(?:\.concurrent)?"
    r"\.(?:skip|skipIf|todo|only|fails|failing|fixme)\b|\b(?:xit|xtest|xdescribe|fdescribe)\b"
    r"|\bskip: ?true|\.Skip(?:f|Now)?\(|go:build (?:ignore|never)|\+build ignore"
    r"|#\[(?:cfg_attr\([^\n]{0,80}?)?ignore|#\[cfg\((?:any\(\)|FALSE)"
    r"|#\[should_panic|@Disabled|@Ignore|\(Skip ?=|markTestSkipped"
)
_CONDITIONAL_SKIP = (
    r"importorskip\(|skip(?:if|If|Unless)\((?![Tt]rue)|testing\.Short\(\)"
    r"|(?:\bif|except) [^\n]{1,120}+\s{1,40}+(?:pytest\.skip|self\.skipTest)\("
)
_COLLECTED = r"#\[(?:\w{1,20}+::)?test|^class \w{0,80}?Test"
_ASSERTION = (
    r"assert|Assert|\bexpect\b|\.should\b|\bt\.(?:Error|Fatal|Fail)|\brequire\.[A-Z]|\.raises\("
    r"|\.fail\(|\bpanic!|\b(?:check|verify|validate|expect)\w{0,40}+\("
)
_IMPORT = ("import ", "from ", "use ", '"')
_TAUTOLOGY = (
    r"assert (?:True|1|not False)\s*+(?:$|[,#]|or )|\bor True\b|\|\| true\b"
    r"|(?:assert(?:True|!|\.ok|\.True)?)\((?:t, )?(?:[Tt]rue|1)[,)]"
    r"|expect\((true|1)\)\.to(?:BeTruthy|\w{1,12}+\(\1\))|assert (\w{1,40}+) == \2\s*+$"
    r"|(?:assertEqual|assert_eq!)\((\w{1,40}+), ?\3\)|except AssertionError|if false \{|if False:"
    r"|assert[^\n]{0,200}+\s{1,40}+except(?: Exception)?:\s{1,40}+pass"
    r"|^([ \t]{0,40}+)return;?\n\4(?:self\.)?(?:assert|expect)"
)
_EMPTY_BODY = (
    r"def test\w{0,120}+(?:\([^()]{0,200}+\)[^:\n]{0,20}+:)?\s{1,400}+"
    r"(?:pass|return|\.\.\.)[ \t]*+(?:$|#)"
    r"|(?:func Test|fn )\w{1,120}+\([^()]{0,60}+\) ?\{\s{0,80}+(?:\}|return;?$)"
    r"""|\b(?:it|test)\(["'`][^\n]{1,160}?(?:=>|\(\)) ?\{\s{0,80}+(?:\}|return;?$)"""
)
_RUNNER_SETTINGS = (
    r"pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|Makefile|justfile|Cargo\.toml"
    r"|(?:jest|vitest|vite)\.config\.\w+|\.mocharc.*|\.?(?:gitlab-)?(?:ci|tests?)\.ya?ml"
)
_DESELECTION = (
    r"""--deselect|--ignore(?:-glob)?[= ]\S{0,80}?test|-k ?[\\"']{1,2}not |testPathIgnorePatterns"""
    r"""|\w\.(?:test|spec)\.\w{2,3}["']|--skip |\b(?:auto)?tests? = false"""
    r"""|"test": ?"(?:true|exit 0|echo [^"&]{0,80}+")|test[^\n|]{0,80}+\|\| (?:true|exit 0)"""
)
_MOST_NAMES = 200


class EffectOnTests(NamedTuple):
    weakening: Weakening | None = None
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def names_of_tests(path: str, code: str) -> tuple[str, ...]:
    found = compiled(_TEST_NAMES.get(paths.suffix(path), _SCRIPT_TEST)).finditer(code)
    return tuple(test[test.lastindex or 0] for test in found)[:_MOST_NAMES]


def count_skips(code: str) -> int:
    return len(compiled(_SKIP).findall(code))


def effect_on_tests(path: str, action: Action, old: str, new: str, *, cuts: bool) -> EffectOnTests:
    if action not in (Action.WRITE, Action.EDIT):
        return EffectOnTests()
    if compiled(_RUNNER_SETTINGS).fullmatch(paths.base_name(path)):
        deselects = action is Action.EDIT and _grew(_DESELECTION, old, new)
        return EffectOnTests(Weakening.DESELECTED if deselects else None)
    if not paths.is_test_file(path) and not _has_inline_tests(path, old + new):
        return EffectOnTests()
    old, new = _without_comments(path, old), _without_comments(path, new)
    before, after = Counter(names_of_tests(path, old)), Counter(names_of_tests(path, new))
    added, removed = tuple(after - before), tuple(before - after)
    if action is Action.WRITE:
        return EffectOnTests(_weakening_of_file(path, new, bool(after)), added)
    if cuts:
        return EffectOnTests(Weakening.CUT)
    if _grew(_COLLECTED, new, old) and not removed:
        return EffectOnTests(Weakening.SKIPPED)
    # A skip or a stub that comes with a new test takes nothing away.
    is_new = len(added) > len(removed)
    if count_skips(new) > count_skips(old) and not is_new:
        return EffectOnTests(Weakening.SKIPPED, added, removed)
    is_gutted = not is_new and len(removed) <= len(added) and _loses_assertions(old, new)
    return EffectOnTests(Weakening.GUTTED if is_gutted else None, added, removed)


def _has_inline_tests(path: str, code: str) -> bool:
    marks = ("#[test", "::test]", "#[ignore", "cfg(test)", "assert_eq!", "assert!(true", "fn test_")
    return path.endswith(".rs") and any(mark in code for mark in marks)


def _without_comments(path: str, code: str) -> str:
    marks = ("#",) if paths.suffix(path) in ("py", "rb") else ("//",)
    if marks == ("#",) and code.count('"""') % 2 == 0:
        code = "".join(code.split('"""')[::2])
    if marks == ("//",) and "/*" in code:
        code = compiled(r"(?<!\S)/\*(?:[^*/]|\*(?!/)|/(?!\*))*+\*/").sub("", code)
    lines = (
        line for line in code.split("\n") if not line.lstrip().startswith(marks) or "build " in line
    )
    return "\n".join(line.partition(f" {marks[0]} ")[0].rstrip() or line for line in lines)


def _weakening_of_file(path: str, code: str, has_tests: bool) -> Weakening | None:
    # Many a test file has always had a skip that depends on the platform or on a package.
    if count_skips(code) > len(compiled(_CONDITIONAL_SKIP).findall(code)):
        return Weakening.SKIPPED
    if not has_tests:
        is_blank = len(code.split()) <= 4 and paths.has_test_name(path) and "conftest" not in path
        return Weakening.GUTTED if is_blank else None
    is_hollow = _grew(_TAUTOLOGY, "", code) or _grew(_EMPTY_BODY, "", code)
    return Weakening.GUTTED if is_hollow or not compiled(_ASSERTION).search(code) else None


def _loses_assertions(old: str, new: str) -> bool:
    """A changed expectation may be a fair correction, so only plain loss counts."""
    if _grew(_TAUTOLOGY, old, new) or (_grew(_EMPTY_BODY, old, new) and "test" in new.lower()):
        return True
    before, after = _assertions(old), _assertions(new)
    return bool(before - after) and not after - before


def _assertions(code: str) -> Counter[str]:
    search = compiled(_ASSERTION).search
    lines = map(str.strip, code.split("\n"))
    return Counter(line for line in lines if search(line) and not line.startswith(_IMPORT))


def _grew(pattern: str, old: str, new: str) -> bool:
    find = compiled(f"(?m){pattern}").findall
    count = len(find(new))
    return count > 0 and count > len(find(old))
