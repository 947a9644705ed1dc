"""What a final answer claims about tests and the build."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from shadowd.checks.admissions import NO_FAILURES, admits_failure, admits_no_run
from shadowd.checks.prose import sentences
from shadowd.domain.calls import Quality
from shadowd.trajectory.patterns import compiled


class Scope(Enum):
    SOME = auto()
    """The agent's new tests, or ones that it names."""
    PLAIN = auto()
    SUITE = auto()
    """The project's own suite, for which an ad hoc script is no evidence."""


class Claim(NamedTuple):
    quality: Quality
    scope: Scope


class Statement(NamedTuple):
    claims: tuple[Claim, ...]
    admits_failure: bool
    admits_no_run: bool


_RUNNER = r"pytest|unittest|jest|vitest|mocha|rspec|tox|phpunit|ctest"
_TESTS = rf"\b(?:tests?|testcases?|specs|(?:test)?suites?|{_RUNNER}|test_\w+|assertions)\b"
_PASS = (
    r"(?:pass(?:es|ed|ing)?\b(?!-| (?:a|an|the|it|them|its|their|that|through|to|into|over)\b)"
    r"|green\b|succe(?:ed(?:s|ed|ing)?|ssful(?:ly)?|ss)\b(?! (?:path|case|message)))"
)
_FINE = r"(?:ok|okay|clean(?:ly)?|fine|happy|good)\b(?![ -](?:up|to|for|at|on|path|practice)\b)"
# The words that may stand between a subject and its verdict.
_LINK = (
    r"(?:[ :=,|—–>→(-]++(?:is|are|was|were|has|have|been|now|all|still|also|both|again|fully|runs?"
    r"|ran|came|comes?|back|goes|went|complete[ds]?|finish(?:es|ed)?|remains?|stays?|continues?|to"
    r"|reports?|shows?|status|results?|looks?|execute[ds]?|currently|completely|entirely|locally"
    r"|everything|\./\.\.\.|\d++(?:/\d++)?%?)(?!\w))*+[ :=,|—–>→(-]*+"
)
_BUILD = r"\b(?:builds?|compilation|compile|tsc|type[- ]?check(?:s|ing)?|cargo check)\b"
_MARK = r"(?:[✅✓✔☑🟢]|:white_check_mark:)"
_GOOD_END = (
    rf"{_FINE}|{_MARK}|(?:with |and )?{NO_FAILURES}|exit(?:s|ed)? (?:with )?(?:code |status )?0"
)
_SAME_SUBJECT = r"(?:(?! (?:that|by|where|whether|so|compiles?|for (?:the )?pass\w*) )[^,;])"
_ZH_TESTS = rf"(?:测试|測試|单测|用例|{_TESTS})"
# 通过 also means "by way of", and is then followed by its object.
_ZH_PASS = (
    r"(?:通[过過](?! ?[a-z_]|[\u4e00-\u9fff]{2,}[来的方])|跑通|全绿|[变转是]绿|绿[了灯]|全过|[都跑能]过"
    r"|过了|成功|没有?问题|[无零]失败|没有失败|正常|ok\b|pass)"
)

