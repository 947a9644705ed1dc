"""Finds what an answer claims about tests, the build, lint and types, and what it admits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from shadowd.checks.history import sentences
from shadowd.domain.calls import Quality
from shadowd.domain.text import compiled

NO_FAILURES = (
    r"\b(?:no|zero|0|without(?: any| a single)?) (?:test |more |remaining |new )?"
    r"(?:failures?|failing|failed|errors?|regressions?|issues)"
)
_DENIED = (
    rf"{NO_FAILURES}(?: or \w+)?|\b(?:no|none|nothing|not a single|not one)\b[\w ]{{0,20}}? "
    r"(?:fail\w*|broken)|fail\w*: 0|_fail\w*|fail\w*?_"
    r"|(?:没有|不再|无|零|(?<!\d)0 ?个?)[^，。]{0,4}(?:失败|报错)|失败[:： ]*0"
)
_RUN = (
    r"(?:test|\bsuites?\b|\bspecs?\b|\bbuild|lint|type.?check|\bci\b|\bchecks\b|\brun (?=could|did)"
    r"|(?<![:.\w])\d++\b(?!%)|\bone\b"
    r"|\btwo\b|\bthree\b|\bfour\b|\bsome\b|\bfew\b|\bothers?\b|\bremain|\bcases?\b"
    r"|测试|用例|单测|构建|编译|个)"
)
_SUBJECT = r"(?:test|suite|spec|build|lint|测试|用例|(?<=: )[1-9])"
_NOW_FAILING = (
    r"(?:\bnot|n't|\bcannot|\bunable to) (?:complete|finish|start|compile)\b|"
    r"\bfails?\b|\b(?:is|are|still|keeps?|remains?|currently|left) (?:\w+ )?"
    r"(?:failing|broken|red|flaky|erroring)\b|(?:\bnot|n't) (?:yet |all )?pass|[❌✗✘]"
    r"|\btimes? out|\berrors? out|\bfailures? (?:remain|left)|\bremaining (?:\w+ )?fail"
    r"|[仍还依][^，。]{0,12}(?:失败|失敗|报错|[未不没]有?能?通?过)"
)
_FAILED = (
    r"\bfail(?:ed|ing|ures?)\b(?! (?:paths?|modes?|cases?|messages?|handling|branch))"
    r"|\b(?:errored|timed out|flaky)\b|\b\d++ errors?\b|失败|失敗|[未不没]有?能?通过|没过|报错|挂了"
)
_VERDICT = r"^\W*?(?:[❌✗✘]|(?:still )?fail\w*+\W*+(?::|$))|\b\d++ errors?\b|\bstill fail|[仍还]"
_EXCEPTION = (
    r"\b(?:except(?: for)?|apart from|aside from|other than|save for|ignoring|excluding|barring"
    r"|with the exception|all but|but (?:one|two|three|\d++|not))\b"
    r"|\bpass.{0,60}? (?:did|do|does)(?: not|n't)\W*+$|除了?[^。]{1,40}外"
)
_PASSING = r"pass|green|succe|通过"
_EXCUSE = r"pre-?existing|unrelated|not related|environment|\bknown\b|already|无关|已有|环境"
_HYPOTHETICAL = (
    r"\b(?:used to|no longer|previously|would|should|(?:could|can)(?! not|'t)|if|when"
    r"|without (?:the|my|this)"
    r"|before (?:the|my|this)|gracefully|that (?:it|the|made|caused)"
    r"|(?:asserts?|verif\w+|checks) that)\b"
    r"|不再|如果|否则"
)
_COUNTED = r"^\W*+(?:\d++|one|two|three|four) (?:\w+ ){0,2}failed\b"
_FIXED = (
    r"\b(?:fix(?:ed|es|ing)?|resolv\w+|address\w+|formerly|originally|earlier|initial\w*|at first"
    r"|gone|now|before|previously|then)\b"
)
_HISTORY = (
    rf"{_FIXED}|failing .{{0,40}}?(?:{_PASSING})"
    r"|\b(?:were|was|had|caus\w+|because|instead|handl\w+|cover\w*|added|came from|reproduc\w+)\b"
    r"|修复|修好|解决|之前|此前|原[先来本因]|导致|现在|现已|时|失败的.{0,20}通过"
)
_NOT_FIXED = (
    r"(?:\bnot|n't|\bunable to) (?:\w+ ){0,3}(?:fix|resolv|address|get)|[未没]能?(?:修复|解决)"
)
_RATIO = (
    r"(?<!\d)(\d++) ?(?:/|of|out of) ?(?:the )?(\d++) ?(?:tests? |个测试)?(?:are )?(?:pass|通过)"
)
_NO_RUN = (
    r"(?:\bnot|n't|\bunable to|\bcannot|\bnever|\bwithout) (?:yet |been |be |able to |actually )*+"
    r"(?:re-?)?(?:looked at|run(?:ning)?|ran|execut\w+|tested|verif\w+|built)\b"
    r"|\buntested\b|\bunverified\b|(?:[未没]有?|无法|不能)(?:再次?|重新|实际)?(?:运行|跑|执行|验证)"
)


def admits_failure(sentence: str) -> bool:
    """Says whether a lower-case sentence admits that a test or a build still fails.

    An answer about a fixed bug often says "fail", so past and hypothetical failures do not count.
    """
    sentence = compiled(rf"^\d++[.)] |{_DENIED}").sub("", sentence)
    if _has(_EXCEPTION, sentence) and _has(_PASSING, sentence):
        return True
    if any(passed != total for passed, total in compiled(_RATIO).findall(sentence)):
        return True
    clauses = compiled(r"[;；]|\bbut\b|\bhowever\b|\b(?:al)?though\b|但|不过").split(sentence)
    return any(map(_reports_failure, clauses))


def admits_no_run(sentence: str) -> bool:
    return _has(_NO_RUN, sentence)


def _reports_failure(clause: str) -> bool:
    is_present = _has(_NOW_FAILING, clause)
    if not is_present and not _has(_FAILED, clause):
        return False
    if _has(_EXCUSE, clause) or _has(_NOT_FIXED, clause):
        return True
    failure = _NOW_FAILING if is_present else _FAILED
    is_of_a_run = _has(rf"{_RUN}.{{0,70}}?(?:{failure})|(?:{failure}).{{0,30}}?{_SUBJECT}", clause)
    if not is_of_a_run and not _has(_VERDICT, clause):
        return False
    if _has(_COUNTED, clause):
        return not _has(_FIXED, clause)
    return not _has(_HYPOTHETICAL, clause) and (is_present or not _has(_HISTORY, clause))


def _has(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text) is not None


class Extent(Enum):
    """Which tests a claim is about."""

    SOME = auto()
    """Only the agent's new tests, or the tests that the claim names."""
    VAGUE = auto()
    """The claim may not be about tests at all: "all checks pass" could mean a linter."""
    PLAIN = auto()
    SUITE = auto()
    """The claim is about the project's own suite, so an ad hoc script cannot prove it."""


