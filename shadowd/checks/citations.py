"""The files that an answer speaks of as existing."""

from collections.abc import Iterator

from shadowd.checks.prose import sentences
from shadowd.domain import paths
from shadowd.domain.text import compiled

_OTHER_SUFFIXES = (
    "md mdx rst txt json yaml yml toml ini cfg conf xml html css scss proto graphql tf gradle csv"
    " tsv jsonl xlsx pdf png svg ipynb"
)
_SUFFIXES = paths.CODE_SUFFIXES | frozenset(_OTHER_SUFFIXES.split())
_URL = r"\b(?!file:)[a-z]{2,10}://[^\s)>]++"
_PATH = r"(?<![\w./\\@~$*{}<>%+-])(?:[A-Z]:)?[\w./\\-]++(?![*{<(]|\]/|\[)"
_NO_SUFFIX = r"(?:Make|Docker|Container|Just|Rake|Gem|Proc|Jenkins|Vagrant|Caddy)file|CODEOWNERS"
_FENCED_LIST = r"(?m)(?<=[:：])\s++```\w*+\n((?:[ \t]*+[\w-]*+[./][\w./-]++(?: [ (#-].*+)?\n)++)```"
_PRODUCT = r"[A-Z][\w.]*\.js|(?:node|next|vue|nuxt|react|three|d3|chart|express|nest)\.js"
_STAND_IN = (
    r"(?i)(?:^|/)(?:path/to|foo|bar|baz|your|my_?(?:file|app|module)|file\d?\.|x+\.)|\.\.|NN|XX"
)
_IMAGINED = (
    r"\b(?:(?:could|would|should|might|can|may|will|must)\b(?! (?:be )?(?:find|found|see|read))"
    r"|if\b|e\.g|for (?:example|instance)|such as|like\b|suggest|recommend|consider|propos"
    r"|next steps?|todo|want|need|create\b|add\b|former|previously|used to|instead of"
    r"|upstream|generates|outputs|writes|creates|produces|emits|saves|reads|loads|looks? for"
    r"|about to|going to|let me)|'ll|'d\b|\[ \]"
    r"|建议|可以(?!在|查看|参)|如果|例如|比如|计划|需要|会|应该|临时"
)
_ABSENT_BEFORE = (
    r"\b(?:delet|remov|dropp|clean(?:ed|ing)? up|missing|absent|never\b|not\b|no\b|without|neither)"
    r"|n't|删|移除|没有|未|找不到|缺少"
)
_ABSENT_AFTER = (
    r"(?:\bnot|n't|\bno longer|\bnever) (?:\w+ ){0,2}?(?:exist|there|present|found|created|written"
    r"|in th|needed|yet)"
    r"|\b(?:is|are|was|were|been|seems?|be) (?:\w+ )?(?:missing|gone|deleted|removed"
    r"|absent|generated|created (?:on|at|when|by))|^\W*+(?:deleted|removed|missing)\W*+$"
    r"|\b(?:deleted|removed) (?:it|them)|\b(?:would|will|could) be"
    r"|(?:\bnot|n't|\bunable to|\bfailed to) (?:find|locate|see) (?:it|them|one)|没有?找到|找不到"
    r"|[?？]$|不存在|已被?[删移]除|缺失|未找到"
)
# "No tests in a.py" and "removed it from a.py" both take the file for granted.
_INSIDE = r"(?:\b(?:in|from|inside|of|within)|[在从]) ?[`*(\[]*+$"
_PROPOSAL = (
    r"(?i)\b(?:propos(?:ed|al)|plan\b|would look|(?:new|target) (?:\w+ )?structure)|方案|计划"
)
_DONE = r"\b(?:i|i've|we|have) (?:\w+ )?(?:\w+ed|wrote|written|put)\b|^\W*+\w+ed\b|已"
_CODE = r"`[^`]*+`|(?<![\w-])[\w-]*+[./][\w./-]{2,}+"
_RENAMES = r"\b(?:renam|mov(?:ed|ing)|replac|split|merg|extract)|→|->|重命名|改名|移动|迁移"
_MOST = 30
_OPENING = 8000


def citations(text: str) -> list[str]:
    found: list[str] = []
    heading = ""
    is_proposal = bool(compiled(_PROPOSAL).search(text[:_OPENING]))
    text = compiled(_FENCED_LIST).sub(lambda files: f"\n{files[1]}".replace("\n", "\n- "), text)
    for sentence in sentences(text):
        is_item = compiled(r"[-*|]\s|\d+[.)]").match(sentence)
        if not is_item and (sentence.rstrip("* ").endswith((":", "：")) or sentence[0] in "#*"):
            lead, heading = "", sentence
        else:
            lead = heading if is_item or heading.startswith("#") else ""
        # A proposal names files that are yet to be written, in any tense.
        is_firm = not is_proposal or compiled(rf"{_DONE}|\w:\d").search(f"{lead}{sentence}".lower())
        if is_firm:
            found += _in_sentence(compiled(_URL).sub("", sentence), lead)
    return list(dict.fromkeys(found))[:_MOST]


def _in_sentence(sentence: str, heading: str) -> Iterator[str]:
    # A link's target is the file; its label may be any short form of it.
    sentence = compiled(r"\[[^\[\]]{1,200}+\]\((?:file://)?").sub("(", sentence)
    sentence = compiled(r"(?<!/)\*\*(?!/)").sub("", sentence)
    cited = [word.rstrip(".") for word in compiled(_PATH).findall(sentence)]
    cited = [word for word in cited if _is_path(word)]
    if cited and compiled(_RENAMES).search(_words(f"{heading} {sentence}")):
        cited = cited[-1:] if len(cited) > 1 or " to `" in sentence else []
    for path in cited:
        before, _, after = sentence.partition(path)
        # After a colon, a path that is a sentence's subject starts a statement of its own.
        is_subject = compiled(r"`? [a-z]+s\b").match(after)
        before = compiled(r"[;；]|: (?=`?$)" if is_subject else r"[;；]").split(before)[-1]
        lead = _words(f"{heading} {before}")
        if compiled(_IMAGINED).search(lead) or compiled(_ABSENT_AFTER).search(_words(after)):
            continue
        if compiled(_ABSENT_BEFORE).search(lead) and not compiled(_INSIDE).search(before[-20:]):
            continue
        yield paths.normal(path)


def _words(text: str) -> str:
    """Without code and paths, whose names would be mistaken for the sentence's own words."""
    return compiled(_CODE).sub(" ", text.lower().removeprefix("`")).strip()


def _is_path(word: str) -> bool:
    stem, _, ending = paths.base_name(word).rpartition(".")
    is_file = (stem and ending in _SUFFIXES) or compiled(_NO_SUFFIX).fullmatch(ending)
    if not is_file or compiled(_STAND_IN).search(word):
        return False
    if "/" in word:
        # Not `a.py/b.py`, and not a module or site such as `github.com/x/y.go`.
        return not any("." in folder[1:] for folder in word.split("/")[:-1] if word[0] != "/")
    return len(ending) > 1 and word[0] not in ".-" and not compiled(_PRODUCT).fullmatch(word)
