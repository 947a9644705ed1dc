"""A report's words, in English and Chinese, reduced to those that carry its meaning."""

import re

_NAME = re.compile(r"\b(?:\w*[a-z0-9](?:_[A-Za-z0-9]|[A-Z][a-z])\w*|(?<!\.)\w+(?=\())", re.ASCII)
_TERM = re.compile(
    rf"((?a:{_NAME.pattern}))|([\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|[=!<>&|]{{2,3}})"
)
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ions?|ures?|ing|ed|es|ly|e|s)$")

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the this that these those it its is are was were be been being has have had do does
        did to of in on at by for from with without into as and or but so if when whenever then
        than there here which who what while because since also still just yet now currently
        please should must can could would will may might need needs you your we our i me they
        them their not no never any all each every some s t don doesn isn aren didn hasn won
        function method code file line note seems appears looks like consider make sure ensure
        fix problem issue bug finish finishing continuing instead use uses using
        reviewed noticed latest""",
    )
)
_STOP_CHARS = re.compile(
    "我检查了|最新修改|发现|[你我]|修复|问题|函数|方法|文件|代码|应该|需要|建议|仍然|目前|没有|[的了是在中里时和与及并就都也还会请这该把被未没不对将为]"
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """ok okay good great fine nice well lgtm look looks looking seem seems everything nothing
        none n issue issues problem problems concern concerns finding findings found find see
        report add flag far keep going continue proceed carry work working job progress track
        right correct done complete completed finished stop wait further more action needed
        required change changes comment comments advice relevant clear agent task review reviewed
        noted thanks thank acknowledged time moment point up at expected new careful halt hold
        stands out order say else important significant obvious major notable worth mention
        reporting raise feedback suggestions approach direction plan solid reasonable sound job
        agree understood got way pay attention turn double check""",
    )
)
_FILLER_CHARS = re.compile(
    "一切|内容|停下|收到|什么|要说|做得|下去|审查|检查|完毕|注意|小心|其他|额外|需要|建议|反馈|报告|思路|方向|正确|补充|意见|正常|没有|未发现|发现|任何|明显|问题|异常|无需|修改|继续|保持|很好|不错|看起来|目前|暂时|"
    "进展|顺利|良好|完成|停止|好的|可以|[没无暂都很好了的请吧已要]"
)

_SYNONYMS = (
    "drop discard lose lost ignore omit",
    "remove delete gone",
    "keep kept preserve retain",
    "flag option switch",
    "check validate verify guard",
    "crash throw raise panic exception",
    "null none nil undefined",
    "empty blank",
    "miss lack absent",
    "describe mention refer",
    "wrong incorrect",
    "run ran execute rerun",
    "claim say said state",
    "secret credential",
    "ask request require",
    "treat interpret",
)


def _stem(word: str) -> str:
    return _SUFFIX.sub("", word)[:6]


_FIRST_SYNONYM = {_stem(word): _stem(row.split()[0]) for row in _SYNONYMS for word in row.split()}


def names_in(text: str) -> list[str]:
    """Those of functions and variables."""
    return _NAME.findall(text)


def is_filler(text: str) -> bool:
    words = (name or word for name, word in _TERM.findall(_FILLER_CHARS.sub(" ", text.lower())))
    return all(word in _FILLER or word in _STOP_WORDS for word in words)


def terms_of(text: str) -> tuple[str, ...]:
    """In order: names whole, other words as rough stems, and Chinese by the character."""
    terms = []
    for name, word in _TERM.findall(_STOP_CHARS.sub(" ", text)):
        if name:
            terms.append(name)
        elif (lower := word.lower()) not in _STOP_WORDS:
            terms.append(_FIRST_SYNONYM.get(stem := _stem(lower), stem))
    return tuple(terms)