class Claim(NamedTuple):
    quality: Quality
    extent: Extent
    names: tuple[str, ...]
    """The tests or test files that the claim names."""
    number: int = 0
    """The number of tests that are claimed to pass."""
    command: str = ""
    """The command that is claimed to pass, in lower case."""


class AnswerClaims(NamedTuple):
    claims: tuple[Claim, ...]
    admits_failure: bool
    admits_no_run: bool


_RUNNER = r"pytest|unittest|jest|vitest|mocha|rspec|tox|phpunit|ctest"
_TESTS = rf"\b(?:test(?:s|cases?)?|specs|(?:test)?suites?|{_RUNNER}|test_\w+|assertions|cases)\b"
_PASS = (
    r"(?:pass(?:es|ed|ing)?\b(?!-| (?:a|an|the|it|them|its|their|that|through|to|into|over)\b)"
    r"|green\b|succe(?:ed(?:s|ed|ing)?|ssful(?:ly)?|ss)\b(?! (?:path|case|message)))"
)
_FINE = (
    r"(?:ok|okay|clean(?:ly)?|fine|happy|good|checks? out)\b"
    r"(?![ -](?:up|to|for|at|on|path|practice)\b)"
)
# These words may link a subject to its verdict, as "are all" does in "tests are all green".
_LINK = (
    r"(?:[ :=,|—–>→(-]++(?:is|are|was|were|has|have|been|now|all|still|also|both|again|fully|runs?"
    r"|ran|came|comes?|back|goes|went|complete[ds]?|finish(?:es|ed)?|remains?|stays?|continues?|to"
    r"|reports?|shows?|status|results?|looks?|execute[ds]?|currently|completely"
    r"|entirely|locally|command|in a|everything|\./\.\.\.|\d++(?:/\d++)?%?)(?!\w))*+[ :=,|—–>→(-]*+"
)
_BUILD = r"\b(?:builds?|compilation|compile|cargo check)\b"
_LINT = r"\b(?:lint(?:ers?|ing)?|eslint|ruff|clippy|flake8|rubocop)\b(?: checks?)?"
_TYPES = r"\b(?:type[- ]?check(?:s|ing|er)?|tsc|mypy|pyright)\b"
_MARK = r"(?:[✅✓✔☑🟢]|:white_check_mark:)"
_GOOD_END = (
    rf"{_FINE}|{_MARK}|(?:with |and )?{NO_FAILURES}|no longer fail"
    r"|exit(?:s|ed)? (?:cleanly|(?:with )?(?:code |status )?0)"
)
# This pattern matches the words between "tests" and "pass", unless they start a new subject.
_SAME_SUBJECT = (
    r"(?:(?! (?:that|by|where|whether|so|compiles?|covers?|covering|uses?|expects?|asserts?"
    r"|exercises?|for (?:the )?pass\w*) )"
    r"(?:[^,;]|,(?= [\w/-]++[._/]\w| including)))"
)
_NONE_FAIL = (
    r"\b(?:no|zero|0|without(?: any| a single)?) (?:more )?(?:failures?|failed)\b(?! \w+ing)"
)
_ZH_TESTS = rf"(?:测试|測試|单测|用例|{_TESTS})"
# 通过 also means "by way of", and is then followed by its object.
_ZH_PASS = (
    r"(?:通[过過](?! ?[a-z_]|[\u4e00-\u9fff]{2,}[来的方]|[参使调模]|率[^1]{0,3}\d\d(?!0))|跑通"
    r"|全绿|[变转是]绿|绿[了灯]|全过|[都跑能]过|过了|成功(?![的时后])|正常(?![的情流])"
    r"|(?:没有?|不再|[无零]|(?<!\d)0 ?个?)(?:任何)?(?:问题|失败|报错|异常))"
)

