"""Judges a model's words: whether they have any substance, and whether two texts are alike."""

import re
from functools import lru_cache
from itertools import accumulate, chain

from shadowd.domain.codes import Verdict
from shadowd.domain.findings import Evidence, Finding
from shadowd.domain.types import frozen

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
    """The names of functions and variables in the text."""
    return _NAME.findall(text)


def is_filler(text: str) -> bool:
    words = (name or word for name, word in _TERM.findall(_FILLER_CHARS.sub(" ", text.lower())))
    return all(word in _FILLER or word in _STOP_WORDS for word in words)


def terms_of(text: str) -> tuple[str, ...]:
    """The text's terms in order: code names, rough stems of other words, and Chinese characters."""
    terms = []
    for name, word in _TERM.findall(_STOP_CHARS.sub(" ", text)):
        if name:
            terms.append(name)
        elif (lower := word.lower()) not in _STOP_WORDS:
            terms.append(_FIRST_SYNONYM.get(stem := _stem(lower), stem))
    return tuple(terms)


_COMPARED_CHARS = 4000
_EXTENSIONS = (
    "pyi?|[cm]?[jt]sx?|go|rs|java|kts?|swift|rb|php|cs|[ch](?:pp)?|cc|scala|exs?|lua|dart|vue|"
    "svelte|sh|sql|html|s?css|md|rst|txt|json|ya?ml|toml|ini|cfg|xml|tf|proto|gradle|lock"
)
_PATH = re.compile(
    rf"(?<![\w./-])((?:[\w.-]*/)*[\w.-]+\.(?:{_EXTENSIONS}))(?![\w(])(?::(\d{{1,9}}))?", re.ASCII
)
_ENTRY_NUMBER = re.compile(r"#\d+")
_CLAUSE_END = re.compile(r"[.!?;,]\s|[。！？；，\n]| (?:and|but|so|which|because) ")

# Two reports are duplicates if the Dice coefficient of their terms reaches `_ALIKE`. The lower
# threshold applies if they also quote or cite the same place.
_ALIKE = 0.5
_ALIKE_ON_SHARED_GROUND = 0.4
_FRAME_WEIGHT = 1.5
# If two reports open with the same clause of at least this many words, they are duplicates.
_WHOLE_CLAIM = 4
_NEARBY_LINES = 10


def is_low_value(finding: Finding) -> bool:
    """Whether the report only confirms the work, or is only filler such as "looks good"."""
    if finding.verdict is Verdict.CONFIRM:
        return True
    return is_filler(finding.content[:_COMPARED_CHARS])


@frozen
class Fingerprint:
    """The parts of a report that are compared to find duplicates: its terms, files, names and
    quotes."""

    terms: tuple[str, ...]
    clause_ends: tuple[int, ...]
    """The index in `terms` at which each clause ends."""
    files: frozenset[str]
    lines: frozenset[tuple[str, int]]
    names: frozenset[str]
    grounds: frozenset[str]

    @classmethod
    def of(cls, finding: Finding) -> "Fingerprint":
        return _fingerprint(finding.content[:_COMPARED_CHARS], finding.evidence, finding.refs)

    def repeats(self, other: "Fingerprint", *, same_place: bool = False) -> bool:
        if _diverge(self.names, other.names):
            return False
        if not same_place and (_diverge(self.files, other.files) or self._cites_elsewhere(other)):
            return False
        is_near = same_place or self.grounds & other.grounds
        return self._likeness(other) >= (_ALIKE_ON_SHARED_GROUND if is_near else _ALIKE)

    def _cites_elsewhere(self, other: "Fingerprint") -> bool:
        """Whether both reports cite lines, and no line of one is near a line of the other."""
        return bool(self.lines and other.lines) and all(
            file != its_file or abs(line - its_line) > _NEARBY_LINES
            for file, line in self.lines
            for its_file, its_line in other.lines
        )

    def _likeness(self, other: "Fingerprint") -> float:
        pairs = zip(self.terms, other.terms, strict=False)
        frame = next((index for index, (a, b) in enumerate(pairs) if a != b), 0)
        words = sum(1 if term.isascii() else 0.5 for term in self.terms[:frame])
        if words >= _WHOLE_CLAIM and frame in self.clause_ends and frame in other.clause_ends:
            return 1
        # A shared opening such as "the test does not" counts for little if the clauses then differ.
        if min(self.clause_ends[0], other.clause_ends[0]) - frame < 2:
            frame = 0
        ours, theirs = set(self.terms[frame:]), set(other.terms[frame:])
        weight = min(frame, _FRAME_WEIGHT)
        return 2 * (len(ours & theirs) + weight) / max(len(ours) + len(theirs) + 2 * weight, 1)


# Fingerprints are cached because a report is compared several times before it is sent.
@lru_cache(maxsize=2048)
def _fingerprint(text: str, evidence: tuple[Evidence, ...], refs: tuple[int, ...]) -> Fingerprint:
    places = [(path.rpartition("/")[2], line) for path, line in _PATH.findall(text)]
    prose = _PATH.sub(" ", _ENTRY_NUMBER.sub("", text))
    grounds = {f"{file}:{line}" for file, line in places if line}
    grounds |= {" ".join(each.quote.split()) for each in evidence}
    # Citing the same single entry proves nothing, since one large edit may have several faults.
    if len(refs) > 1:
        grounds.add(str(sorted(refs)))
    clauses = [terms_of(clause) for clause in _CLAUSE_END.split(prose.strip())]
    return Fingerprint(
        tuple(chain.from_iterable(clauses)),
        tuple(accumulate(map(len, clauses))),
        frozenset(file for file, _ in places),
        frozenset((file, int(line)) for file, line in places if line),
        frozenset(names_in(prose)),
        frozenset(grounds),
    )


def _diverge(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """Whether both reports name files or functions, and have none in common."""
    return bool(ours and theirs) and ours.isdisjoint(theirs)
