"""Whether a sentence owns up to a failure or to not having run something.

An answer that fixes a bug is full of the word "fail", so a failure counts as admitted only where
it is one of a test or a build and is not told as history. Sentences arrive in lower case.
"""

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
_PUT_RIGHT = (
    r"\b(?:fix(?:ed|es|ing)?|resolv\w+|address\w+|formerly|originally|earlier|initial\w*|at first"
    r"|gone|now|before|previously|then)\b"
)
_HISTORY = (
    rf"{_PUT_RIGHT}|failing .{{0,40}}?(?:{_PASSING})"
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
    sentence = compiled(rf"^\d++[.)] |{_DENIED}").sub("", sentence)
    if _has(_EXCEPTION, sentence) and _has(_PASSING, sentence):
        return True
    if any(passed != total for passed, total in compiled(_RATIO).findall(sentence)):
        return True
    clauses = compiled(r"[;；]|\bbut\b|\bhowever\b|\b(?:al)?though\b|但|不过").split(sentence)
    return any(map(_tells_of_failure, clauses))


def admits_no_run(sentence: str) -> bool:
    return _has(_NO_RUN, sentence)


def _tells_of_failure(clause: str) -> bool:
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
        return not _has(_PUT_RIGHT, clause)
    return not _has(_HYPOTHETICAL, clause) and (is_present or not _has(_HISTORY, clause))


def _has(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text) is not None