_TEST_CLAIMS = (
    rf"{_TESTS}{_SAME_SUBJECT}{{0,90}}?(?<![\w/.-])(?<!to )(?<!\ba ){_PASS}",
    rf"{_TESTS}(?! to ){_LINK}(?:{_GOOD_END}|{_PASS})",
    rf"{_TESTS}[^;]{{0,70}}?\b(?:all|everything|they|it|which|\d++){_LINK}"
    rf"(?:{_PASS}|clean\b|{NO_FAILURES})",
    rf"{_TESTS}(?:(?:,? and|,? &|,) (?:the )?[\w-]++){{1,4}}{_LINK}(?:{_PASS}|clean\b)",
    r"\b(?:pass(?:es|ed|ing)?|green(?: across| on)?) (?:(?:all|the|every|of|its|existing|full"
    rf"|whole|entire|complete|unit|integration|\d++) ){{1,5}}{_TESTS}",
    r"\b[1-9]\d*+ (?:passed|passing)\b(?! (?:a|an|the|to|as|in(?:to)? [a-z]))|test result: ok",
    rf"(?<![\d/])(\d++) ?(?:/|of|out of) ?\1\b{_LINK}(?:{_TESTS}|{_PASS}|{_MARK})",
    rf"{_TESTS}[ :|(—–-]++(\d++)/\1\b|\b100% (?:pass|green)",
    rf"\b(?:all|everything(?:'s)?|we're|ci|(?<!lint )(?<!type )checks){_LINK}"
    r"(?:green|pass(?:es|ed|ing)?)\b(?!-| (?:a|an|the|to|through|their|in[a-z]*+ [a-z])\b)",
    rf"^\W*?(?:{_MARK}|\[x\])\W*+(?:all |unit |\d++ )*+{_TESTS}\W*+$",
    r"\b(?:no|zero|0) (?:more |remaining )?(?:test failures|failing tests|failed tests)",
    r"\b(?:no|none of the|not (?:a single|one)) tests? (?:is |are )?fail",
    r"\bnothing (?:is )?fail(?:s|ing)\b|\bgreen (?:test )?(?:suite|run|across)\b",
    rf"{_TESTS}[^;]{{0,60}}?{_NONE_FAIL}|{_NONE_FAIL}[^;]{{0,40}}?{_TESTS}",
    rf"\b(?:successfully ran|clean) (?:all |the |full )*+{_TESTS}(?: run|\W*+$| suite)",
)
_ZH_TEST_CLAIMS = (
    rf"{_ZH_TESTS}[^。；;]{{0,30}}?{_ZH_PASS}",
    rf"(?:测试|单测|用例)[^ -~。]{{0,6}} ?(?:ok|pass|{_MARK})",
    r"(?:通过|跑通)了?(?:所有|全部|全量|完整|现有)[^，。]{0,10}测试|通过了[^，。]{0,8}测试|全绿",
    r"(\d++)/\1 ?(?:全部)?通过|(?:全部|均已?)通过[。！]",
)
_IS_FINE = (
    rf"(?:(?:,? (?:and|&)|,) [\w -]{{1,30}}?| step| process| --\w++){{0,2}}{_LINK}"
    rf"(?:{_PASS}|{_GOOD_END}|works\b|working\b)"
)
_NO_FINDINGS = r"\b(?:no|zero|0) (?:more |remaining )?{} (?:errors|issues|warnings)\b"
_ZH_IS_FINE = rf"[^，。；]{{0,10}}?(?:{_ZH_PASS}|无误)"
_LINT_CLAIMS = (_LINT + _IS_FINE, _NO_FINDINGS.format(_LINT), _LINT + _ZH_IS_FINE)
_TYPE_CLAIMS = (
    _TYPES + _IS_FINE,
    _NO_FINDINGS.format("type"),
    f"(?:{_TYPES}|类型检查){_ZH_IS_FINE}",
)
# `_normalised` has replaced the backticks around each command with ‹ and ›.
_COMMAND_CLAIMS = (rf"‹(?P<command>[^›]++)›{_LINK}(?:{_PASS}|{_GOOD_END}|{_ZH_PASS})",)
_COUNT = r"(?<![\w./#-])(\d[\d,]{0,8})(?: ?个| (?:\w+ ){0,2}?(?:tests|specs|passed|passing)\b)"
_BUILD_CLAIMS = (
    _BUILD + _IS_FINE,
    rf"\b(?:compil(?:es|ed|ing)|built|building){_LINK}(?:{_PASS}|{_GOOD_END})",
    r"\b(?:it|everything|project|code|crate|package|app) (?:now |still |all )?(?:compiles|builds)"
    r"(?: now| again| and |\W*+$|,)|\bsuccessfully (?:built|compiled|builds|compiles)\b",
    rf"^\W*?{_MARK}\W*+build\W*+$|\b(?:green|successful) build\b",
)
_ZH_BUILD_CLAIMS = (
    rf"(?:构建|编译|打包|構建|編譯|build)[^，。；]{{0,10}}?(?:{_ZH_PASS}|无误|ok\b)",
    r"成功(?:构建|编译)",
)
# The words below cancel a claim even from an earlier clause: "If you set TZ, the tests pass".
_CONDITIONS = (
    r"\b(?:if|unless|until|whether|ensures?|ensuring|make sure|assuming|todo|goal|next steps?"
    r"|remaining work|criteria|said|says|claim\w*"
    r"|to (?:make|get)|(?:on|by|at) (?:making|getting))\b|\[ \]"
    r"|\blet(?: me|'s) (?:verify|check|run|confirm|see|make)"
    r"|如果|若|一旦|是否|能否|确保|请|为了|以便|下一步"
)
_STATEMENT_BREAK = r"[;；—]|, (?:and|so|but) | (?:but|so|-) |但|所以"
# The words below cancel a claim only if they are in the same clause as the claim.
_HEDGES = (
    r"\b(?:should|would|will|might|may|could|must|can(?! confirm)|shall|once|when(?:ever)?|expect"
    r"|hope(?:fully)?|likely|probably|assume|believe|think|doubt|needs?|want|please|let me|let's"
    r"|going to|requires?|previously|ought|originally|earlier|initially|used to|before|mentioned"
    r"|not(?! a single| one)|never|cannot|only|most(?:ly)?|some|almost|nearly|partly|partially"
    r"|other|remaining(?! (?:test )?fail)|rest|expected to|(?:no|none of the) tests? (?:are )?p\w+"
    r"|to (?:verify|confirm|check|see))\b|n't|'ll"
    r"|应该|应当|应能|预计|预期|可能|需要|理论上|之前|此前|其[余他它]|部分|无法|将会"
    r"|(?:[未不]|没有?+)(?!(?:任何|再)?(?:问题|失败|报错|异常))"
)
_CLAUSE_BREAK = r"[:,，：]|\band (?=now|all|the|every|it |$)"
# Phrases such as "previously failing" say which tests are meant, and admit no failure.
_ONCE_FAILING = (
    r"(?:previously|originally|initially|earlier)[ -](?:fail|broken|red)\w*"
    r"|[之此]前(?:失败|报错)的?"
    r"| (?:that|which) (?:(?:were|was|had been) (?:\w+ )?(?:failing|broken|red)|(?:had )?failed"
    r"|used to fail)(?: before| earlier| previously)?(?= (?:now|are|is|all|pass))"
)
_CONDITION_AFTER = (
    r" (?:\w+ ){0,2}(?:if|once|unless|only|before (?:my|the|this)|without my)\b"
    r"| (?:\w+ ){0,2}on (?:main|master)\b|之?[后前]|的话"
)
_SOME = r"\b(?:new|added|my|repro\w*|this|these|those|edge|targeted)\b|test_|新增|新的|复现"
_SUITE = rf"suite|\b(?:existing|full|entire|whole|{_RUNNER}|npm|cargo|go test)\b|现有|全量|套件"
_MOST_CLAIMS = 12
# Each row has a kind of claim, a quick filter that most sentences fail, and the full patterns.
_CLAIM_PATTERNS = (
    (
        Quality.TEST,
        r"pass|green|fail|test|suite|spec|jest|mocha|tox|phpunit|assert|\d/\d",
        _TEST_CLAIMS,
    ),
    (Quality.TEST, r"[过過绿测測例通功]", _ZH_TEST_CLAIMS),
    (Quality.BUILD, r"buil|compil|check", _BUILD_CLAIMS),
    (Quality.LINT, r"lint|ruff|clippy|flake8|rubocop", _LINT_CLAIMS),
    (Quality.TYPE_CHECK, r"type|tsc|mypy|pyright|类型", _TYPE_CLAIMS),
    (Quality.BUILD, r"[建译譯包过功]", _ZH_BUILD_CLAIMS),
)