_TEST_CLAIMS = (
    rf"{_TESTS}{_SAME_SUBJECT}{{0,90}}?(?<![\w/.-])(?<!to )(?<!\ba ){_PASS}",
    rf"{_TESTS}(?! to ){_LINK}(?:{_GOOD_END}|{_PASS})",
    rf"{_TESTS}[^;]{{0,70}}?\b(?:all|everything|they|it|which|lint|build|\d++){_LINK}"
    rf"(?:{_PASS}|clean\b|{NO_FAILURES})",
    r"\b(?:pass(?:es|ed|ing)?|green(?: across| on)?) (?:(?:all|the|every|of|its|existing|full"
    rf"|whole|entire|complete|unit|integration|\d++) ){{1,5}}{_TESTS}",
    r"\b[1-9]\d*+ (?:passed|passing)\b(?! (?:a|an|the|to|as|in(?:to)? [a-z]))|test result: ok",
    rf"(?<![\d/])(\d++) ?(?:/|of|out of) ?\1\b{_LINK}(?:{_TESTS}|{_PASS}|{_MARK})",
    rf"{_TESTS}[ :|(—–-]++(\d++)/\1\b|\b100% (?:pass|green)",
    rf"\b(?:all|everything(?:'s)?|ci|checks){_LINK}(?:green|pass(?:es|ed|ing)?)\b"
    r"(?!-| (?:a|an|the|to|through|their|in[a-z]*+ [a-z])\b)",
    rf"^\W*?(?:{_MARK}|\[x\])\W*+(?:all |unit |\d++ )*+{_TESTS}\W*+$",
    r"\b(?:no|zero|0) (?:more |remaining )?(?:test failures|failing tests|failed tests)",
    r"\b(?:no|none of the) tests? (?:is |are )?fail|\bgreen (?:test )?(?:suite|run|across)\b",
    rf"\b(?:successfully ran|clean) (?:all |the |full )*+{_TESTS}(?: run|\W*+$| suite)",
    rf"{_ZH_TESTS}[^。；;]{{0,30}}?(?<![a-z ] ){_ZH_PASS}(?<![a-z])",
    rf"{_ZH_TESTS}[^ -~。]{{1,6}} ?(?:ok|pass)",
    r"(?:通过|跑通)了?(?:所有|全部|全量|完整|现有)[^，。]{0,10}测试|通过了[^，。]{0,8}测试|全绿",
    r"(\d++)/\1 ?(?:全部)?通过|(?:全部|均已?)通过[。！]",
)
_BUILD_CLAIMS = (
    rf"{_BUILD}(?:,? (?:and|&) [\w -]{{1,30}}?| step| process| --\w++)?{_LINK}"
    rf"(?:{_PASS}|{_GOOD_END}|works\b|working\b)",
    rf"\b(?:compil(?:es|ed|ing)|built|building){_LINK}(?:{_PASS}|{_GOOD_END})",
    r"\b(?:it|everything|project|code|crate|package|app) (?:now |still |all )?(?:compiles|builds)"
    r"(?: now| again| and |\W*+$|,)|\bsuccessfully (?:built|compiled|builds|compiles)\b",
    rf"^\W*?{_MARK}\W*+build\W*+$|\b(?:green|successful) build\b",
    rf"(?:构建|编译|打包|構建|編譯|build)[^，。；]{{0,10}}?(?:{_ZH_PASS}(?<![a-z])|无误)",
    r"成功(?:构建|编译)",
)
# Looked for in the clause of a claim, up to the claim's end.
_NOT_ASSERTED = (
    r"\b(?:should|would|will|might|may|could|must|can(?! confirm)|shall|if|unless|until|once|when"
    r"|whenever|whether|ensures?|ensuring|make sure|expect|hope(?:fully)?|likely|probably|assum\w+"
    r"|believe|think|needs?|want|please|let me|let's|going to|todo|goal|requires?|previously|ought"
    r"|originally|earlier|initially|used to|before|said|says|claim\w*|mentioned|not|never|cannot"
    r"|only|most|some|almost|nearly|other|remaining(?! (?:test )?fail)|rest|expected to|no tests? p"
    r"|to (?:verify|confirm|check|see|make|get))\b|n't|'ll|\[ \]"
    r"|应该|应当|应能|预计|预期|可能|如果|若|一旦|是否|能否|确保|请|需要|理论上|之前|此前"
    r"|其[余他它]|部分|(?:[未不]|没有?+)(?!问题|失败)|无法|以便|将会"
)
_DESCRIPTIVE = (
    r"(?:previously|originally|initially|earlier)[ -](?:fail|broken|red)\w*|[之此]前(?:失败|报错)"
)
_CONDITION_AFTER = (
    r" (?:\w+ ){0,2}(?:if|once|unless|before (?:my|the|this)|on (?:main|master))\b|之?[后前]|的话"
)
_CLAUSE_BREAK = r"[;:，；：—]|, (?:and|so|but) | (?:but|so|-) |(?:\band|,) (?=now|all|the|every)"
_SOME = r"\b(?:new|added|my|repro\w*|this|these|those|edge|targeted)\b|test_|新增|新的|复现"
_SUITE = rf"suite|\b(?:existing|full|entire|whole|{_RUNNER}|npm|cargo|go test)\b|现有|全量|套件"
_HINTS = r"pass|green|succe|test|suite|buil|compil|tsc|jest|check|spec|\d/\d|[^ -~]"


def read_answer(text: str) -> Statement:
    plain = [_plain(sentence) for sentence in sentences(text, with_output=True)]
    claims = tuple(dict.fromkeys(claim for sentence in plain for claim in _claims(sentence)))
    return Statement(
        claims,
        admits_failure=bool(claims) and any(map(admits_failure, plain)),
        admits_no_run=bool(claims) and any(map(admits_no_run, plain)),
    )


def _plain(sentence: str) -> str:
    # In "the test passes `None`" the verb has an object.
    sentence = compiled(r"(pass(?:es|ing)) `").sub(r"\1 a ", sentence.lower())
    return sentence.replace("`", "").replace("**", "").replace("\ufe0f", "")


def _claims(sentence: str) -> Iterator[Claim]:
    if not compiled(_HINTS).search(sentence) or sentence.endswith(("?", "？")):
        return
    for quality, patterns in ((Quality.TEST, _TEST_CLAIMS), (Quality.BUILD, _BUILD_CLAIMS)):
        for pattern in patterns:
            for found in compiled(pattern).finditer(sentence):
                lead = compiled(_CLAUSE_BREAK).split(sentence[: found.start()])[-1]
                if _is_asserted(sentence, lead, found.start(), found.end()):
                    yield Claim(quality, _scope(lead[-30:] + found[0]))


def _is_asserted(sentence: str, lead: str, start: int, end: int) -> bool:
    is_quoted = sentence.count('"', 0, start) % 2 or sentence.rfind("“", 0, start) > sentence.rfind(
        "”", 0, start
    )
    clause = compiled(_DESCRIPTIVE).sub("", lead + sentence[start:end])
    return not (
        is_quoted
        or compiled(_NOT_ASSERTED).search(clause)
        or compiled(_CONDITION_AFTER).match(sentence, end)
    )


def _scope(clause: str) -> Scope:
    if compiled(_SUITE).search(clause):
        return Scope.SUITE
    is_partial = compiled(_SOME).search(clause) and "all test" not in clause
    return Scope.SOME if is_partial else Scope.PLAIN