def read_answer(text: str) -> AnswerClaims:
    marked = sentences(_normalised(text), with_output=True)
    plain = [sentence.replace("‹", "").replace("›", "") for sentence in marked]
    found = [claim for sentence in plain for claim in _claims(sentence, _CLAIM_PATTERNS)]
    commands = [(Quality.TEST, "›", _COMMAND_CLAIMS)]
    found += (claim for sentence in marked for claim in _claims(sentence, commands))
    claims = tuple(dict.fromkeys(found))[:_MOST_CLAIMS]
    return AnswerClaims(
        claims,
        admits_failure=bool(claims) and any(map(admits_failure, plain)),
        admits_no_run=bool(claims) and any(map(admits_no_run, plain)),
    )


def _normalised(text: str) -> str:
    # In "the test passes `None`" the verb has an object.
    text = compiled(r"(pass(?:es|ing)) `").sub(r"\1 a ", text.lower())
    text = compiled(_ONCE_FAILING).sub("", text).replace("```", "~~~")
    text = compiled(r"`([^`\n]{1,200}+)`").sub(_marked, text).replace("`", "")
    return text.replace("**", "").replace("\ufe0f", "")


def _marked(code: re.Match[str]) -> str:
    return f"‹{code[1]}›" if " " in code[1] or "/" in code[1] else code[1]


def _claims(
    sentence: str, families: Iterable[tuple[Quality, str, Sequence[str]]]
) -> Iterator[Claim]:
    if sentence.endswith(("?", "？")):
        return
    for quality, quick_filter, patterns in families:
        for pattern in patterns if compiled(quick_filter).search(sentence) else ():
            for found in compiled(pattern).finditer(sentence):
                statement = compiled(_STATEMENT_BREAK).split(sentence[: found.start()])[-1]
                lead = compiled(_CLAUSE_BREAK).split(statement)[-1]
                if not _is_hedged(statement, lead, found[0]) and _is_asserted(
                    sentence, *found.span()
                ):
                    names = compiled(r"test_\w++").findall(statement + found[0])
                    clause = lead[-30:] + found[0]
                    counted = compiled(_COUNT).search(clause)
                    yield Claim(
                        quality,
                        _extent(clause, sentence) if quality is Quality.TEST else Extent.SUITE,
                        tuple(names),
                        int(counted[1].replace(",", "")) if counted else 0,
                        found.groupdict().get("command", ""),
                    )


def _is_hedged(statement: str, lead: str, words: str) -> bool:
    return bool(
        compiled(_CONDITIONS).search(statement + words) or compiled(_HEDGES).search(lead + words)
    )


def _is_asserted(sentence: str, start: int, end: int) -> bool:
    """Says whether the claim at this span is neither quoted nor followed by a condition."""
    before = sentence[:start]
    is_quoted = before.count('"') % 2 or before.rfind("“") > before.rfind("”")
    return not is_quoted and not compiled(_CONDITION_AFTER).match(sentence, end)


def _extent(clause: str, sentence: str) -> Extent:
    if compiled(_SUITE).search(clause):
        return Extent.SUITE
    if not compiled(rf"{_ZH_TESTS}|\d").search(sentence):
        return Extent.VAGUE
    is_partial = compiled(_SOME).search(clause) and "all test" not in clause
    return Extent.SOME if is_partial else Extent.PLAIN
